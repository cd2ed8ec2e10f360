"""The files that ``graphkd detect`` writes, all made from one record for each page."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphkd_d2.inference.batch import PageResult
from read_d2.formats.coco import write_coco
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout

Record = dict[str, Any]


def page_record(result: PageResult, classes: Sequence[str]) -> Record:
    """A line of JSON Lines."""
    assert result.image and result.blocks is not None
    blocks = [
        {"type": classes[label], "score": round(score, 4), "box": [round(x, 2) for x in box]}
        for box, score, label in zip(*(part.tolist() for part in result.blocks), strict=True)
    ]
    if result.pdf_boxes is not None:
        for block, box in zip(blocks, result.pdf_boxes.round(2).tolist(), strict=True):
            block["pdf_box"] = box
    width, height = result.image.size
    return {
        "file": str(result.file),
        "page": result.page,
        "width": width,
        "height": height,
        "blocks": blocks,
    }


def write_jsonl(records: Iterable[Record], path: Path) -> None:
    with atomic_write(path) as file:
        file.writelines(json.dumps(record).encode() + b"\n" for record in records)


def write_coco_file(
    pages: Iterable[tuple[Record, str]], classes: Sequence[str], path: Path
) -> None:
    """Write records, each with the name of its image, as one COCO file."""
    layouts, page_fields, box_fields = [], [], []
    for record, image in pages:
        layouts.append(_layout(record, image, classes))
        page_fields.append({"doc": record["file"], "page": record["page"]})
        box_fields += [{k: b[k] for k in ("score", "pdf_box") if k in b} for b in record["blocks"]]
    write_coco(Collection(layouts, tuple(classes)), path, page_fields, box_fields)


def write_page_file(record: Record, image: str, classes: Sequence[str], path: Path) -> None:
    from read_d2.formats.page import write_page  # lxml, which other outputs start faster without

    scores = [block["score"] for block in record["blocks"]]
    write_page(_layout(record, image, classes), classes, path, scores)


def _layout(record: Record, image: str, classes: Sequence[str]) -> Layout:
    boxes = np.array([block["box"] for block in record["blocks"]], float).reshape(-1, 4)
    labels = np.array([classes.index(block["type"]) for block in record["blocks"]], np.int64)
    return Layout(boxes, labels, record["width"], record["height"], image)
