"""The exported folder: ``config.yaml``, ``model.pth`` and the manifest ``model.json``."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from read_d2.errors import InputError

FORMAT_VERSION = 1
CONFIG, WEIGHTS, MANIFEST = "config.yaml", "model.pth", "model.json"


@dataclass(frozen=True)
class ModelFolder:
    """An exported detector on disk."""

    path: Path
    classes: tuple[str, ...]
    checksums: dict[str, str]

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        """Read the manifest. The weights are checked when they are asked for."""
        file = path / MANIFEST
        if not file.is_file():
            raise InputError(f"{path} has no {MANIFEST}: make a model with `graphkd export`")
        try:
            manifest = json.loads(file.read_bytes())
            version = int(manifest["format_version"])
            if version <= FORMAT_VERSION:
                checksums = {WEIGHTS: manifest["sha256"][WEIGHTS]}
                return cls(path, tuple(manifest["classes"]), checksums)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from error
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade graphkd-d2"
        )

    @property
    def config(self) -> Path:
        """The config, which has no checksum: its thresholds and sizes are the user's to edit."""
        return self.path / CONFIG

    def verified_weights(self) -> Path:
        """The weights file, once it has matched its checksum."""
        file = self.path / WEIGHTS
        if not file.is_file():
            raise InputError(f"{file} is missing")
        if _sha256(file) != self.checksums[WEIGHTS]:
            raise InputError(f"{file} is damaged: it does not match the checksum in {MANIFEST}")
        return file


def write_manifest(path: Path, classes: Sequence[str]) -> None:
    """Complete a folder that already holds its config and weights."""
    manifest = {
        "format_version": FORMAT_VERSION,
        "classes": list(classes),
        "sha256": {WEIGHTS: _sha256(path / WEIGHTS)},
    }
    (path / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
