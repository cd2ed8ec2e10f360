"""The optimiser: AdamW, with Muon (Jordan et al. 2024) for the hidden layers if asked.

Muon is written out because torch's refuses convolutions, and timm's always computes in bfloat16,
which is many times slower on a CPU that has to emulate it.
"""

from collections import defaultdict
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from graphkd_d2.distill.rcnn import has_native_bf16
from read_d2.pages.errors import InputError

_MOMENTUM = 0.95
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_ADAMW_RMS = 0.2  # of a typical AdamW update, so that both share a learning rate (Liu et al. 2025)
_THINNEST = 28  # rows or columns; thinner layers read or give coordinates
_OUTPUTS = ("cls_score", "bbox_pred", "classes", "predictor")


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """An optimiser that leaves biases and norms undecayed, and clips the whole gradient's norm."""
    if cfg.SOLVER.CLIP_GRADIENTS.ENABLED:
        raise InputError("SOLVER.CLIP_GRADIENTS is not used: set GRAPHKD.SOLVER.MAX_GRAD_NORM")
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    hidden = _hidden_weights(model) if cfg.GRAPHKD.SOLVER.MUON else set()
    decay = cfg.SOLVER.WEIGHT_DECAY
    matrices = [p for p in parameters if p.ndim > 1 and p not in hidden]
    vectors = [p for p in parameters if p.ndim <= 1]
    groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
    if hidden:
        weights = [p for p in parameters if p in hidden]
        groups.append({"params": weights, "weight_decay": decay, "muon": True})
    kind = MuonAdamW if hidden else torch.optim.AdamW
    optimizer = kind(groups, lr=cfg.SOLVER.BASE_LR, betas=(0.9, 0.99), foreach=True)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM, foreach=True)

    if cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM:
        optimizer.register_step_pre_hook(clip)
    return optimizer


def _hidden_weights(model: nn.Module) -> set[Tensor]:
    """The matrices that mix many features into many."""
    layers = (
        layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and not name.endswith(_OUTPUTS)
    )
    # The second size is 1 in a depthwise convolution, and 3 in the first layer.
    weights = (layer.weight for layer in layers if layer.weight.shape[1] > 3)
    return {weight for weight in weights if min(weight.flatten(1).shape) >= _THINNEST}


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except that groups marked ``"muon"`` move along their orthogonalised momentum."""

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # Matrices of one shape move together, which saves a GPU most of its kernel launches.
            by_shape = defaultdict(list)
            for weight in group["params"] if group.get("muon") else ():
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._move(weights, group["lr"], group["weight_decay"])
        super().step(closure)

    @torch.no_grad()
    def _move(self, weights: list[Any], rate: float, decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW expects a step in every state that it loads
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        ahead = torch.stack(gradients).lerp_(torch.stack(momenta), _MOMENTUM)
        updates = orthogonalised(ahead.flatten(2))
        scale = _ADAMW_RMS * max(updates.shape[1:]) ** 0.5
        for weight, update in zip(weights, updates.reshape(ahead.shape), strict=True):
            weight.mul_(1 - rate * decay).add_(update, alpha=-rate * scale)
            weight.grad = None  # so that AdamW passes over it


def orthogonalised(matrices: Tensor) -> Tensor:
    """(B, n, m) matrices with their singular values brought near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.bfloat16() if has_native_bf16(x.device) else x
    a, b, c = _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
