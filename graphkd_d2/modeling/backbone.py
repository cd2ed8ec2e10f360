"""Any timm network under a light feature pyramid."""

import copy
import re
from itertools import pairwise
from typing import Any

import timm
import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, Backbone
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from graphkd_d2.modeling.context import PageContext
from graphkd_d2.modeling.depthwise import speed_up_depthwise
from read_d2.pages.errors import InputError

STRIDES = {"p2": 4, "p3": 8, "p4": 16, "p5": 32}


class ConvNorm(nn.Sequential):
    """A convolution that keeps the resolution, BatchNorm, and any further layers."""

    def __init__(self, in_channels: int, out_channels: int, size: int, *after: nn.Module) -> None:
        conv = nn.Conv2d(in_channels, out_channels, size, padding=size // 2, bias=False)
        super().__init__(conv, nn.BatchNorm2d(out_channels), *after)


@BACKBONE_REGISTRY.register()
class TimmPyramid(Backbone):
    """Levels p2 to p5, top down, from four maps of a timm network.

    The four maps of a plain ViT share one stride. A pixel shuffle spreads each patch over the
    finer levels, as a line of text is thinner than a patch. p2 has no 3x3 convolution, which would
    cost three times as much as the others together.

    Inference runs a copy whose BatchNorms are folded into the convolutions. Loading weights or
    calling ``eval()`` renews that copy, so call ``eval()`` after changing a weight in place.
    """

    @configurable
    def __init__(
        self,
        *,
        body: nn.Module,
        body_channels: list[int],
        body_strides: list[int],
        channels: int,
        context_layers: int = 0,
    ) -> None:
        """
        Args:
            body: Returns four (N, C, H, W) maps, fine to coarse, of those channels and strides.
            channels: The width of every level.
            context_layers: The number of attention layers over the coarsest map.
        """
        super().__init__()
        self.body = body
        self.channels, self.resizes = channels, body_strides != list(STRIDES.values())
        self.lateral = nn.ModuleList(
            _lateral(width, channels, round(body_stride / stride))
            for width, body_stride, stride in zip(
                body_channels, body_strides, STRIDES.values(), strict=True
            )
        )
        self.fuse = nn.ModuleList([nn.Identity()])
        self.fuse.extend(ConvNorm(channels, channels, 3, nn.ReLU(True)) for _ in range(3))
        self.context = (
            PageContext(body_channels[-1], channels, context_layers) if context_layers else None
        )
        self.to(memory_format=torch.channels_last)
        self._folded: dict[torch.device, TimmPyramid] = {}  # in a dict, so not a submodule
        self.register_load_state_dict_post_hook(_drop_folded)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, object]:
        body = _feature_network(cfg.GRAPHKD.BACKBONE.TIMM_NAME, wants_imagenet(cfg))
        return {
            "body": body,
            "body_channels": body.feature_info.channels(),
            "body_strides": body.feature_info.reduction(),
            "channels": cfg.MODEL.FPN.OUT_CHANNELS,
            "context_layers": cfg.GRAPHKD.BACKBONE.CONTEXT_LAYERS,
        }

    @property
    def size_divisibility(self) -> int:
        return max(STRIDES.values())

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {name: ShapeSpec(channels=self.channels, stride=s) for name, s in STRIDES.items()}

    def train(self, mode: bool = True) -> "TimmPyramid":
        _drop_folded(self)
        return super().train(mode)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """(N, 3, H, W) images to an (N, channels, H / stride, W / stride) map for each level."""
        if self.training or torch.is_grad_enabled() or torch.jit.is_tracing():
            return self._levels(images)
        if images.device not in self._folded:
            self._folded[images.device] = _with_folded_norms(self)
        return self._folded[images.device]._levels(images)

    def _levels(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.body(images.contiguous(memory_format=torch.channels_last))
        levels, above = {}, None
        for index, (name, stride) in reversed(list(enumerate(STRIDES.items()))):
            x = self.lateral[index](maps[index])
            if above is None and self.context is not None:
                x = x + self.context(maps[index])
            if self.resizes:
                size = (images.shape[2] // stride, images.shape[3] // stride)
                x = F.interpolate(x, size, mode="bilinear")
            if above is not None:
                x = _add_upsampled(x, above)
            above = levels[name] = self.fuse[index](x)
        return levels


def _drop_folded(pyramid: TimmPyramid, *_: object) -> None:
    pyramid._folded.clear()


def _with_folded_norms(pyramid: TimmPyramid) -> TimmPyramid:
    pyramid = copy.deepcopy(pyramid)
    # In these networks, a convolution's output is read only by the norm that is listed after it.
    kinds = ConvNorm, EfficientNetFeatures, MobileNetV3Features
    parts = [part for part in pyramid.modules() if isinstance(part, kinds)]
    for parent in [module for part in parts for module in part.modules()]:
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(conv_name, fused := fuse_conv_bn_eval(conv, norm))
                if conv.kernel_size == (1, 1):
                    # This changes no value, but on one thread torch then picks a faster kernel.
                    fused.dilation = (2, 2)
                parent.add_module(norm_name, getattr(norm, "act", nn.Identity()))  # timm's have one
    return pyramid


def _lateral(in_channels: int, out_channels: int, upscale: int) -> ConvNorm:
    """A 1x1 convolution, with a pixel shuffle if the input is coarser than the pyramid level."""
    shuffle = [nn.PixelShuffle(upscale)] if upscale > 1 else []
    return ConvNorm(in_channels, out_channels * max(upscale, 1) ** 2, 1, *shuffle)


def _add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add a map of half the resolution, with nearest-neighbour upsampling."""
    if not torch.jit.is_tracing():
        return fine + F.interpolate(coarse, scale_factor=2.0, mode="nearest")
    # ONNX Runtime resizes channels-last maps a value at a time, but concatenates quickly.
    count, channels, height, _ = fine.shape
    rows = torch.cat([coarse.permute(0, 2, 3, 1)] * 2, dim=3).view(count, coarse.shape[2], -1)
    return fine + torch.cat([rows] * 2, dim=2).view(count, height, -1, int(channels)).permute(
        0, 3, 1, 2
    )


def body_of(backbone: nn.Module) -> nn.Module:
    """The network under our pyramid or under Detectron2's."""
    return getattr(backbone, "body", getattr(backbone, "bottom_up", backbone))


def wants_imagenet(cfg: CfgNode) -> bool:
    """Whether the backbone starts from timm's weights. With MODEL.WEIGHTS, nothing is fetched."""
    return bool(cfg.GRAPHKD.BACKBONE.PRETRAINED and not cfg.MODEL.WEIGHTS)


def load_timm_resnet(resnet: nn.Module, name: str) -> None:
    """Fill Detectron2's own ResNet with the ImageNet weights of timm's ResNet ``name``."""
    renames = [
        (r"^conv1", "stem.conv1"),
        (r"^bn1", "stem.conv1.norm"),
        (r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}"),
        (r"bn(\d)", r"conv\1.norm"),
        (r"downsample\.0", "shortcut"),
        (r"downsample\.1", "shortcut.norm"),
    ]
    weights = {}
    for key, tensor in _create(name, pretrained=True, features_only=True).state_dict().items():
        for old, new in renames:
            key = re.sub(old, new, key)  # type: ignore[call-overload]
        weights[key] = tensor
    expected = resnet.state_dict()
    if any(key not in weights or weights[key].shape != t.shape for key, t in expected.items()):
        raise InputError(f"timm's {name} is not the network that MODEL.RESNETS describes")
    resnet.load_state_dict({key: weights[key] for key in expected})


def _feature_network(name: str, pretrained: bool) -> Any:
    with torch.device("meta"):
        probe = _create(name, pretrained=False, features_only=True)
    if getattr(probe, "output_fmt", "NCHW") != "NCHW":
        raise InputError(f"timm's {name} is not supported: use a convolutional network or a ViT")
    strides = [stage["reduction"] for stage in probe.feature_info.info]
    options: dict[str, object] = {}
    if len(set(strides)) == 1:
        indices = [max(len(strides) * quarter // 4 - 1, 0) for quarter in (1, 2, 3, 4)]
        options = {"dynamic_img_size": True, "dynamic_img_pad": True}
    else:
        last = {stride: index for index, stride in enumerate(strides)}
        indices = [last[stride] for stride in STRIDES.values() if stride in last]
    if len(set(indices)) < len(STRIDES):
        raise InputError(f"timm's {name} lacks four maps at strides 4 to 32, or four ViT blocks")
    body = _create(name, pretrained, features_only=True, out_indices=indices, **options)
    speed_up_depthwise(body)
    return body


def _create(name: str, pretrained: bool, **options: Any) -> Any:
    # Only registry names: "hf-hub:" and "local-dir:" would let a foreign config pick the files.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"GRAPHKD.BACKBONE.TIMM_NAME: timm has no model named {name!r}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError as error:
        raise InputError(
            f"cannot fetch the ImageNet weights of timm's {name} ({error}). Set MODEL.WEIGHTS, or "
            "GRAPHKD.BACKBONE.PRETRAINED False to start from random ones."
        ) from error
