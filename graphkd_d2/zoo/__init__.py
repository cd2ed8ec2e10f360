"""The detectors and configs that ship inside the package."""

from pathlib import Path

from graphkd_d2.zoo.folder import MANIFEST, ModelFolder
from read_d2.pages.errors import InputError

ROOT = Path(__file__).parent / "models"
CONFIGS = Path(__file__).parents[1] / "configs"
"""The folder of the configs that ship with the package."""


def names() -> list[str]:
    """The zoo's model names."""
    return sorted(manifest.parent.name for manifest in ROOT.glob(f"*/{MANIFEST}"))


def find_model(name_or_dir: str | Path) -> ModelFolder:
    """Open a zoo name or an exported folder. Write ``./name`` for a folder with a zoo name."""
    if name_or_dir in names():
        return ModelFolder.open(ROOT / name_or_dir)
    if not Path(name_or_dir).is_dir():
        raise InputError(f"{name_or_dir} is neither a folder nor a zoo name ({', '.join(names())})")
    return ModelFolder.open(Path(name_or_dir))
