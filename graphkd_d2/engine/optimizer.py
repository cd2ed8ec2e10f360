"""The optimiser of every run."""

from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.solver.build import maybe_add_gradient_clipping
from torch import nn

from graphkd_d2.engine.muon import MuonAdamW

_THINNEST = 28  # rows or columns; thinner layers read or give coordinates
_OUTPUTS = ("cls_score", "bbox_pred", "classes", "predictor")


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """It leaves biases and norms undecayed, and limits the whole gradient's norm."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    hidden = _hidden_weights(model) if cfg.GRAPHKD.SOLVER.MUON else set()
    decay = cfg.SOLVER.WEIGHT_DECAY
    groups = [
        {
            "params": [p for p in parameters if p.ndim > 1 and p not in hidden],
            "weight_decay": decay,
        },
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if hidden:
        weights = [p for p in parameters if p in hidden]
        groups.append({"params": weights, "weight_decay": decay, "muon": True})
    kind = maybe_add_gradient_clipping(cfg, MuonAdamW if hidden else torch.optim.AdamW)
    optimizer = kind(groups, lr=cfg.SOLVER.BASE_LR, betas=(0.9, 0.99), foreach=True)

    def clip(*_: Any) -> None:
        nn.utils.clip_grad_norm_(parameters, cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM, foreach=True)

    if cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM:
        optimizer.register_step_pre_hook(clip)
    return optimizer


def _hidden_weights(model: nn.Module) -> set[torch.Tensor]:
    """The matrices that mix many features into many."""
    layers = (
        layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and not name.endswith(_OUTPUTS)
    )
    # The second size is 1 in a depthwise convolution, and 3 in the first layer.
    weights = (layer.weight for layer in layers if layer.weight.shape[1] > 3)
    return {weight for weight in weights if min(weight.flatten(1).shape) >= _THINNEST}
