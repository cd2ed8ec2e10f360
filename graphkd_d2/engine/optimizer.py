"""AdamW, as every run uses it."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.solver.build import maybe_add_gradient_clipping
from torch import nn


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """AdamW that leaves biases and norms undecayed, and limits the whole gradient's norm."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": cfg.SOLVER.WEIGHT_DECAY},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adamw = maybe_add_gradient_clipping(cfg, torch.optim.AdamW)
    optimizer = adamw(groups, lr=cfg.SOLVER.BASE_LR, betas=(0.9, 0.99), foreach=True)

    def clip(*_: Any) -> None:
        nn.utils.clip_grad_norm_(parameters, cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM, foreach=True)

    if cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM:
        optimizer.register_step_pre_hook(clip)
    return optimizer
