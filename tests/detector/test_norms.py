"""Norms that overwrite their input give what plain ones give."""

import copy

import pytest
import timm
import torch
from torch import nn

from graphkd_d2.modeling.norms import InPlaceNorm, speed_up_norms


# The last two also have norms whose input a shortcut reads.
@pytest.mark.parametrize(
    "name",
    ["mobilenetv4_conv_small", "efficientnet_b0", "mobilenetv4_hybrid_medium", "resnetv2_18"],
)
@pytest.mark.parametrize("bf16", [False, True])
def test_a_network_gives_the_same_maps(name, bf16):
    torch.manual_seed(0)
    plain = timm.create_model(name, features_only=True).to(memory_format=torch.channels_last)
    pages = torch.randn(2, 3, 64, 64).contiguous(memory_format=torch.channels_last)
    plain(pages * 3 + 1)  # moves the statistics away from the identity
    fast = copy.deepcopy(plain.eval())
    speed_up_norms(fast)
    with torch.no_grad(), torch.autocast("cpu", enabled=bf16):
        torch.testing.assert_close(fast(pages), plain(pages), rtol=0, atol=0)


def test_an_input_is_overwritten_only_at_inference():
    x, norm = torch.randn(2, 4, 3, 3), InPlaceNorm(4)
    with torch.no_grad():
        assert norm.train()(x).data_ptr() != x.data_ptr()
    assert norm.eval()(x).data_ptr() != x.data_ptr()
    wanted = nn.BatchNorm2d.forward(norm, x)
    with torch.no_grad():
        norm(x)
    torch.testing.assert_close(x, wanted)
