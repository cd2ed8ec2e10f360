"""Folded norms give what plain ones give."""

import copy
import pickle

import pytest
import timm
import torch
from detectron2.layers import FrozenBatchNorm2d
from torch import nn

from graphkd_d2.modeling import folding
from graphkd_d2.modeling.depthwise import speed_up_depthwise


# The last two also have norms whose input a shortcut reads.
@pytest.mark.parametrize(
    "name",
    [
        "mobilenetv4_conv_small",
        "efficientnet_b0",
        "tf_efficientnet_lite0",
        "mobilenetv4_hybrid_medium",
        "resnetv2_18",
    ],
)
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_a_network_gives_the_same_maps(name, bf16, tolerance):
    torch.manual_seed(0)
    plain = timm.create_model(name, features_only=True).to(memory_format=torch.channels_last)
    pages = torch.randn(2, 3, 64, 96).contiguous(memory_format=torch.channels_last)
    plain(pages * 3 + 1)  # moves the statistics away from the identity
    fast = copy.deepcopy(plain.eval())
    speed_up_depthwise(fast)
    folding.fold_timm_norms(fast)
    with torch.no_grad():
        wanted = plain(pages)
        with torch.autocast("cpu", enabled=bf16):
            fast(torch.randn(1, 3, 160, 128))  # the weights are packed for another size
            for ours, theirs in zip(fast(pages), wanted, strict=True):
                assert (ours - theirs).norm() < tolerance * theirs.norm()


def load_others(layers):
    layers.load_state_dict({name: x + 1 for name, x in layers.state_dict().items()})


def train_on(layers):
    layers.train()(torch.arange(256.0).view(1, 4, 8, 8))
    layers.eval()


@pytest.mark.parametrize(
    "change",
    [
        load_others,
        train_on,
        lambda layers: layers[0].weight.mul_(2),
        lambda layers: layers[1].running_var.add_(3),
        lambda layers: layers.add_module("0", nn.Identity()),
        FrozenBatchNorm2d.convert_frozen_batchnorm,
    ],
)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@torch.no_grad()
def test_a_later_change_is_seen(change, duplicate):
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(4, 4, 3, bias=False), nn.BatchNorm2d(4)).eval()
    train_on(plain)
    fast, x = copy.deepcopy(plain), torch.randn(1, 4, 8, 8)
    folding.fold_norms(fast)
    fast(x)
    fast = duplicate(fast)
    torch.testing.assert_close(fast(x), plain(x))
    assert (fast[0] in folding._PACKED) == folding._HAS_KERNELS
    change(fast)
    change(plain)
    torch.testing.assert_close(fast(x), plain(x))
