"""Annotation files as Detectron2 datasets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from read_d2.errors import InputError
from read_d2.formats.coco import read_coco
from read_d2.images import find_image
from read_d2.layout import Layout


def register_file(
    name: str,
    source: Path | Callable[[], Path],
    image_root: Path | None = None,
    classes: Sequence[str] | None = None,
    text_classes: Sequence[str] = (),
) -> None:
    """Register an annotation file, which is read when the dataset is first asked for.

    Args:
        source: The file, or a function that makes it.
        image_root: By default, images are beside the file or in ``images/`` next to it.
        classes: Number the labels by this list, matching by name. By default, by the file's own.
    """
    metadata = MetadataCatalog.get(name).set(evaluator_type="coco", text_classes=list(text_classes))
    if classes is not None:
        metadata.thing_classes = list(classes)

    def load() -> list[dict[str, Any]]:
        file = source if isinstance(source, Path) else source()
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
            _record(page, find_image(file, page.file_name, image_root), labels)
            for page in collection.pages
        ]

    DatasetCatalog.register(name, load)


def _record(page: Layout, image: Path, labels: dict[int, int]) -> dict[str, Any]:
    blocks = []
    for index, (box, label) in enumerate(zip(page.boxes.tolist(), page.labels, strict=True)):
        block = {
            "bbox": box,
            "bbox_mode": BoxMode.XYXY_ABS,
            "category_id": labels[label],
            "iscrowd": int(page.crowd is not None and page.crowd[index]),
        }
        mask = page.segmentations[index] if page.segmentations else None
        if isinstance(mask, list):
            mask = [polygon for polygon in mask if len(polygon) >= 6 and len(polygon) % 2 == 0]
        if mask:
            block["segmentation"] = mask
        blocks.append(block)
    return {
        "file_name": str(image),
        "image_id": page.page_id,
        "height": round(page.height),
        "width": round(page.width),
        "annotations": blocks,
    }
