"""Matching and sampling for a whole batch, against Detectron2's for one page."""

import pytest
import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling.roi_heads import ROIHeads
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage

from graphkd_d2.config_files import read_config
from graphkd_d2.modeling.batching import ranks_within
from graphkd_d2.modeling.roi_heads import PageROIHeads
from graphkd_d2.zoo import CONFIGS


@pytest.fixture
def heads():
    cfg = read_config(CONFIGS / "baselines/doclaynet_tiny.yaml")
    cfg.MODEL.MASK_ON = True
    shapes = {f"p{n}": ShapeSpec(channels=8, stride=2**n) for n in range(2, 6)}
    return PageROIHeads(cfg, shapes)


def batch(counts):
    """Proposals near and far from each page's true boxes, whose masks hold their classes."""
    torch.manual_seed(0)
    proposals, targets = [], []
    for count in counts:
        corners = 200 * torch.rand(count + 20, 2)
        boxes = torch.cat([corners, corners + 20 + 30 * torch.rand(count + 20, 2)], dim=1)
        classes = torch.arange(count) % 11
        masks = BitMasks((torch.arange(11) < classes[:, None])[:, None])
        truth = {"gt_boxes": Boxes(boxes[:count]), "gt_classes": classes, "gt_masks": masks}
        targets.append(Instances((256, 256), **truth))
        near = Boxes(boxes.repeat(4, 1) + 3 * torch.randn(4 * len(boxes), 4))
        logits = torch.zeros(len(near))
        proposals.append(Instances((256, 256), proposal_boxes=near, objectness_logits=logits))
    return proposals, targets


def labelled(page):
    return sorted(zip(page.proposal_boxes.tensor.tolist(), page.gt_classes.tolist(), strict=True))


@pytest.mark.parametrize("counts", [(3, 0, 30, 1), (0, 0)])
def test_a_batch_is_labelled_and_sampled_as_detectron2_would(heads, counts):
    proposals, targets = batch(counts)

    def both():
        with EventStorage():
            stock = ROIHeads.label_and_sample_proposals(heads, proposals, targets)
        return zip(heads.label_and_sample_proposals(proposals, targets), stock, strict=True)

    for page, stock in both():
        assert len(page) == len(stock) == 80
        assert (page.gt_classes < 11).sum() == (stock.gt_classes < 11).sum()
    heads.batch_size_per_image = 1000  # room for all, so that chance plays no part
    for page, stock in both():
        assert labelled(page) == labelled(stock)
        if stock.has("gt_masks"):
            found = page[page.gt_classes < 11]
            assert found.gt_masks.tensor.sum(dim=(1, 2)).tolist() == found.gt_classes.tolist()


def test_ranks_count_the_earlier_members_of_a_group():
    assert ranks_within(torch.tensor([2, 0, 2, 2, 0, 1])).tolist() == [0, 0, 1, 2, 1, 0]
