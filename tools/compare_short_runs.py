#!/usr/bin/env python
"""Train the tiny student in several ways that share data, schedule and starting weights.

Finished runs are kept under output/compare, so the command can be stopped and run again.
"""

import argparse
import json
import os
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
from graphkd_d2.config import read_config
from graphkd_d2.data.build import build_train_loader
from graphkd_d2.engine.setup import complete_config

CONFIG = ROOT / "configs/quick_schedules/doclaynet_short.yaml"
STOCK_SCRIPT = Path(detectron2.__file__).parent.parent / "tools/train_net.py"
ARMS = {
    "label": ["GRAPHKD.GRAPH.SPLITTER", "label"],
    "covariance": ["GRAPHKD.GRAPH.SPLITTER", "covariance"],
    "alone": ["GRAPHKD.TEACHER.MODEL", ""],
    "stock_script": ["GRAPHKD.GRAPH.SPLITTER", "label"],
}


def train(arm: str) -> dict[str, float]:
    """The arm's last logged value of each figure that the comparison reports."""
    folder, stock = ROOT / "output/compare" / arm, arm == "stock_script"
    log = folder / "metrics.json"
    if not (log.exists() and "bbox/AP" in log.read_text()):
        script = STOCK_SCRIPT if stock else ROOT / "tools/train_net.py"
        flags = ["--config-file", str(CONFIG), "--resume", "OUTPUT_DIR", str(folder), *ARMS[arm]]
        hook = {"DETECTRON2_ENV_MODULE": "graphkd_d2"} if stock else {}
        subprocess.run([sys.executable, script, *flags], env=os.environ | hook, check=True)
    last = {k: v for line in log.read_text().splitlines() for k, v in json.loads(line).items()}
    return {k: v for k, v in last.items() if k in ("bbox/AP", "bbox/AP50") or "graph/" in k}


def splitter_agreement(batches: int = 25) -> dict[str, Any]:
    """How the two splitters divide the true blocks of training pages."""
    cfg = read_config(CONFIG)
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
    argparse.ArgumentParser(description=__doc__).parse_args()
    graphkd_d2.register()
    figures = {arm: train(arm) for arm in ARMS}
    write_result(ROOT / "results/short_runs.json", {**figures, "splitters": splitter_agreement()})
