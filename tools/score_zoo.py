#!/usr/bin/env python
"""Score and time a zoo model through plain LayoutParser, into results/<name>.json."""

import argparse
import statistics
import time
from typing import Any

import layoutparser
import numpy as np
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.engine.scoring import score_detector

DATASET = "doclaynet_sample_dev"


def score(name: str, overrides: list[Any]) -> dict[str, Any]:
    model = layoutparser.Detectron2LayoutModel(
        f"lp://GraphKD/{name}/config", label_map=graphkd_d2.label_map(name), extra_config=overrides
    )
    seconds = []

    def timed(page: np.ndarray) -> Any:
        start = time.perf_counter()
        blocks = model.detect(page)
        seconds.append(time.perf_counter() - start)
        return blocks

    return {
        **score_detector(timed, DATASET),
        "threshold": model.cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
        "median_ms": 1000 * statistics.median(seconds),
        "parameters": sum(parameter.numel() for parameter in model.model.model.parameters()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    name = parser.parse_args().name
    graphkd_d2.register()
    figures = {
        "dataset": DATASET,
        "sha256": graphkd_d2.find_model(name).checksums["model.pth"],
        "ranked": score(name, ["MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.01]),
        "default": score(name, []),
    }
    write_result(ROOT / f"results/{name}.json", figures)
