"""The datasets that a config names: registered, read and checked once."""

from collections.abc import Sequence
from os.path import expandvars
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from read_d2.formats.check import check_pages, numbered_by
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import fingerprint
from read_d2.formats.reading import read_pages
from read_d2.metrics.pairs import MAX_BOXES
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.layout import Collection
from read_d2.pages.records import PageLoader, dataset_pages, register_collection

_CHECKED: dict[Path, tuple[int | None, Collection]] = {}
"""The annotations that were found sound, with their fingerprint at the time."""


def prepare_datasets(names: Sequence[str], classes: Sequence[str] = ()) -> list[str]:
    """Register the entries that are paths, check them all, and return their common classes.

    Args:
        names: Registered datasets, and annotation files or folders.
        classes: The classes to number by; by default those of the first dataset.

    Raises:
        InputError: With the problems of all the datasets.
    """
    problems = Problems()
    for name in dict.fromkeys(names):
        known = len(problems)
        if name in DatasetCatalog and not MetadataCatalog.get(name).get("named_by_path"):
            collection = _registered(name, problems)
        elif name and (path := Path(expandvars(name)).expanduser()).exists():
            collection = _annotations(path, problems)
            collection = numbered_by(collection, classes or collection.classes, problems)
            register_collection(name, collection, named_by_path=True)
        else:
            problems.add(name, "neither a registered dataset nor an annotation file or folder")
            continue
        classes, own = list(classes or collection.classes), list(collection.classes)
        if len(problems) > known:
            continue
        if not (collection.pages and own):
            problems.add(name, "it has no pages, or no class names (thing_classes)")
        elif own != classes:
            problems.add(name, f"it has the classes {own}, not {classes}")
    problems.raise_any()
    return list(classes)


def require_scorable(where: str, collection: Collection) -> None:
    """Refuse the pages that would stop a run at its first evaluation."""
    for page in collection.pages:
        if len(page) > MAX_BOXES:
            raise InputError(
                f"{where}: page {page.file_name} has {len(page)} boxes, and one of more than "
                f"{MAX_BOXES} cannot be scored. Drop its finest classes."
            )


def _registered(name: str, problems: Problems) -> Collection:
    """The pages of a dataset. Ours check themselves; those of others are held to their images."""
    collection = dataset_pages(name, refresh=True)
    if not isinstance(DatasetCatalog[name], PageLoader):
        check_pages(collection, ImageFinder(), problems, strict=False)
    return collection


def _annotations(path: Path, problems: Problems) -> Collection:
    """Read and check a file or a folder, unless it was sound and has not changed since."""
    key, stamp, known = path.absolute(), fingerprint(path), len(problems)
    if key in _CHECKED and _CHECKED[key][0] == stamp:
        return _CHECKED[key][1]
    images = ImageFinder()
    collection = check_pages(read_pages(path, images, problems), images, problems)
    if len(problems) == known:
        _CHECKED[key] = stamp, collection
    return collection
