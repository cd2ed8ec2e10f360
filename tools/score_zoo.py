#!/usr/bin/env python
"""Score a zoo model through each of its interfaces, into results/<name>.json."""

import argparse
import statistics
from pathlib import Path
from typing import Any

import layoutparser
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.engine.scoring import score_detector, through_layoutparser
from graphkd_d2.fit.results import curve
from graphkd_d2.zoo.folder import ONNX

DATASET, LOW = "doclaynet_sample_dev", 0.01


def training(name: str, configs: list[str]) -> dict[str, Any]:
    """How the model was made, from its configs and their runs' logs."""
    folder, steps, seconds = graphkd_d2.find_model(name), 0, 0.0
    for cfg in map(read_config, configs):
        times = curve(Path(cfg.OUTPUT_DIR), "time")
        steps += cfg.SOLVER.MAX_ITER
        seconds += cfg.SOLVER.MAX_ITER * statistics.median(times.values())
    onnx = "--no-onnx"
    if ONNX in folder.checksums:
        onnx = "--int8" if b"QuantizeLinear" in folder.verified(ONNX).read_bytes() else ""
    return {
        "configs": configs,
        "folder": cfg.OUTPUT_DIR,
        "steps": steps,
        "minutes": seconds / 60,
        "export": f"--score-threshold {folder.settings.score_threshold} {onnx}",
    }


def score(name: str) -> dict[str, Any]:
    folder, config = graphkd_d2.find_model(name), f"lp://GraphKD/{name}/config"
    low = ["MODEL.ROI_HEADS.SCORE_THRESH_TEST", LOW]
    plain = layoutparser.Detectron2LayoutModel(config, extra_config=low)
    routes = {
        "layoutparser": through_layoutparser(plain),
        "torch": graphkd_d2.load(name, "torch", LOW).find,
        "default_threshold": graphkd_d2.load(name).find,
    }
    if ONNX in folder.checksums:
        routes["onnx"] = graphkd_d2.load(name, "onnx", LOW).find
    return {
        "dataset": DATASET,
        "sha256": folder.checksums,
        "parameters": sum(parameter.numel() for parameter in plain.model.model.parameters()),
        **{route: score_detector(find, DATASET) for route, find in routes.items()},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument(
        "configs", nargs="+", help="those that trained it in turn; their runs are still there"
    )
    args = parser.parse_args()
    graphkd_d2.register()
    figures = {"training": training(args.name, args.configs), **score(args.name)}
    write_result(ROOT / f"results/{args.name}.json", figures)
