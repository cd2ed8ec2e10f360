#!/usr/bin/env python
"""Time the zoo beside its peers in one run, from decoded page to blocks, at default settings.

Run it on an idle machine. The models take turns page by page, so that a slow moment hits them all.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import layoutparser
import torch
from peers import PicoDet, Yolo
from PIL import Image
from reporting import ROOT, write_result
from score_zoo import DEV_SETS, dev_set

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.zoo.folder import ONNX
from read_d2.pages.images import read_page

THREADS = 2
_WARM_UP, _SLOW_PAGES = 2, 8
Route = Callable[[Image.Image], Any]


def median_ms(routes: dict[str, Route], pages: list[Image.Image]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in routes}
    order = random.Random(0)  # a route's time depends on the one that ran before it
    for page in [*pages[:_WARM_UP], *pages]:
        for name, route in order.sample(list(routes.items()), len(routes)):
            start = time.perf_counter()
            route(page)
            seconds[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(times[_WARM_UP:]) for name, times in seconds.items()}


def measure(family: str, peers: dict[str, Route], count: int) -> dict[str, Any]:
    """The milliseconds of one family's models, and of the peers, on its own dev pages."""
    truth, _ = dev_set(DEV_SETS[family][0])
    pages = [read_page(page.file_name) for page in truth.pages[:: len(truth.pages) // count]]
    names = [name for name in zoo.names() if zoo.family_of(name) == family]
    students = [name for name in names if ONNX in zoo.find_model(name).checksums]
    routes = {n: graphkd_d2.load(n, "onnx", threads=THREADS).detect for n in students}
    figures = {"pages": len(pages), "onnx": median_ms(routes | peers, pages)}
    newest = [name for name in names if zoo.full_name(name.rpartition("_")[0]) == name]
    routes = {n: layoutparser.Detectron2LayoutModel(f"lp://GraphKD/{n}").detect for n in newest}
    # Apart from the others, since torch's idle threads spin for a while.
    some = pages[:: len(pages) // _SLOW_PAGES]
    figures["layoutparser"] = {n: median_ms({n: route}, some)[n] for n, route in routes.items()}
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yolo", type=Path, required=True, help="YOLOv8n on DocLayNet, as ONNX")
    parser.add_argument("--picodet", type=Path, required=True, help="PP-PicoDet on CDLA, as ONNX")
    parser.add_argument("--pages", type=int, default=40, choices=range(8, 241), metavar="N")
    parser.add_argument("--out", type=Path, default=ROOT / "results/detection_speed.json")
    args = parser.parse_args()
    torch.set_num_threads(THREADS)
    graphkd_d2.register()
    peers: dict[str, Route] = {
        "YOLOv8n": Yolo(args.yolo, THREADS, Yolo.DEFAULT_THRESHOLD).find,
        "PP-PicoDet": PicoDet(args.picodet, THREADS, 0.5).find,
    }
    families = sorted(set(map(zoo.family_of, zoo.names())))
    write_result(args.out, {x: measure(x, peers, args.pages) for x in families})
