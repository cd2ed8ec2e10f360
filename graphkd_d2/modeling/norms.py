"""BatchNorm that overwrites its input at inference on the CPU.

A fresh map for each norm must be handed over and cleared by the system, which is slow beside a
small network's layers. Folded norms would need a second set of weights to be kept in step.
"""

from itertools import pairwise

import torch
from timm.layers import BatchNormAct2d
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn


class InPlaceNorm(nn.BatchNorm2d):
    """``nn.BatchNorm2d`` for an input that nothing else reads."""

    def forward(self, input: Tensor) -> Tensor:
        return _overwritten(input, self) if _may_overwrite(input, self) else super().forward(input)


class _InPlaceNormAct(BatchNormAct2d):
    def forward(self, x: Tensor) -> Tensor:
        return self.act(_overwritten(x, self)) if _may_overwrite(x, self) else super().forward(x)


def speed_up_norms(network: nn.Module) -> None:
    """Swap the norms of the timm families in which a norm alone reads the convolution before it."""
    if not isinstance(network, EfficientNetFeatures | MobileNetV3Features):
        return
    swaps = {nn.BatchNorm2d: InPlaceNorm, BatchNormAct2d: _InPlaceNormAct}
    for parent in network.modules():
        for before, layer in pairwise(parent.children()):
            if isinstance(before, nn.Conv2d):
                layer.__class__ = swaps.get(type(layer), type(layer))


def _may_overwrite(x: Tensor, norm: nn.BatchNorm2d) -> bool:
    return x.is_cpu and not (norm.training or torch.is_grad_enabled() or torch.jit.is_tracing())


def _overwritten(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    tensors = norm.weight, norm.bias, norm.running_mean, norm.running_var
    unused = norm.weight.new_empty(0), norm.weight.new_empty(0)
    return torch.native_batch_norm(x, *tensors, False, 0.0, norm.eps, out=(x, *unused))[0]
