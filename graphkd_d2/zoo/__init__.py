"""The detectors and configs that ship inside the package."""

from pathlib import Path

from graphkd_d2.zoo.folder import MANIFEST, ModelFolder
from read_d2.pages.errors import InputError

ROOT = Path(__file__).parent / "models"
_INSTALLED, _IN_A_CLONE = (Path(__file__).parents[level] / "configs" for level in (1, 2))
CONFIGS = _INSTALLED if _INSTALLED.is_dir() else _IN_A_CLONE
"""The folder of the configs that ship with the package."""
DEFAULT = "doclaynet_tiny"


def names() -> list[str]:
    """The zoo's full names, each of which ends in its version, as in ``doclaynet_tiny_v1``."""
    return sorted(manifest.parent.name for manifest in ROOT.glob(f"*/{MANIFEST}"))


def aliases() -> dict[str, str]:
    """The full name for each name that the zoo knows. One without a version means the newest."""
    oldest_first = sorted(names(), key=lambda name: int(name.rpartition("_v")[2]))
    return {alias: name for name in oldest_first for alias in (name, name.rpartition("_v")[0])}


def is_name(name: str) -> bool:
    """Whether the zoo knows this name, with or without a version."""
    return name in aliases()


def full_name(name: str) -> str:
    """A zoo name with its version. Anything else, such as a path, is returned as it is."""
    return aliases().get(name, name)


def family_of(name: str) -> str:
    """The first word of a zoo name. Each family has a tiny model and a teacher."""
    return name.partition("_")[0]


def find_model(name_or_dir: str | Path | None = None) -> ModelFolder:
    """Open a zoo name or an exported folder. None means the default model."""
    if name_or_dir is None:
        return ModelFolder.open(ROOT / full_name(DEFAULT))
    folder = Path(name_or_dir)
    if isinstance(name_or_dir, str) and is_name(name_or_dir):
        shipped = ROOT / full_name(name_or_dir)
        if (folder / MANIFEST).exists() and not folder.samefile(shipped):
            raise InputError(
                f"{folder} is both a zoo name and a folder here: write ./{folder} for the folder, "
                f"or {shipped} for the zoo's model"
            )
        folder = shipped
    elif not folder.is_dir():
        raise InputError(f"{name_or_dir} is neither a folder nor a zoo name ({', '.join(names())})")
    return ModelFolder.open(folder)
