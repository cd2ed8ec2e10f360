"""Layouts as Detectron2 holds them: its dataset records, and its ``DatasetCatalog``."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from PIL import Image
from pycocotools.mask import frPyObjects

from read_d2.pages.images import read_page, require_labelled_size, upright_size
from read_d2.pages.layout import Collection, Layout

Record = dict[str, Any]
_CONVERTED: dict[str, tuple[object, Collection]] = {}
"""The datasets that others registered, by name: the function that gave the records, and pages."""


class PageLoader:
    """A dataset of ours in ``DatasetCatalog``. It reads its pages once, when first asked."""

    def __init__(self, read: Callable[[], Collection]) -> None:
        self.read = cache(read)

    def __call__(self) -> list[Record]:
        return [page_record(page) for page in self.read().pages]


def register_collection(name: str, collection: Collection, **metadata: Any) -> None:
    """Register checked pages, each with an id and its image's path, in place of any ``name``."""
    DatasetCatalog.pop(name, None)
    for key in MetadataCatalog.get(name).as_dict().keys() - {"name"}:  # a script may hold it
        delattr(MetadataCatalog.get(name), key)
    DatasetCatalog.register(name, PageLoader(lambda: collection))
    classes = list(collection.classes)
    MetadataCatalog.get(name).set(thing_classes=classes, evaluator_type="coco", **metadata)


def dataset_pages(name: str, refresh: bool = False) -> Collection:
    """The pages of any registered dataset, crowds included. All callers share them.

    Args:
        refresh: Ask for the records of a user's own dataset again, though they were converted.
    """
    loader = DatasetCatalog.data.get(name)
    if isinstance(loader, PageLoader):
        return loader.read()
    if refresh or name not in _CONVERTED or _CONVERTED[name][0] is not loader:
        pages = [_layout(record, n) for n, record in enumerate(DatasetCatalog.get(name), 1)]
        classes = tuple(MetadataCatalog.get(name).get("thing_classes", ()))
        _CONVERTED[name] = loader, Collection(pages, classes)
    return _CONVERTED[name][1]


def page_record(page: Layout) -> Record:
    """A page in Detectron2's standard format, with its labels as the category ids."""
    blocks = []
    rows = zip(page.boxes.tolist(), page.labels.tolist(), strict=True)
    for index, (box, label) in enumerate(rows):
        block = {
            "bbox": box,
            "bbox_mode": BoxMode.XYXY_ABS,
            "category_id": label,
            "iscrowd": int(page.crowd is not None and page.crowd[index]),
        }
        mask = page.segmentations[index] if page.segmentations else None
        if isinstance(mask, list):
            mask = [polygon for polygon in mask if len(polygon) >= 6 and len(polygon) % 2 == 0]
        elif mask and isinstance(mask["counts"], list):
            packed = frPyObjects(mask, *mask["size"])
            mask = {**packed, "counts": packed["counts"].decode()}
        if mask:
            block["segmentation"] = mask
        blocks.append(block)
    return {
        "file_name": page.file_name,
        "image_id": page.page_id,
        "height": round(page.height),
        "width": round(page.width),
        "annotations": blocks,
    }


def record_image(record: Record) -> Image.Image:
    """A record's page, which must have the size that its labels assume."""
    image = read_page(record["file_name"])
    stated = record.get("width", image.width), record.get("height", image.height)
    require_labelled_size(record["file_name"], image.size, stated)
    return image


def _layout(record: Record, number: int) -> Layout:
    """A record as a layout. It may lack its id, its size and its annotations."""
    blocks = record.get("annotations", [])
    boxes = np.zeros((len(blocks), 4))
    for mode in {block["bbox_mode"] for block in blocks}:
        rows = [row for row, block in enumerate(blocks) if block["bbox_mode"] == mode]
        given = np.array([blocks[row]["bbox"] for row in rows], float)
        boxes[rows] = BoxMode.convert(given, mode, BoxMode.XYXY_ABS)
    stated = record.get("width", 0), record.get("height", 0)
    width, height = stated if all(stated) else upright_size(record["file_name"])
    crowd = np.array([block.get("iscrowd", 0) for block in blocks], bool)
    return Layout(
        boxes,
        np.array([block["category_id"] for block in blocks], np.int64),
        width,
        height,
        file_name=str(record.get("file_name", record.get("image_id"))),
        page_id=record.get("image_id", number),
        segmentations=tuple(block.get("segmentation") for block in blocks),
        crowd=crowd if crowd.any() else None,
    )
