#!/usr/bin/env python
"""Time the zoo beside its peers in one run, from decoded page to blocks, and the command.

Run it on an idle machine. The models take turns page by page, so that a slow moment hits them all.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import layoutparser
import pypdfium2
import torch
from detectron2.data import DatasetCatalog
from peers import PicoDet, Yolo
from PIL import Image
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.evaluation.scores import score_detector
from graphkd_d2.modeling.backbone import load_timm_resnet
from read_d2.pages.records import dataset_pages

DATASET, THREADS = "doclaynet_sample_dev", 2
STUDENTS = "doclaynet_tiny_v1", "doclaynet_small_v1"
Route = Callable[[Image.Image], Any]


def median_ms(routes: dict[str, Route], pages: list[Image.Image]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in routes}
    for page in [*pages[:2], *pages]:
        for name, route in routes.items():
            start = time.perf_counter()
            route(page)
            seconds[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(times[2:]) for name, times in seconds.items()}


def stock_r50() -> Route:
    """With ImageNet's backbone and random heads: the work is that of a trained one."""
    model = layoutparser.Detectron2LayoutModel(str(ROOT / "configs/Stock-R50-FPN.yaml"))
    load_timm_resnet(model.model.model.backbone.bottom_up, "resnet50.a1_in1k")
    return model.detect


# Run by a small parent, since on Linux a child's peak memory starts from its parent's.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024])
"""


def command(*arguments: object) -> list[float]:
    """The seconds and peak megabytes of a whole ``graphkd detect`` process."""
    graphkd = [Path(sys.executable).with_name("graphkd"), "detect", "--threads", THREADS]
    line = [sys.executable, "-c", _MEASURE, *map(str, (*graphkd, *arguments))]
    return json.loads(subprocess.check_output(line))


def long_pdfs(pages: list[Image.Image], scratch: Path) -> dict[str, Any]:
    pages[0].save(scratch / "part.pdf", save_all=True, append_images=pages[1:50])
    figures = {}
    for count in (100, 1000):
        with pypdfium2.PdfDocument.new() as document:
            while len(document) < count:
                with pypdfium2.PdfDocument(scratch / "part.pdf") as part:
                    document.import_pages(part, list(range(min(len(part), count - len(document)))))
            document.save(scratch / f"{count}.pdf")
        seconds, megabytes = command(scratch / f"{count}.pdf", "--out", scratch / f"{count}.jsonl")
        figures[str(count)] = {"pages_a_second": count / seconds, "peak_mb": megabytes}
    return figures


def measure(yolo: Path, picodet: Path, count: int) -> dict[str, Any]:
    records = DatasetCatalog.get(DATASET)
    pages = [Image.open(r["file_name"]).convert("RGB") for r in records[:: len(records) // count]]
    times = median_ms(
        {
            **{f"{n} onnx": graphkd_d2.load(n, "onnx", threads=THREADS).detect for n in STUDENTS},
            "YOLOv8n": Yolo(yolo, THREADS, 0.25).find,
            "PP-PicoDet": PicoDet(picodet, THREADS, 0.5).find,
        },
        pages,
    )
    routes: dict[str, Route] = {}
    for name in graphkd_d2.zoo.names():
        routes[f"{name} torch"] = graphkd_d2.load(name, "torch").detect
        routes[f"{name} layoutparser"] = layoutparser.Detectron2LayoutModel(
            f"lp://GraphKD/{name}"
        ).detect
    times |= median_ms(routes, pages)
    times |= median_ms({"stock R50-FPN layoutparser": stock_r50()}, pages[:5])
    with tempfile.TemporaryDirectory() as scratch:
        pdfs = long_pdfs(pages, Path(scratch))
    one_page = statistics.median(command(record["file_name"])[0] for record in records[:7])
    peer = score_detector(Yolo(yolo, THREADS, 0.01).find, dataset_pages(DATASET))
    return {
        "pages": len(pages),
        "ms": times,
        "one_page_seconds": one_page,
        "pdf": pdfs,
        "YOLOv8n": peer,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yolo", type=Path, required=True, help="YOLOv8n on DocLayNet, as ONNX")
    parser.add_argument("--picodet", type=Path, required=True, help="PP-PicoDet on CDLA, as ONNX")
    parser.add_argument("--pages", type=int, default=80, choices=range(1, 249), metavar="N")
    args = parser.parse_args()
    torch.set_num_threads(THREADS)
    graphkd_d2.register()
    write_result(
        ROOT / "results/detection_speed.json", measure(args.yolo, args.picodet, args.pages)
    )
