"""Depthwise convolutions with a fast backward pass on the CPU.

oneDNN has no vectorised kernel for the weight gradient of depthwise filters wider than 3, nor for
the bfloat16 input gradient of strided ones. Left alone, those take half of a MobileNet's step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

_FAST_WIDTH = 3


def speed_up_depthwise(network: nn.Module) -> None:
    """Replace a network's slow depthwise layers, in place. Their weights keep their names."""
    for name, layer in list(network.named_modules()):
        if (
            type(layer) is nn.Conv2d
            and layer.groups == layer.in_channels == layer.out_channels > 1
            and (layer.bias, layer.dilation, layer.padding_mode) == (None, (1, 1), "zeros")
            and not isinstance(layer.padding, str)
            and (layer.kernel_size[1] > _FAST_WIDTH or layer.stride != (1, 1))
        ):
            network.set_submodule(name, FastBackwardDepthwiseConv2d(layer))


class FastBackwardDepthwiseConv2d(nn.Conv2d):
    """A depthwise ``nn.Conv2d`` with the same values and gradients, but a faster backward pass."""

    def __init__(self, conv: Any) -> None:
        """Take over the shape and the weight of ``conv``."""
        shape = conv.in_channels, conv.out_channels, conv.kernel_size, conv.stride, conv.padding
        super().__init__(*shape, groups=conv.groups, bias=False, device="meta")
        self.weight = conv.weight

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and torch.is_grad_enabled()):
            return super().forward(input)
        return _Depthwise.apply(input, self.weight.to(input.dtype), self.stride, self.padding)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        with torch.autocast("cpu", enabled=False):
            return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (grad,), (x, weight) = grads, ctx.saved_tensors
        channels, _, height, width = weight.shape
        stride, (pad_y, pad_x) = ctx.stride, ctx.padding
        grad = grad.contiguous(memory_format=torch.channels_last)

        dtype = x.dtype if stride == (1, 1) else torch.promote_types(x.dtype, torch.float32)
        grad_x = torch.ops.aten.convolution_backward(
            grad.to(dtype), torch.empty_like(x, dtype=dtype), weight.to(dtype), None, stride,
            ctx.padding, (1, 1), False, (0, 0), channels, (True, False, False),
        )[0]  # fmt: skip

        # A wide filter's gradient is that of narrow ones side by side, each on a shifted input.
        padded, strips = F.pad(x, (pad_x, pad_x, pad_y, pad_y)), []
        for left in range(0, width, _FAST_WIDTH):
            columns = min(_FAST_WIDTH, width - left)
            shifted = padded[..., left : left + columns + padded.shape[3] - width]
            shifted = shifted.contiguous(memory_format=torch.channels_last)
            shape = (channels, 1, height, columns)
            strips.append(conv2d_weight(shifted, shape, grad, stride, groups=channels))
        return grad_x.to(x.dtype), torch.cat(strips, dim=3), None, None
