"""Muon (Jordan et al. 2024) for the hidden layers, with AdamW for the rest, as one optimiser.

``torch.optim.Muon`` refuses convolutions, and Detectron2's trainer takes a single optimiser.
"""

import torch
from torch import Tensor

from graphkd_d2.distill.rcnn import has_native_bf16

_MOMENTUM = 0.95
_QUINTIC, _ROUNDS = (3.4445, -4.775, 2.0315), 5
_ADAMW_RMS = 0.2  # of a typical AdamW update, so that both share a learning rate (Liu et al. 2025)


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except that groups marked ``"muon"`` move along their orthogonalised momentum."""

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"] if group.get("muon") else ():
                    if weight.grad is not None:
                        self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                        weight.grad = None  # so that AdamW passes over it
        super().step(closure)

    def _move(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW expects a step in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        update = orthogonalised(gradient.lerp(momentum, _MOMENTUM).flatten(1))
        scale = _ADAMW_RMS * max(update.shape) ** 0.5
        weight.mul_(1 - rate * decay).add_(update.reshape(weight.shape), alpha=-rate * scale)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-12)
    x = x.bfloat16() if has_native_bf16(x.device) else x
    a, b, c = _QUINTIC
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
