#!/usr/bin/env python
"""Train a zoo model, export it over the shipped one, and score it.

Runs are kept under output/zoo, so the command can be stopped and run again. The students learn from
the shipped teacher.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from reporting import ROOT
from runs import finish, minutes
from score_zoo import write_scores

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.export.folder import export_run

# The configs under configs/zoo that make each model, in turn, with their numbers of processes.
RECIPES = {
    "doclaynet_teacher_v1": {"first_cycle": 1, "second_cycle": 1, "teacher": 2},
    "doclaynet_small_v1": {"small": 1},
    "doclaynet_tiny_v1": {"tiny": 1},
}


def make(name: str) -> dict[str, Any]:
    """Put the model in the zoo, and return what its training took."""
    configs, pages, core_minutes = [], 0, 0.0
    for stem, wanted in RECIPES[name].items():
        configs.append(f"configs/zoo/{stem}.yaml")
        cfg = read_config(ROOT / configs[-1])
        processes = min(wanted, torch.cuda.device_count() or wanted)
        finish(ROOT / configs[-1], run := ROOT / cfg.OUTPUT_DIR, processes=processes)
        pages += cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMS_PER_BATCH
        core_minutes += processes * minutes(run)
    with tempfile.TemporaryDirectory() as scratch:
        model, onnx = Path(scratch, name), None if "teacher" in name else "int8"
        print(*export_run(run, model, onnx=onnx), sep="\n")
        shutil.rmtree(graphkd_d2.zoo.ROOT / name, ignore_errors=True)
        shutil.move(model, graphkd_d2.zoo.ROOT)
    return {"configs": configs, "pages": pages, "core_minutes": core_minutes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    args = parser.parse_args()
    graphkd_d2.register()
    write_scores(args.name, make(args.name))
