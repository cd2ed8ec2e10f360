#!/usr/bin/env python
"""Time every command and public call on a small input, and on one ten times as large.

Run it on an idle machine. Commands are timed as whole processes, and calls inside this one.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import layoutparser
from detectron2.data import DatasetCatalog
from PIL import Image
from reporting import ROOT, write_result

import graphkd_d2
import read_d2
from read_d2 import generator, metrics
from read_d2.formats import read_annotations, read_checked
from read_d2.formats.coco import write_coco
from read_d2.formats.page_xml import write_page
from read_d2.pages.documents import list_files
from read_d2.pages.layout import Collection

TINY, PAGES, LAYOUTS = "doclaynet_tiny_v1", 20, 500


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def graphkd(*arguments: object) -> float:
    return python("-m", "graphkd_d2", *arguments)


def prepare(scans: list[Path], scale: int) -> tuple[list[Image.Image], Collection]:
    """Write the inputs into the working folder: real scans, their PDF, and two sets of layouts."""
    Path("scans").mkdir()
    for number, scan in enumerate(islice(cycle(scans), PAGES * scale)):
        shutil.copy(scan, f"scans/{number}{scan.suffix}")
    images = [Image.open(file).convert("RGB") for file in list_files(["scans"])]
    images[0].save("scans.pdf", save_all=True, append_images=images[1:])
    layouts = generator.load().sample(LAYOUTS * scale, seed=7)
    write_coco(layouts, "layouts.json")
    write_coco(Collection(layouts.pages[: LAYOUTS * scale // 10], layouts.classes), "few.json")
    for number, page in enumerate(layouts.pages):
        write_page(
            replace(page, file_name=f"{number}.png"), layouts.classes, Path(f"xml/{number}.xml")
        )
    return images, layouts


def time_commands(scale: int) -> dict[str, tuple[int, float]]:
    """For each command, the number of pages and the seconds."""
    pages, layouts = PAGES * scale, LAYOUTS * scale
    data = [
        "DATASETS.TRAIN",
        ["painted/annotations.json"],
        "DATASETS.TEST",
        ["painted/annotations.json"],
    ]
    step = ["--config-file", graphkd_d2.CONFIGS / "fit/student.yaml", *data, "SOLVER.MAX_ITER", 1]
    commands = {
        "detect, images": (pages, "detect scans --out scans.json"),
        "detect, a PDF": (pages, "detect scans.pdf --out pdf.jsonl"),
        "detect --draw": (pages, "detect scans --out page_xml --draw drawn"),
        "convert": (layouts, "convert xml --out converted.json"),
        "layouts train": (layouts // 10, "layouts train few.json --out generator"),
        "layouts sample": (layouts, f"layouts sample --count {layouts} --out sampled.json"),
        "layouts score": (layouts, "layouts score layouts.json sampled.json"),
        "layouts render": (pages, f"layouts render --count {pages} --out painted"),
        "fit --minutes 0.01": (pages, "fit painted --out fit --minutes 0.01"),
    }
    times = {f"graphkd {k}": (n, graphkd(*line.split())) for k, (n, line) in commands.items()}
    script = ROOT / "tools/train_net.py"
    times["train_net.py, a step and its evaluation"] = (
        pages,
        python(script, *step, "OUTPUT_DIR", "run"),
    )
    times["graphkd export"] = pages, graphkd("export", "run", "--out", "model")
    return times


def time_calls(images: list[Image.Image], layouts: Collection) -> dict[str, tuple[int, float]]:
    model, name = graphkd_d2.load(TINY), f"painted_{len(images)}"
    stock = layoutparser.Detectron2LayoutModel(f"lp://GraphKD/{TINY}/config")
    read_d2.register_read_dataset(name, count=len(images), seed=len(images))
    source, few = generator.load(), layouts.pages[: len(layouts.pages) // 10]
    calls: dict[str, tuple[int, Callable[[], object]]] = {
        "Detector.detect": (len(images), lambda: list(map(model.detect, images))),
        "Detector.detect_all": (len(images), lambda: sum(1 for _ in model.detect_all("scans"))),
        "Detectron2LayoutModel.detect": (len(images), lambda: list(map(stock.detect, images))),
        "DatasetCatalog.get, painting": (len(images), lambda: DatasetCatalog.get(name)),
        "DatasetCatalog.get, cached": (len(images), lambda: DatasetCatalog.get(name)),
        "read_checked": (len(images), lambda: read_checked([Path("painted")])),
        "read_annotations": (len(layouts.pages), lambda: read_annotations("xml")),
        "Generator.sample": (len(layouts.pages), lambda: source.sample(len(layouts.pages))),
        "docsim_matrix, against 50": (
            len(layouts.pages),
            lambda: metrics.docsim_matrix(layouts.pages, few[:50]),
        ),
        "cluster": (len(few), lambda: metrics.cluster(few, groups=5)),
    }
    return {label: (count, seconds(call)) for label, (count, call) in calls.items()}


def measure(scans: list[Path]) -> dict[str, Any]:
    starts = {
        "import graphkd_d2": min(python("-c", "import graphkd_d2") for _ in range(3)),
        "graphkd --help": min(graphkd("--help") for _ in range(3)),
        "graphkd_d2.load": seconds(lambda: graphkd_d2.load(TINY).find(scans[0])),
    }
    rows: dict[str, list[dict[str, float]]] = {}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ["XDG_CACHE_HOME"] = scratch
            inputs = prepare(scans, scale)
            for label, (pages, spent) in (time_commands(scale) | time_calls(*inputs)).items():
                rows.setdefault(label, []).append({"pages": pages, "seconds": spent})
            os.chdir(ROOT)
    return {"start_seconds": starts, "rows": rows}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="a folder of page images")
    args = parser.parse_args()
    graphkd_d2.register()
    write_result(ROOT / "results/commands.json", measure(list_files([args.scans.resolve()])))
