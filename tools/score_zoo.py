#!/usr/bin/env python
"""Score a zoo model through each interface and on distorted pages, into results/<name>.json."""

import argparse
from typing import Any

import layoutparser
from distortions import DISTORTIONS, behind
from peers import through_layoutparser
from reporting import ROOT, read_result, write_result

import graphkd_d2
from graphkd_d2.evaluation.scores import score_detector
from graphkd_d2.zoo.folder import ONNX
from read_d2.pages.records import dataset_pages

DATASET, LOW = "doclaynet_sample_dev", 0.01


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
    fastest = routes.get("onnx", routes["torch"])
    routes |= {distort.__name__: behind(distort, fastest) for distort in DISTORTIONS}
    return {
        "dataset": DATASET,
        "sha256": folder.checksums,
        "parameters": sum(parameter.numel() for parameter in plain.model.model.parameters()),
        **{route: score_detector(find, dataset_pages(DATASET)) for route, find in routes.items()},
    }


def write_scores(name: str, training: dict[str, Any]) -> None:
    write_result(ROOT / f"results/{name}.json", {"training": training, **score(name)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=graphkd_d2.zoo.names())
    args = parser.parse_args()
    graphkd_d2.register()
    write_scores(args.name, read_result(args.name)["training"])
