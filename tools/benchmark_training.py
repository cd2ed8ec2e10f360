#!/usr/bin/env python
"""Training speed beside stock Faster R-CNN R50-FPN, and the graph's share of a distillation step.

Run it on an idle machine. Loading pages and the optimiser's step are timed with the rest.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer
from detectron2.utils.events import EventStorage
from reporting import ROOT, write_result

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.engine.launch import keep_freed_memory, pick_device
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.modeling.backbone import load_timm_resnet


def seconds_a_step(trainer: DefaultTrainer, steps: int, warm_up: int) -> float:
    for step in range(warm_up + steps):
        if step == warm_up:
            start = time.perf_counter()
        trainer.run_step()
    return (time.perf_counter() - start) / steps


def graph_seconds(trainer: Trainer, steps: int) -> float:
    """Replay the adapters, the graph and its losses, forward and backward, on real steps."""
    model, calls = trainer.model, []
    with model.distiller.register_forward_pre_hook(lambda _, args: calls.append(args)):
        total = 0.0
        for _ in range(steps):
            trainer.run_step()
            student, teacher = calls.pop()
            features = {name: x.detach().requires_grad_() for name, x in student.features.items()}
            student = student._replace(
                features=features, logits=student.logits.detach().requires_grad_()
            )
            start = time.perf_counter()
            with torch.autocast(model.device.type, torch.bfloat16, features["p2"].itemsize == 2):
                losses = model.distiller.forward(student, teacher)
            torch.stack(list(losses.values())).sum().backward()
            total += time.perf_counter() - start
    return total / steps


def config(name: str, dataset: str, scratch: str) -> CfgNode:
    cfg = read_config(ROOT / "configs" / name)
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST, cfg.OUTPUT_DIR = [dataset], [], scratch
    cfg.MODEL.DEVICE = pick_device(cfg.MODEL.DEVICE)
    return cfg


def measure(dataset: str, steps: int, scratch: str) -> dict[str, Any]:
    cfg = config("Stock-R50-FPN.yaml", dataset, scratch)
    stock = DefaultTrainer(cfg)
    load_timm_resnet(stock.model.backbone.bottom_up, "resnet50.a1_in1k")
    speeds = {"stock": cfg.SOLVER.IMS_PER_BATCH / seconds_a_step(stock, max(steps // 10, 1), 1)}
    del stock

    keep_freed_memory()  # as our commands do, and the stock script does not
    for name, folder in (("alone", "baselines"), ("distilled", "graphkd")):
        cfg = config(f"{folder}/doclaynet_tiny.yaml", dataset, scratch)
        trainer = Trainer(cfg)
        seconds = seconds_a_step(trainer, steps, warm_up=10)
        speeds[name] = cfg.SOLVER.IMS_PER_BATCH / seconds
    shares = {"with_pyramid_loss": graph_seconds(trainer, max(steps // 2, 1)) / seconds}
    trainer.model.distiller.criterion.weights["FEATURE"] = 0.0
    shares["graph"] = graph_seconds(trainer, max(steps // 2, 1)) / seconds_a_step(trainer, steps, 0)
    return {
        "pages_a_second": speeds,
        "alone_over_stock": speeds["alone"] / speeds["stock"],
        "share_of_step": shares,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="doclaynet_sample_train")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--out", type=Path, default=ROOT / "results/training_speed.json")
    args = parser.parse_args()
    graphkd_d2.register()
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch, EventStorage():
        write_result(
            args.out, {"dataset": args.dataset, **measure(args.dataset, args.steps, scratch)}
        )
