"""Annotation files as Detectron2 datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog

from read_d2.errors import InputError
from read_d2.formats.coco import read_coco
from read_d2.images import find_image
from read_d2.records import page_record


def register_file(
    name: str,
    file: Path,
    image_root: Path | None = None,
    classes: Sequence[str] | None = None,
    text_classes: Sequence[str] = (),
) -> None:
    """Register an annotation file, which is read when the dataset is first asked for.

    A name that the user has already registered is left as it is.

    Args:
        image_root: By default, images are beside the file or in ``images/`` next to it.
        classes: Number the labels by this list, matching by name. By default, by the file's own.
    """
    if name in DatasetCatalog:
        return
    metadata = MetadataCatalog.get(name).set(evaluator_type="coco", text_classes=list(text_classes))
    if classes is not None:
        metadata.thing_classes = list(classes)

    def load() -> list[dict[str, Any]]:
        collection = read_coco(file)
        if not collection.pages:
            raise InputError(f"{file} lists no pages")
        names = metadata.thing_classes = list(classes or collection.classes)
        used = {label for page in collection.pages for label in page.labels.tolist()}
        used_names = {label: collection.classes[label] for label in used}
        if unknown := sorted(set(used_names.values()) - set(names)):
            raise InputError(f"{file} uses the classes {unknown}, which are not among {names}")
        labels = {label: names.index(name) for label, name in used_names.items()}
        return [
            page_record(page, str(find_image(file, page.file_name, image_root)), labels)
            for page in collection.pages
        ]

    DatasetCatalog.register(name, load)
