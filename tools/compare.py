#!/usr/bin/env python
"""Train the tiny student in the ways that a study of studies.py lists.

Runs are kept under output/compare, so the command can be stopped and run again. To use several
cores, start one process for each with --arms. Each arm is recorded as it ends, and the result file
keeps the others: after a change to the training, delete the runs and train them all again.
"""

import argparse
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from detectron2.modeling import build_model
from detectron2.utils.env import seed_all_rng
from reporting import ROOT, record_arms
from runs import finish, last_figures, minutes
from studies import RUNS, SHORT, STUDIES

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.data.loaders import build_train_loader
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.fit.training import curve


def train(study: str, name: str) -> None:
    """Finish an arm, and record it."""
    arm = STUDIES[study][name]
    changes = dict(arm.changes)
    if arm.as_long_as:
        train(study, arm.as_long_as)
        changes["GRAPHKD.SOLVER.MINUTES"] = minutes(RUNS / study / arm.as_long_as)
    pairs = list(chain(*changes.items()))
    finish(ROOT / "configs" / arm.config, RUNS / study / name, pairs, stock=arm.stock)
    figures = {name: figures_of(study, name)}
    if name == "label_splitter":
        figures["splitters"] = splitter_agreement()
    record_arms(ROOT / f"results/compare_{study}.json", [*STUDIES[study], "splitters"], figures)


def figures_of(study: str, name: str) -> dict[str, Any]:
    folder = RUNS / study / name
    last = last_figures(folder)
    return {
        **{key: x for key, x in last.items() if key.startswith(("bbox/", "segm/", "graph/"))},
        "minutes": minutes(folder),
        "AP_by_step": curve(folder, "bbox/AP"),
    }


def splitter_agreement(batches: int = 25) -> dict[str, Any]:
    """How the two splitters divide the true blocks of training pages."""
    cfg = read_config(ROOT / "configs" / SHORT)
    cfg.GRAPHKD.GRAPH.SPLITTER = "label"
    prepare_run(cfg)
    seed_all_rng(cfg.SEED)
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
    parser.add_argument("--arms", nargs="+", help="train only these")
    args = parser.parse_args()
    arms = STUDIES[args.study]
    if unknown := set(args.arms or ()) - set(arms):
        parser.error(f"{args.study} has the arms {', '.join(arms)}, not {', '.join(unknown)}")
    graphkd_d2.register()
    for name in args.arms or arms:
        train(args.study, name)
