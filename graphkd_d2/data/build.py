"""The datasets that a config names, registered and checked."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from graphkd_d2.data.files import Source, register_file
from graphkd_d2.data.pages import check_page
from read_d2.formats.problems import Problems
from read_d2.pages.errors import InputError


def prepare_datasets(names: Sequence[str], classes: Sequence[str] = ()) -> list[str]:
    """Register the entries that are paths, read them all, and return their common classes.

    Args:
        classes: The classes to number by; by default those of the first dataset.

    Raises:
        InputError: With the problems of all the datasets.
    """
    reports = []
    for name in dict.fromkeys(names):
        try:
            _prepare(name, classes)
        except InputError as error:
            reports.append(str(error))
        classes = classes or MetadataCatalog.get(name).get("thing_classes", ())
    if reports:
        raise InputError("\n".join(reports))
    return list(classes)


def _prepare(name: str, classes: Sequence[str]) -> None:
    if name not in DatasetCatalog or MetadataCatalog.get(name).get("named_by_path"):
        _register_path(name, classes)
    records, problems = DatasetCatalog.get(name), Problems()
    metadata, where = MetadataCatalog.get(name), f"the dataset {name}"
    own = list(metadata.get("thing_classes", []))
    if not records:
        problems.add(where, "it has no pages")
    elif not own:
        problems.add(where, "it has no class names (thing_classes)")
    elif classes and own != list(classes):
        problems.add(where, f"it has the classes {own}, not {list(classes)}")
    for record in () if metadata.get("checks_itself") else records:
        with problems.noting(where):
            check_page(record)
    problems.raise_any()


def _register_path(name: str, classes: Sequence[str]) -> None:
    path = Path(name).expanduser()
    if not (name and path.exists()):
        raise InputError(f"{name} is neither a registered dataset nor an annotation file or folder")
    DatasetCatalog.pop(name, None)
    MetadataCatalog.pop(name, None)
    register_file(name, Source(path), classes or None)
    MetadataCatalog.get(name).named_by_path = True
