"""The datasets that a config names, registered and checked."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.data import (
    DatasetCatalog,
    MetadataCatalog,
)

from graphkd_d2.data.files import register_file
from graphkd_d2.data.pages import check_page
from read_d2.errors import InputError


def prepare_datasets(names: Sequence[str], classes: Sequence[str] = ()) -> list[str]:
    """Register the entries that are paths, read them all, and return their common classes.

    Args:
        classes: The classes to number by; by default those of the first dataset.
    """
    for name in names:
        if name not in DatasetCatalog or MetadataCatalog.get(name).get("named_by_path"):
            _register_path(name, classes)
        records = DatasetCatalog.get(name)
        if not records:
            raise InputError(f"the dataset {name} has no pages")
        for record in records:
            check_page(record)
        metadata = MetadataCatalog.get(name)
        own = list(metadata.get("thing_classes", []))
        if not own:
            raise InputError(f"the dataset {name} has no class names (thing_classes)")
        if classes and own != list(classes):
            raise InputError(f"the dataset {name} has the classes {own}, not {list(classes)}")
        classes = own
    return list(classes)


def _register_path(name: str, classes: Sequence[str]) -> None:
    file = Path(name).expanduser()
    if not file.is_file():
        raise InputError(f"{name} is neither a registered dataset nor an annotation file")
    DatasetCatalog.pop(name, None)
    MetadataCatalog.pop(name, None)
    register_file(name, file, classes=classes or None)
    MetadataCatalog.get(name).named_by_path = True
