"""Between a layout and Detectron2's standard dataset record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from detectron2.structures import BoxMode
from pycocotools.mask import frPyObjects

from read_d2.pages.layout import Layout

Record = dict[str, Any]


def page_record(page: Layout, file_name: str, labels: Mapping[int, int]) -> Record:
    """A page's record, with ``labels`` giving the category id of each of its labels."""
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
        elif mask and isinstance(mask["counts"], list):
            packed = frPyObjects(mask, *mask["size"])
            mask = {**packed, "counts": packed["counts"].decode()}
        if mask:
            block["segmentation"] = mask
        blocks.append(block)
    return {
        "file_name": file_name,
        "image_id": page.page_id,
        "height": round(page.height),
        "width": round(page.width),
        "annotations": blocks,
    }


def record_layout(record: Record) -> Layout:
    """The layout of a record that states its size, without its crowds."""
    blocks = [block for block in record.get("annotations", []) if not block.get("iscrowd")]
    boxes = [
        BoxMode.convert(list(map(float, block["bbox"])), block["bbox_mode"], BoxMode.XYXY_ABS)
        for block in blocks
    ]
    return Layout(
        np.array(boxes, float).reshape(-1, 4),
        np.array([block["category_id"] for block in blocks], np.int64),
        record["width"],
        record["height"],
        file_name=str(record.get("file_name", record.get("image_id"))),
        segmentations=tuple(block.get("segmentation") for block in blocks),
    )
