#!/usr/bin/env python
"""How real painted pages look to a detector that saw only real ones, and how fast they come.

The judge is a YOLOv8 trained on DocLayNet, as an ONNX file that you supply.
"""

import argparse
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from peers import Yolo
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.data.builtin import datasets_root
from graphkd_d2.evaluation.scores import score_detector
from read_d2 import register_read_dataset
from read_d2.formats import read_checked
from read_d2.pages.records import dataset_pages
from read_d2.render.settings import RenderSettings
from read_d2.synthetic.series import SyntheticPages


def pages_a_core_second(pages: SyntheticPages, count: int) -> dict[str, float]:
    """Sampling and painting, by processor time: while the caches fill, and afterwards."""
    stream, rates = pages.stream(seed=7), {}
    for phase in ("first", "next"):
        start = time.process_time()
        rates[phase] = sum(1 for _ in islice(stream, count)) / (time.process_time() - start)
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yolo", type=Path)
    parser.add_argument("--count", type=int, default=200, help="pages to judge from each source")
    args = parser.parse_args()
    graphkd_d2.register()
    judge, real = (
        Yolo(args.yolo, torch.get_num_threads(), 0.01),
        read_checked([datasets_root() / "doclaynet/train.json"])[0],
    )
    figures: dict[str, Any] = {"pages": args.count}
    for source, regions in (("drawn", None), ("regions", real)):
        speed = pages_a_core_second(SyntheticPages(None, RenderSettings(700, 1), regions), 500)
        settings = RenderSettings(region_share=1)
        register_read_dataset(source, None, args.count, 2, settings=settings, regions=regions)
        scores = score_detector(judge.find, dataset_pages(source))["bbox"]
        figures[source] = {"pages_a_core_second": speed, "judge": scores}
    write_result(ROOT / "results/synthetic_pages.json", figures)
