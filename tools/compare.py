#!/usr/bin/env python
"""Train the tiny student in several ways that share data, schedule and starting weights.

Runs are kept under output/compare, so the command can be stopped and run again. To use several
cores, start one process for each with --arms, and then the command without it.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import detectron2
import torch
from detectron2.modeling import build_model
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.data.builtin import datasets_root
from graphkd_d2.data.loaders import build_train_loader
from graphkd_d2.engine.setup import complete_config
from graphkd_d2.fit.results import curve

SHORT = ROOT / "configs/quick_schedules/doclaynet_short.yaml"
STOCK_SCRIPT = Path(detectron2.__file__).parent.parent / "tools/train_net.py"
_REAL = "GRAPHKD.SYNTHETIC.RATIO 0.0"
_PLAIN = "GRAPHKD.INPUT.SCALE_JITTER 1.0 GRAPHKD.INPUT.STRETCH_JITTER 1.0"
_COMMENTARIES = " ".join(
    f"DATASETS.{key} {shlex.quote(str([str(datasets_root() / 'commentaries' / file)]))}"
    for key, file in (("TRAIN", "train.json"), ("TEST", "dev.json"))
)
_OWN_CONFIGS = {
    "read_twice": ROOT / "configs/zoo/second_cycle.yaml",
    "teacher": ROOT / "configs/fit/teacher.yaml",
}
_MASK_TEACHER = ROOT / "output/compare/masks/teacher"
_TEACHER_FILES = {"CONFIG": "config.yaml", "WEIGHTS": "model_best.pth"}
_MASK_STUDENT = f"{_COMMENTARIES} MODEL.MASK_ON True SOLVER.MAX_ITER 400"


def _again(arm: str) -> str:
    """The same schedule once more, from where an arm ended, and on other pages."""
    weights = ROOT / "output/compare/synthetic" / arm / "model_final.pth"
    return f"MODEL.WEIGHTS {shlex.quote(str(weights))} SEED 2"


# For each study: its config, and each arm's changes to it.
STUDIES = {
    "distillation": (
        SHORT,
        {
            "label": "GRAPHKD.GRAPH.SPLITTER label",
            "covariance": "GRAPHKD.GRAPH.SPLITTER covariance",
            "alone": "GRAPHKD.TEACHER.MODEL ''",
            "stock_script": "GRAPHKD.GRAPH.SPLITTER label",
        },
    ),
    "synthetic": (
        ROOT / "configs/zoo/first_cycle.yaml",
        {
            "real": f"{_REAL} {_PLAIN} GRAPHKD.INPUT.TONE_PROBABILITY 0.0",
            "augmented": _REAL,
            "columns": "GRAPHKD.SYNTHETIC.MODEL columns GRAPHKD.SYNTHETIC.WITH_CLASSES []",
            "read": "",
            "read_throughout": "GRAPHKD.SYNTHETIC.UNTIL 1.0",
            "augmented_twice": f"{_REAL} {_again('augmented')}",
            "read_twice": _again("read"),
        },
    ),
    "masks": (
        ROOT / "configs/fit/student.yaml",
        {
            "teacher": f"{_COMMENTARIES} SOLVER.MAX_ITER 600",
            "alone": _MASK_STUDENT,
            "distilled": _MASK_STUDENT
            + "".join(
                f" GRAPHKD.TEACHER.{key} {shlex.quote(str(_MASK_TEACHER / file))}"
                for key, file in _TEACHER_FILES.items()
            ),
        },
    ),
}


def train(study: str, arm: str) -> dict[str, Any]:
    """Finish an arm's run, and return the last logged value of each figure that is reported."""
    config, arms = STUDIES[study]
    config = _OWN_CONFIGS.get(arm, config)
    folder, stock = ROOT / "output/compare" / study / arm, arm == "stock_script"
    done = folder / "finished"
    if not done.exists():
        script = STOCK_SCRIPT if stock else ROOT / "tools/train_net.py"
        flags = ["--config-file", str(config), "--resume", "OUTPUT_DIR", str(folder)]
        hook = {"DETECTRON2_ENV_MODULE": "graphkd_d2"} if stock else {}
        command = [sys.executable, str(script), *flags, *shlex.split(arms[arm])]
        subprocess.run(command, env=os.environ | hook, check=True)
        done.touch()
    lines = (folder / "metrics.json").read_text().splitlines()
    last = {key: value for line in lines for key, value in json.loads(line).items()}
    figures = {k: v for k, v in last.items() if k.startswith(("bbox/", "segm/", "graph/"))}
    return {**figures, "AP_by_step": curve(folder, "bbox/AP")}


def splitter_agreement(batches: int = 25) -> dict[str, Any]:
    """How the two splitters divide the true blocks of training pages."""
    cfg = read_config(SHORT)
    cfg.GRAPHKD.GRAPH.SPLITTER = "label"
    complete_config(cfg)
    torch.manual_seed(0)
    model = build_model(cfg)
    teacher, by_label = model.distiller.loaded_teacher(model.device), model.distiller.criterion
    by_covariance = replace(by_label, text_labels=None)
    splits = []
    for _, batch in zip(range(batches), build_train_loader(cfg), strict=False):
        truths = [page["instances"].to(model.device) for page in batch]
        pooled = teacher.teach(batch, cfg.INPUT.FORMAT, [page.gt_boxes for page in truths]).pooled
        cells, labels = pooled.flatten(2).mT, torch.cat([page.gt_classes for page in truths])
        splits.append(torch.stack([c.split(cells, labels, -1) for c in (by_label, by_covariance)]))
    label, covariance = torch.cat(splits, dim=1)
    return {
        "blocks": len(label),
        "text_by_label": label.float().mean().item(),
        "text_by_covariance": covariance.float().mean().item(),
        "agreement": (label == covariance).float().mean().item(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--arms", nargs="+", help="train only these, and write no result")
    args = parser.parse_args()
    graphkd_d2.register()
    figures = {arm: train(args.study, arm) for arm in args.arms or STUDIES[args.study][1]}
    if not args.arms:
        if args.study == "distillation":
            figures["splitters"] = splitter_agreement()
        write_result(ROOT / f"results/compare_{args.study}.json", figures)
