"""The exported folder: a config, weights for torch and ONNX Runtime, and a manifest."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from read_d2.pages.errors import InputError
from read_d2.pages.files import file_digest

FORMAT_VERSION = 1
CONFIG, WEIGHTS, ONNX, MANIFEST = "config.yaml", "model.pth", "model.onnx", "model.json"
EDGES = "edges.npz"
FILL = 0.1
"""The least ``Settings.fill``, and that of a manifest which names none."""


@dataclass(frozen=True)
class Settings:
    """What the steps before and after the network need, without Detectron2 to read a config.

    Attributes:
        size: The short side of the input, and the limit on its long side.
        nested: The outer and inner classes of blocks that may lie inside each other.
        fill: Guesses down to this share of the threshold fill what the confident blocks leave.
    """

    classes: tuple[str, ...]
    size: tuple[int, int]
    score_threshold: float
    nms: float
    max_blocks: int
    nested: tuple[tuple[str, str], ...]
    fill: float = FILL

    @property
    def floor(self) -> float:
        """The sum of class scores that a region needs to become a block."""
        return self.fill * self.score_threshold


@dataclass(frozen=True)
class ModelFolder:
    """An exported detector on disk."""

    path: Path
    settings: Settings
    checksums: dict[str, str]

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        """Read the manifest. The other files are checked when they are asked for."""
        file = path / MANIFEST
        if not file.is_file():
            raise InputError(f"{path} has no {MANIFEST}: make a model with `graphkd export`")
        try:
            manifest = json.loads(file.read_bytes())
            version = int(manifest["format_version"])
            if version <= FORMAT_VERSION:
                return cls(path, _settings(manifest), dict(manifest["sha256"]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from error
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade graphkd-d2"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @property
    def config(self) -> Path:
        """The config, which has no checksum: users may edit it for LayoutParser's class."""
        return self.path / CONFIG

    @property
    def identity(self) -> str:
        """A short digest that differs between models."""
        return file_digest(self.path / MANIFEST)[:12]

    def verified(self, name: str = WEIGHTS) -> Path:
        """A file of weights, once it has matched its checksum."""
        file = self.path / name
        if not file.is_file():
            raise InputError(f"{file} is missing")
        if file_digest(file) != self.checksums.get(name):
            raise InputError(f"{file} is damaged: it does not match the checksum in {MANIFEST}")
        return file


def write_manifest(path: Path, settings: Settings) -> None:
    """Complete a folder that already holds its other files."""
    names = WEIGHTS, ONNX, EDGES
    checksums = {name: file_digest(path / name) for name in names if (path / name).exists()}
    manifest = {"format_version": FORMAT_VERSION, **asdict(settings), "sha256": checksums}
    (path / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def checked_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise InputError(f"a score threshold lies between 0 and 1, unlike {threshold}")
    return float(threshold)


def _settings(manifest: dict) -> Settings:
    classes, (short, long) = tuple(map(str, manifest["classes"])), map(int, manifest["size"])
    nested = tuple((outer, inner) for outer, inner in manifest["nested"])
    if not set(classes).issuperset(name for pair in nested for name in pair):
        raise ValueError("a nested class is not among the classes")
    threshold, nms = (checked_threshold(manifest[key]) for key in ("score_threshold", "nms"))
    limit, fill = int(manifest["max_blocks"]), checked_threshold(manifest.get("fill", FILL))
    return Settings(classes, (short, long), threshold, nms, limit, nested, fill)
