"""What an earlier fit leaves to the next round: its model, and the pages that this has seen.

Nothing here needs torch or Detectron2.
"""

from collections.abc import Iterable
from pathlib import Path

from graphkd_d2 import zoo
from graphkd_d2.zoo.folder import ModelFolder
from read_d2.formats.coco import read_coco
from read_d2.formats.folders import FIT_STATE
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write, file_digest
from read_d2.pages.layout import Collection

TRAINING_PAGES = "training_pages.txt"
"""In a fitted model's folder: the SHA-256 of each image that it was trained on, in any round."""


def open_model(name_or_dir: str) -> ModelFolder:
    """Open a zoo name, an exported folder, or the model in the folder of a fit."""
    if not (Path(name_or_dir) / FIT_STATE).is_file():
        return zoo.find_model(name_or_dir)
    if zoo.is_name(name_or_dir):
        raise InputError(
            f"{name_or_dir} is both a zoo name and a fit: write ./{name_or_dir} for it"
        )
    if not (model := Path(name_or_dir, "model")).exists():
        raise InputError(f"{name_or_dir} is an unfinished fit: repeat its command to finish it")
    return zoo.find_model(model)


def teacher_of(model: ModelFolder) -> ModelFolder | None:
    """The teacher of a model's fit or of its zoo family, if it has either."""
    if (fit := fit_around(model.path)) and (fit / "teacher").exists():
        return zoo.find_model(fit / "teacher")
    if is_in_zoo(model):
        return zoo.find_model(f"{zoo.family_of(model.path.name)}_teacher")
    return None


def is_in_zoo(model: ModelFolder) -> bool:
    return model.path.parent == zoo.ROOT


def short_name(model: ModelFolder) -> str:
    """A model's zoo name or folder, under that of its fit if it has one, and nothing above."""
    fit, name = fit_around(model.path), model.path.resolve().name
    return f"{fit.name}/{name}" if fit else name


def fit_around(model: Path) -> Path | None:
    """The folder of the fit that an exported model lies in, if any."""
    parent = model.resolve().parent
    return parent if (parent / FIT_STATE).is_file() else None


def read_digests(folder: Path) -> set[str]:
    """The digests that a folder lists; none if it has no list."""
    file = folder / TRAINING_PAGES
    return set(file.read_text("utf-8-sig", "replace").split()) if file.exists() else set()


def write_digests(folder: Path, digests: Iterable[str]) -> None:
    with atomic_write(folder / TRAINING_PAGES) as file:
        file.writelines(f"{digest}\n".encode() for digest in sorted(set(digests)))


def training_images(model: ModelFolder) -> list[str]:
    """The images that a model's fit trained on, as far as they still exist. Some may be copies."""
    if not (fit := fit_around(model.path)):
        return []
    files = [fit / "data/train.json", fit / "unlabelled/annotations.json"]
    pages = ((file, page) for file in files if file.exists() for page in read_coco(file).pages)
    images = (file.parent / page.file_name for file, page in pages)
    return [str(image) for image in images if image.is_file()]


def count_trained(model: ModelFolder, pages: Collection) -> int:
    """How many of the pages have the very image of one that the model is known to be trained on."""
    digests = read_digests(model.path) or set(map(file_digest, training_images(model)))
    return sum(file_digest(page.file_name) in digests for page in pages.pages) if digests else 0
