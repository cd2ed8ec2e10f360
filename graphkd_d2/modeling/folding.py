"""A convolution, its BatchNorm and its ReLU as one oneDNN call, at inference on an x86 CPU.

The layers and their weights stay as they are, so LayoutParser's predictor gains as well, although
it loads the weights after it has built the model. The operators are those that ``torch.compile``
emits, which would need a compiler and a new graph for each size of page. A write through
``.data`` leaves no trace, so it must be followed by ``eval()``, which drops the folded weights.
"""

from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from timm.layers import BatchNormAct2d
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

_HAS_KERNELS = torch.backends.mkldnn.is_available() and "AVX" in (
    torch.backends.cpu.get_cpu_capability()
)


class _Pair(NamedTuple):
    """The layers are looked up at each call, since a user may replace either."""

    siblings: dict[str, Any]
    conv: str
    norm: str

    def is_folded(self) -> bool:
        conv, norm = self.siblings[self.conv], self.siblings[self.norm]
        is_ours = isinstance(conv, FoldingConv2d) and type(norm) in _FOLDED_KINDS.values()
        return is_ours and _can_fold(norm)


class _Packed(NamedTuple):
    source: object  # differs once a tensor that it was made from has changed
    weight: Tensor
    bias: Tensor


# Not on the layers, which could then be neither copied nor pickled.
_PACKED = WeakKeyDictionary[nn.Module, _Packed]()


def fold_norms(network: nn.Module) -> None:
    """Pair each convolution with the norm listed after it, which alone must read it."""
    for parent in network.modules():
        for (first, conv), (second, norm) in pairwise(parent.named_children()):
            if type(norm) in _FOLDED_KINDS and _is_plain(conv):
                if not isinstance(conv, FoldingConv2d):
                    conv.__class__ = FoldingConv2d
                norm.__class__ = _FOLDED_KINDS[type(norm)]
                vars(conv)["_pair"] = vars(norm)["_pair"] = _Pair(parent._modules, first, second)


def fold_timm_norms(network: nn.Module) -> None:
    """:func:`fold_norms` for the timm families in which that pairing holds."""
    if isinstance(network, EfficientNetFeatures | MobileNetV3Features):
        fold_norms(network)


class FoldingConv2d(nn.Conv2d):
    """``nn.Conv2d`` that also does the work of its norm, if it was paired with one."""

    _pair: _Pair | None = None

    def forward(self, input: Tensor) -> Tensor:
        if not (self._pair and self._pair.is_folded()):
            return super().forward(input)
        norm = self._pair.siblings[self._pair.norm]
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        geometry = self.padding, self.stride, self.dilation, self.groups
        _, weight, bias = self._packed(norm, dtype, geometry, input.shape)
        return torch.ops.mkldnn._convolution_pointwise(
            input.to(dtype), weight, bias, *geometry, "relu" if _has_relu(norm) else "none", [], ""
        )

    def train(self, mode: bool = True) -> "FoldingConv2d":
        _PACKED.pop(self, None)  # training changes a norm's statistics without a new version
        return super().train(mode)

    def _packed(
        self, norm: Any, dtype: torch.dtype, geometry: tuple[Any, ...], shape: torch.Size
    ) -> _Packed:
        """Packed for the first input. Any size is right, but a very different one is slower."""
        tensors = (self.weight, *norm._parameters.values(), *norm._buffers.values())
        source = dtype, torch.get_num_threads(), [(x.data_ptr(), x._version) for x in tensors]
        packed = _PACKED.get(self)
        if packed is None or packed.source != source:
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight = (self.weight * scale.view(-1, 1, 1, 1)).to(dtype)
            weight = torch.ops.mkldnn._reorder_convolution_weight(
                weight.contiguous(memory_format=torch.channels_last),
                *geometry,
                shape,
            )
            bias = (norm.bias - norm.running_mean * scale).to(dtype)
            packed = _PACKED[self] = _Packed(source, weight, bias)
        return packed


class _FoldedNorm(nn.BatchNorm2d):
    _pair: _Pair

    def forward(self, input: Tensor) -> Tensor:
        return input if self._pair.is_folded() else super().forward(input)


class _FoldedNormAct(BatchNormAct2d):
    _pair: _Pair

    def forward(self, x: Tensor) -> Tensor:
        if not self._pair.is_folded():
            return super().forward(x)
        return x if _has_relu(self) else self.act(x)


_FOLDED_KINDS: dict[type, type] = {nn.BatchNorm2d: _FoldedNorm, BatchNormAct2d: _FoldedNormAct}


def _is_plain(conv: nn.Module) -> bool:
    return (
        (type(conv) is nn.Conv2d or isinstance(conv, FoldingConv2d))
        and conv.bias is None
        and conv.padding_mode == "zeros"
        and not isinstance(conv.padding, str)
    )


def _has_relu(norm: nn.Module) -> bool:
    return type(norm._modules.get("act")) is nn.ReLU


def _can_fold(norm: nn.BatchNorm2d) -> bool:
    if norm.training or torch.is_grad_enabled() or not _HAS_KERNELS:
        return False
    if torch.jit.is_tracing() or torch.compiler.is_compiling():
        return False
    if torch.is_autocast_enabled("cpu") and not (
        torch.get_autocast_dtype("cpu") is torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    ):
        return False
    weight = norm.weight  # one that was made in inference mode counts no versions
    return weight.is_cpu and weight.dtype is torch.float32 and not weight.is_inference()
