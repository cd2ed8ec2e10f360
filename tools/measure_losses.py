#!/usr/bin/env python
"""Measure how hard each distillation loss pulls on a student, and how the splitters divide blocks.

Nothing is trained. Gradients are those of the backbone's weights, as shares of the length of the
detection losses' gradient. Figures are medians over the batches.
"""

import argparse
from collections import defaultdict
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from reporting import ROOT, write_result
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

import graphkd_d2
from graphkd_d2.config import LOSSES
from graphkd_d2.config_files import override, read_config
from graphkd_d2.distill.graph import cell_correlation
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.modeling.pooler import pool_evenly


def loss_sizes(model: nn.Module, batch: list[dict]) -> dict[str, float]:
    """Each weighted loss, its gradient's share, and the graph's node counts."""
    with EventStorage() as storage:
        losses = model(batch)
    taught = {name: losses.pop(name) for name in LOSSES.values() if name in losses}
    losses = {"detection": sum(losses.values()), **taught}
    figures = {name: x for name, (x, _) in storage.latest().items() if name.startswith("graph/")}
    weights, lengths = list(model.get_submodule("backbone").parameters()), {}
    for name, loss in losses.items():
        parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        lengths[name] = nn.utils.get_total_norm(parts).item()
        figures |= {name: loss.item(), f"{name}/gradient": lengths[name] / lengths["detection"]}
    return figures


def correlations(model: Any, batch: list[dict]) -> tuple[Tensor, Tensor]:
    """For each true block: the correlation between the teacher's cells, and whether it is text."""
    targets = [page["instances"].to(model.device) for page in batch]
    teacher, criterion = model.distiller.teacher, model.distiller.criterion
    outputs = teacher.teach(batch, model.input_format, [x.gt_boxes for x in targets], None)
    name = min(teacher.levels, key=lambda level: teacher.levels[level].stride)
    boxes = [page.proposal_boxes for page in outputs.proposals]
    cells = pool_evenly(outputs.features[name], teacher.levels[name].stride, boxes, 7).flatten(1, 2)
    labels = torch.cat([page.gt_classes for page in targets])
    return cell_correlation(cells).cpu(), criterion.split([cells], labels, -1).cpu()


def measure(cfg: CfgNode, count: int) -> dict[str, Any]:
    seed_all_rng(0)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=False)
    sizes, blocks = defaultdict(list), []
    for batch in islice(trainer.data_loader, count):
        for name, value in loss_sizes(trainer.model, batch).items():
            sizes[name].append(value)
        blocks.append(correlations(trainer.model, batch))
    correlation, is_text = map(torch.cat, zip(*blocks, strict=True))
    by_covariance = correlation > cfg.GRAPHKD.GRAPH.COVARIANCE_THRESHOLD
    return {
        "losses": {name: median(values) for name, values in sizes.items()},
        "splitters": {
            "blocks": len(is_text),
            "text_by_label": is_text.float().mean().item(),
            "text_by_covariance": by_covariance.float().mean().item(),
            "area_under_roc": roc_auc_score(is_text, correlation),
        },
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config-file", default=ROOT / "configs/graphkd/doclaynet_tiny.yaml")
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--out", type=Path, default=ROOT / "results/loss_sizes.json")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()
    graphkd_d2.register()
    cfg = read_config(args.config_file)
    override(cfg, args.opts)
    write_result(args.out, measure(cfg, args.batches))
