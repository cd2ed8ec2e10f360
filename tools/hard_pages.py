"""The made-up pages of kinds that detectors fail on, which the tests hold."""

import json
from pathlib import Path

import numpy as np
from reporting import ROOT

from graphkd_d2 import zoo
from read_d2.formats.coco import write_coco
from read_d2.pages.documents import single_page
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout

HARD = ROOT / "tests/inference/hard"


def write_hard_set(file: Path) -> None:
    """Write the pages as images, and a COCO file of their blocks in DocLayNet's classes."""
    classes, pages = zoo.find_model().classes, []
    for name, truth in json.loads((HARD / "truth.json").read_text()).items():
        image, copy = single_page(HARD / name).image, file.parent / "images" / f"{name}.png"
        with atomic_write(copy) as stream:
            image.save(stream, "PNG")
        scale = np.tile(np.divide(image.size, truth["size"]), 2)
        boxes = np.array([box for _, *box in truth["blocks"]]) * scale
        labels = np.array([classes.index(label) for label, *_ in truth["blocks"]])
        pages.append(Layout(boxes, labels, *image.size, file_name=str(copy)))
    write_coco(Collection(pages, tuple(classes)), file)
