"""The detector's own layers."""

import copy

import pytest
import timm
import torch
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes, Instances
from torch import nn
from torchvision.ops import roi_align

from graphkd_d2.modeling import regions
from graphkd_d2.modeling.backbone import TimmPyramid
from graphkd_d2.modeling.batching import Truth
from graphkd_d2.modeling.context import PageContext
from graphkd_d2.modeling.depthwise import FastBackwardDepthwiseConv2d, speed_up_depthwise
from graphkd_d2.modeling.pooler import SidePooler, pool_evenly, pool_in_float32
from graphkd_d2.modeling.proposer import _assign, _decode
from graphkd_d2.modeling.roi_heads import GraphLayer, PageBoxHead


@pytest.mark.parametrize("size", [(12, 10), (11, 9), (2, 1)])
@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (5, 2), (3, 2), (7, 1)])
def test_fast_depthwise_has_torchs_values_and_gradients(kernel, stride, size):
    plain = nn.Conv2d(8, 8, kernel, stride, kernel // 2, groups=8, bias=False).double()
    speed_up_depthwise(network := nn.Sequential(copy.deepcopy(plain)))
    (fast,) = network
    assert isinstance(fast, FastBackwardDepthwiseConv2d)
    x = torch.randn(2, 8, *size, dtype=torch.float64, requires_grad=True)
    results = []
    for layer in (plain, fast):
        y = layer(x)
        results.append((y, *torch.autograd.grad(y.sin().sum(), (x, layer.weight))))
    torch.testing.assert_close(*results)


def pyramid(name):
    body = timm.create_model(name, features_only=True, out_indices=(-4, -3, -2, -1))
    shapes = body.feature_info.channels(), body.feature_info.reduction()
    return TimmPyramid(body=body, body_channels=shapes[0], body_strides=shapes[1], channels=8)


def assert_folding_changes_nothing(network):
    images = torch.randn(2, 3, 64, 96)
    plain = network(images)  # with gradients, nothing is folded
    with torch.no_grad():
        for name, level in network(images).items():
            assert (level - plain[name]).norm() <= 1e-4 * plain[name].norm()


# The last two also have norms whose input a shortcut reads.
@pytest.mark.parametrize(
    "name", ["tf_efficientnet_lite0", "mobilenetv4_hybrid_medium", "resnetv2_18"]
)
def test_folded_norms_give_the_same_maps(name):
    network = pyramid(name)
    network(torch.randn(2, 3, 64, 96) * 3 + 1)  # moves the statistics away from the identity
    assert_folding_changes_nothing(network.eval())
    (folded,) = network._folded.values()
    has_norms = any(isinstance(layer, nn.BatchNorm2d) for layer in folded.modules())
    assert has_norms == (name != "tf_efficientnet_lite0")


def test_folded_norms_follow_training_and_loading():
    network = pyramid("test_efficientnet").eval()
    assert_folding_changes_nothing(network)
    network.train()(torch.randn(2, 3, 64, 64) * 9)
    assert_folding_changes_nothing(network.eval())
    nn.Sequential(network).load_state_dict(nn.Sequential(pyramid("test_efficientnet")).state_dict())
    assert_folding_changes_nothing(network)


def test_pooler_samples_around_the_sides_of_each_pages_boxes():
    """On a map that holds each cell's x, y and page."""
    ys, xs = torch.meshgrid(*((torch.arange(n) + 0.5) * 4 for n in (20, 40)), indexing="ij")
    level = torch.stack([torch.stack([xs, ys, xs * 0 + page]) for page in range(3)])
    box = Boxes(torch.tensor([[20.0, 30, 120, 39]]))
    first, last = SidePooler(4)([level], [box, box[:0], box])
    assert first[0, 0].tolist() == pytest.approx([10, 20, 30, 70, 110, 120, 130])
    assert first[1, :, 0].tolist() == pytest.approx([27, 30, 33, 34.5, 36, 39, 42])
    assert (first[2].mean().item(), last[2].mean().item()) == pytest.approx((0, 2))


def test_even_pooling_is_roi_align():
    level = torch.randn(2, 3, 20, 30)
    boxes = [torch.tensor([[0.0, 0, 120, 80], [50, 31, 53, 33]]), torch.tensor([[7.0, 9, 99, 40]])]
    expected = roi_align(level, boxes, 7, 1 / 4, sampling_ratio=1, aligned=True)
    found = pool_evenly(level, 4, list(map(Boxes, boxes)), 7)
    torch.testing.assert_close(found.permute(0, 3, 1, 2), expected, atol=1e-4, rtol=0)


def test_a_line_between_two_rows_of_cells_is_assigned():
    centres = torch.cartesian_prod(*[torch.arange(4.0, 64, 8)] * 2).repeat(1, 2)
    strides = torch.full((64, 1), 8.0)
    boxes = _decode(torch.ones(64, 4), centres, strides)
    truth = Truth(torch.tensor([[10.0, 13, 30, 19]]), torch.tensor([0]), torch.tensor([0]))
    cells, blocks, quality = _assign(torch.zeros(1, 64, 1), boxes[None], centres, strides, truth)
    chosen = {tuple(centre) for centre in centres[cells, :2].tolist()}
    assert chosen == {(x, y) for x in (12, 20, 28) for y in (12, 20)}
    assert (blocks == 0).all() and (quality > 0).all()


def test_graph_layer_starts_as_the_identity_and_mixes_by_cosine():
    layer, nodes = GraphLayer(2), torch.tensor([[1.0, 0], [3, 0], [0, 5]])
    torch.testing.assert_close(layer(nodes), nodes)
    nn.init.eye_(layer.weight)
    torch.testing.assert_close(layer(nodes), nodes + torch.tensor([[2.0, 0], [2, 0], [0, 5]]))


def test_the_gcn_keeps_pages_apart():
    head = PageBoxHead(8, 16, gcn=True)
    nn.init.normal_(head.graph.weight)
    pooled = torch.randn(6, 8, 7, 7)
    page = Instances((50, 50), proposal_boxes=Boxes(torch.tensor([[1.0, 1, 9, 9]] * 3)))
    alone = head(pooled[:3], [page])
    torch.testing.assert_close(head(pooled, [page, page])[:3], alone)
    assert not torch.allclose(head(pooled, [Instances.cat([page, page])])[:3], alone)


def test_stock_poolers_keep_exact_boxes_on_bfloat16_maps():
    pooler = ROIPooler(1, [1.0], 1, "ROIAlignV2")
    pool_in_float32(pooler)
    level = torch.zeros(1, 1, 700, 4, dtype=torch.bfloat16)
    level[0, 0, 602] = 1
    assert pooler([level], [Boxes(torch.tensor([[1.0, 602, 3, 603]]))]).item() == 1


def test_context_adds_nothing_at_first_and_then_reaches_across_its_own_page():
    context, level = PageContext(8, 4, layers=1), torch.randn(2, 8, 6, 5)
    assert torch.equal(context(level), torch.zeros(2, 4, 6, 5))
    nn.init.normal_(context.out.weight)
    changed = level.clone()
    changed[0, :, 0, 0] += 3
    before, after = context(level), context(changed)
    assert not torch.allclose(before[0, :, -1, -1], after[0, :, -1, -1])
    torch.testing.assert_close(before[1], after[1])


def test_context_attends_alike_in_training_and_at_inference():
    context, level = PageContext(8, 4, layers=1), torch.randn(2, 8, 6, 5)
    nn.init.normal_(context.out.weight)
    nn.init.normal_(context.layers[0].qkv[1].weight, std=0.15)
    with torch.autocast("cpu", torch.bfloat16):
        trained = context(level)
    expected = context.eval()(level)
    assert (trained - expected).norm() < 0.03 * expected.norm()


def test_context_tells_like_cells_apart_by_their_place():
    context = PageContext(8, 4, layers=1)
    nn.init.normal_(context.out.weight)
    cells = context(torch.ones(1, 8, 6, 5))[0].flatten(1).T
    assert len(cells.round(decimals=3).unique(dim=0)) == 30


def test_boxes_vote_with_near_matches_of_their_class_only(monkeypatch):
    boxes = torch.tensor([[0.0, 0, right, 10] for right in (100, 110, 50, 105, 0)])
    scores = torch.tensor([[0.8, 0], [0.4, 0], [0.9, 0], [0, 0.9], [0.5, 0.5]])
    expected = boxes.clone()
    expected[:2, 2] = (4 * 100 + 110) / 5
    torch.testing.assert_close(regions.vote_boxes(boxes, scores), expected)
    assert regions.vote_boxes(boxes[:0], scores[:0]).shape == (0, 4)
    monkeypatch.setattr(regions, "_MAX_VOTERS", 1)
    torch.testing.assert_close(regions.vote_boxes(boxes, scores), boxes)
