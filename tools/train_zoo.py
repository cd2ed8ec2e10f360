#!/usr/bin/env python
"""Train a zoo model, export it over the shipped one, and score it.

Runs are kept under output/zoo, so the command can be stopped and run again. Students that are
distilled learn from the shipped teacher.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import torch
from reporting import ROOT, write_result
from runs import finish
from score_zoo import score_model
from start_teacher import write_start

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.export.folder import export_run

# The configs under configs/zoo that make each model, in turn, with their numbers of processes.
RECIPES = {
    "doclaynet_teacher_v1": {"first_cycle": 1, "second_cycle": 1, "teacher": 2},
    "doclaynet_small_v1": {"small": 1},
    "doclaynet_tiny_v1": {"tiny": 1},
    "doclaynet_tiny_v2": {"v2/tiny": 1},
    "doclaynet_nano_v1": {"v2/nano": 1},
    "doclaynet_teacher_v2": {"v2/teacher": 1},
    "doclaynet_small_v2": {"v2/small": 1},
    "segmonto_teacher_v1": {"segmonto/teacher": 1},
    "segmonto_tiny_v1": {"segmonto/tiny": 1, "segmonto/tiny_longer": 1},
}


def make(name: str) -> None:
    """Train a model's configs in turn, and export the last run into the zoo."""
    if name == "doclaynet_teacher_v2":
        write_start()
    for stem, wanted in RECIPES[name].items():
        config = ROOT / f"configs/zoo/{stem}.yaml"
        processes = min(wanted, torch.cuda.device_count() or wanted)
        finish(config, run := ROOT / read_config(config).OUTPUT_DIR, processes=processes)
    with tempfile.TemporaryDirectory() as scratch:
        model, onnx = Path(scratch, name), None if "teacher" in name else "int8"
        print(*export_run(run, model, onnx=onnx), sep="\n")
        shutil.rmtree(graphkd_d2.zoo.ROOT / name, ignore_errors=True)
        shutil.move(model, graphkd_d2.zoo.ROOT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    args = parser.parse_args()
    graphkd_d2.register()
    make(args.name)
    write_result(ROOT / f"results/{args.name}.json", score_model(args.name))
