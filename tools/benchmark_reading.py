#!/usr/bin/env python
"""Time reading and checking many pages, and a run's way to its first step, in CPU seconds.

For the default of 100,000 pages it writes and removes that many small files for the images, and as
many for PAGE and for YOLO. Where the disk is slow at that, set TMPDIR=/dev/shm, which then needs
1.3 GB.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from reporting import ROOT, write_result

from graphkd_d2.data.builtin import DOCLAYNET_CLASSES as CLASSES
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.formats.page_xml import write_page
from read_d2.pages.layout import Collection, Layout

BOXES = np.array([[20, 20 + 38 * row, 280, 50 + 38 * row] for row in range(10)], float)
PAGE = Layout(BOXES, np.arange(10) % len(CLASSES), 300, 420, "IMAGE")
UNTIL_FIRST_STEP = """
import os, runpy, sys, time
from detectron2.engine import TrainerBase
TrainerBase.before_step = lambda _: (print(time.process_time(), flush=True), os._exit(0))
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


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


def reading_seconds(path: Path, count: int) -> float:
    start = time.process_time()
    (collection,) = read_checked([path])
    seconds = time.process_time() - start
    assert sum(map(len, collection.pages)) == count * len(PAGE)
    return seconds


def first_step_seconds(annotations: Path, checkout: Path) -> float:
    """From the start of a checkout's ``train_net.py``, which distils, to its first step."""
    with tempfile.TemporaryDirectory() as out:
        command = [
            *(sys.executable, "-c", UNTIL_FIRST_STEP, "tools/train_net.py"),
            *("--config-file", "configs/graphkd/doclaynet_tiny.yaml"),
            *("DATASETS.TRAIN", repr((str(annotations),)), "DATASETS.TEST", "()"),
            *("GRAPHKD.TEACHER.MODEL", "doclaynet_teacher_v1", "OUTPUT_DIR", out),
        ]
        environment = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
        printed = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    return float(printed.splitlines()[-1])


def measure(formats: list[str], count: int, other: Path | None) -> dict[str, dict[str, float]]:
    """The times for each format, with an image file for each page."""
    image, figures = io.BytesIO(), {}
    Image.new("1", (300, 420), 1).save(image, "PNG")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "images").mkdir()
        for number in range(count):
            (folder / f"images/{number}.png").write_bytes(image.getvalue())
        for name in formats:
            path = WRITERS[name](folder, count)
            figures[name] = {"reading": reading_seconds(path, count)}
            if name == "coco":
                figures[name]["first_step"] = first_step_seconds(path, ROOT)
            if name == "coco" and other:
                figures[name]["first_step_of_other"] = first_step_seconds(path, other)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--pages", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--against", type=Path, help="another checkout, to time its first step too")
    parser.add_argument("--out", type=Path, default=ROOT / "results/reading_speed.json")
    args = parser.parse_args()
    figures = {str(count): measure(args.formats, count, args.against) for count in args.pages}
    write_result(args.out, {"regions_a_page": len(PAGE), "cpu_seconds": figures})


if __name__ == "__main__":
    main()
