#!/usr/bin/env python
"""Time reading and checking 10,000 and 100,000 pages of annotations, in CPU seconds.

It writes and removes 110,000 small files for the images, and as many for PAGE and for YOLO. Where
the disk is slow at that, set TMPDIR=/dev/shm, which then needs 1.3 GB.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from reporting import ROOT, write_result

from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.formats.page_xml import write_page
from read_d2.pages.layout import Collection, Layout

CLASSES = ("Title", "Text", "Table", "Picture")
BOXES = np.array([[20, 20 + 38 * row, 280, 50 + 38 * row] for row in range(10)], float)
PAGE = Layout(BOXES, np.arange(10) % len(CLASSES), 300, 420, "IMAGE")


def write_as_coco(folder: Path, count: int) -> Path:
    pages = [replace(PAGE, file_name=f"{number}.png") for number in range(count)]
    write_coco(Collection(pages, CLASSES), folder / "pages.json")
    return folder / "pages.json"


def write_as_page(folder: Path, count: int) -> Path:
    write_page(PAGE, CLASSES, folder / "page/0.xml")
    text = (folder / "page/0.xml").read_text()
    for number in range(count):
        (folder / f"page/{number}.xml").write_text(text.replace("IMAGE", f"{number}.png"))
    return folder / "page"


def write_as_yolo(folder: Path, count: int) -> Path:
    corners = PAGE.unit_boxes
    rows = np.c_[
        PAGE.labels, (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    ]
    text = "".join(" ".join(f"{value:g}" for value in row) + "\n" for row in rows)
    (folder / "labels").mkdir()
    for number in range(count):
        (folder / f"labels/{number}.txt").write_text(text)
    return folder / "labels"


WRITERS: dict[str, Callable[[Path, int], Path]] = {
    "coco": write_as_coco,
    "page": write_as_page,
    "yolo": write_as_yolo,
}


def measure(formats: list[str], count: int, repeats: int) -> dict[str, float]:
    """The least time for each format, with an image file for each page."""
    image, seconds = io.BytesIO(), {}
    Image.new("1", (300, 420), 1).save(image, "PNG")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "images").mkdir()
        for number in range(count):
            (folder / f"images/{number}.png").write_bytes(image.getvalue())
        for name in formats:
            path = WRITERS[name](folder, count)
            seconds[name] = min(cpu_seconds(path, count) for _ in range(repeats))
    return seconds


def cpu_seconds(path: Path, count: int) -> float:
    start = time.process_time()
    (collection,) = read_checked([path])
    seconds = time.process_time() - start
    assert sum(map(len, collection.pages)) == count * len(PAGE)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--pages", type=int, default=10_000, help="and ten times as many")
    parser.add_argument("--out", type=Path, default=ROOT / "results/reading_speed.json")
    args = parser.parse_args()
    few, many = measure(args.formats, args.pages, 2), measure(args.formats, 10 * args.pages, 1)
    figures = {
        name: {"cpu_seconds": [few[name], many[name]], "ratio": many[name] / few[name]}
        for name in args.formats
    }
    sizes = {"pages": [args.pages, 10 * args.pages], "regions_a_page": len(PAGE)}
    write_result(args.out, {**sizes, **figures})


if __name__ == "__main__":
    main()
