#!/usr/bin/env python
"""Score zoo models on their dev sets, from images alone, into results/<name>.json."""

import argparse
import json
from functools import cache
from pathlib import Path
from typing import Any

import layoutparser
import numpy as np
from distortions import DISTORTIONS, Find, behind
from peers import Yolo, through_layoutparser
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.data.builtin import datasets_root
from graphkd_d2.evaluation.scores import AP_THRESHOLD, Matches, score_detector
from graphkd_d2.inference.selection import default_threshold
from read_d2.formats import read_checked
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection

DEV_SETS = {"doclaynet": ("doclaynet", "reviewed"), "segmonto": ("segmonto",)}
"""For each family, the folders under $DETECTRON2_DATASETS that hold its dev.json."""
_THREADS = 1  # to use more cores, run the command once for each model


@cache
def dev_set(name: str) -> tuple[Collection, list[str]]:
    """The pages of a dev set, and the kind of document that each comes from."""
    file = datasets_root() / name / "dev.json"
    kinds = {
        image["id"]: image["doc_category"] for image in json.loads(file.read_bytes())["images"]
    }
    (truth,) = read_checked([file])
    return truth, [kinds[page.page_id] for page in truth.pages]


def score_by_kind(find: Find, threshold: float, name: str) -> dict[str, Any]:
    """AP on one dev set: in all, by class, by kind of document, and of the blocks that score
    above ``threshold``, which is the one that users get.
    """
    truth, kinds = dev_set(name)
    found = [find(read_page(page.file_name)) for page in truth.pages]

    def ap_of(kind: str) -> dict[str, float | None]:
        rows = [row for row, other in enumerate(kinds) if other == kind]
        part = Collection([truth.pages[row] for row in rows], truth.classes)
        return Matches(part, [found[row] for row in rows]).average_precision()

    parts = {kind: ap_of(kind) for kind in sorted(set(kinds))}
    by_kind = {
        name: {kind: part[key] for kind, part in parts.items()}
        for name, key in (("kinds", "AP"), ("kinds_AP50", "AP50"))
    }
    kept = Matches(truth, [page.take(np.asarray(page.scores) > threshold) for page in found])
    default = {"AP": kept.average_precision()["AP"], "F1": kept.f1()["given"]}
    return {**Matches(truth, found).average_precision(), **by_kind, "default": default}


def score_model(name: str) -> dict[str, Any]:
    """A model's figures. The default is also scored in LayoutParser, and on distorted pages."""
    devs = DEV_SETS[zoo.family_of(name)]
    find = graphkd_d2.load(name, score_threshold=AP_THRESHOLD, threads=_THREADS).find
    plain = layoutparser.Detectron2LayoutModel(
        f"lp://GraphKD/{name}/config",
        extra_config=["MODEL.ROI_HEADS.SCORE_THRESH_TEST", AP_THRESHOLD],
    )
    folder = zoo.find_model(name)
    default = default_threshold(folder.settings)
    figures = {
        "sha256": folder.checksums,
        "parameters": sum(parameter.numel() for parameter in plain.model.model.parameters()),
        **{dev: score_by_kind(find, default, dev) for dev in devs},
    }
    if name != zoo.full_name(zoo.DEFAULT):
        return figures
    routes = {"layoutparser": through_layoutparser(plain)}
    routes |= {distort.__name__: behind(distort, find) for distort in DISTORTIONS}
    truth, _ = dev_set(devs[0])
    return figures | {route: score_detector(find, truth) for route, find in routes.items()}


def score_yolo(file: Path) -> dict[str, Any]:
    find = Yolo(file, _THREADS, AP_THRESHOLD).find
    return {dev: score_by_kind(find, Yolo.DEFAULT_THRESHOLD, dev) for dev in DEV_SETS["doclaynet"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="zoo names, with their versions")
    parser.add_argument("--yolo", type=Path, help="also score YOLOv8n on DocLayNet, as ONNX")
    args = parser.parse_args()
    graphkd_d2.register()
    for name in args.names:
        write_result(ROOT / f"results/{name}.json", score_model(name))
    if args.yolo:
        write_result(ROOT / "results/yolov8n.json", score_yolo(args.yolo))
