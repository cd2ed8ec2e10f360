"""From one page's proposals to scored boxes, in operations that can be traced."""

from collections.abc import Iterable

import torch
from detectron2.modeling.roi_heads import ROIHeads
from detectron2.modeling.roi_heads.cascade_rcnn import CascadeROIHeads
from detectron2.modeling.roi_heads.fast_rcnn import FastRCNNOutputLayers
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torchvision.ops import box_iou

from graphkd_d2.distill.first_stage import run_first_stage
from graphkd_d2.modeling.pooler import clip_to_page

_VOTING_IOU = 0.7
_MAX_VOTERS = 1000  # proposals come best first, and votes take memory by the square


def score_regions(
    heads: ROIHeads, features: dict[str, Tensor], page: Instances
) -> tuple[Tensor, Tensor]:
    """Boxes (R, 1 or K, 4) and class scores (R, K), as the heads have them before NMS."""
    if isinstance(heads, CascadeROIHeads):
        stages = list(range(heads.num_cascade_stages))
        if not getattr(heads, "sharpen", False):
            boxes, scores = _run_stages(heads, features, page, stages)
            return boxes[:, None], scores
        boxes, scores = _run_stages(heads, features, page, stages + stages[-1:])
        return voted(boxes, scores)[:, None], scores
    first, predictor = run_first_stage(heads, features, [page]), heads.box_predictor
    boxes, scores = _decode(predictor, first.logits, first.deltas, page)
    return boxes.view(-1, predictor.bbox_pred.out_features // 4, 4), scores


def _run_stages(
    heads: CascadeROIHeads, features: dict[str, Tensor], page: Instances, stages: Iterable[int]
) -> tuple[Tensor, Tensor]:
    """The boxes (R, 4) after some stages in turn, and the mean (R, K) of their scores."""
    maps, votes = [features[name] for name in heads.box_in_features], []
    for stage in stages:
        logits, deltas = heads._run_stage(maps, [page], stage)
        boxes, scores = _decode(heads.box_predictor[stage], logits, deltas, page)
        page = Instances(page.image_size, proposal_boxes=Boxes(boxes))
        votes.append(scores)
    return boxes, torch.stack(votes).mean(dim=0)


def voted(boxes: Tensor, scores: Tensor) -> Tensor:
    """Each box as the mean of its near matches, weighted towards those sure of its class."""
    best, scores = boxes[:_MAX_VOTERS], scores[:_MAX_VOTERS]
    weights = (box_iou(best, best) > _VOTING_IOU) * (scores @ scores.T).square()
    own = 1e-12  # a box without area matches not even itself
    means = (weights @ best + own * best) / (weights.sum(dim=1, keepdim=True) + own)
    return torch.cat([means, boxes[_MAX_VOTERS:]])


def _decode(
    predictor: FastRCNNOutputLayers, logits: Tensor, deltas: Tensor, page: Instances
) -> tuple[Tensor, Tensor]:
    moved = predictor.box2box_transform.apply_deltas(deltas, page.proposal_boxes.tensor)
    return clip_to_page(moved.reshape(-1, 4), page.image_size), logits.softmax(dim=1)[:, :-1]
