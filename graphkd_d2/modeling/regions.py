"""Running an R-CNN as far as its scored boxes, in operations that ONNX export can trace."""

import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.modeling.roi_heads import FastRCNNOutputLayers, Res5ROIHeads, ROIHeads
from detectron2.modeling.roi_heads.cascade_rcnn import CascadeROIHeads
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_iou

from graphkd_d2.modeling.pooler import clip_to_page

_VOTING_IOU = 0.7
_MAX_VOTERS = 1000  # voting takes quadratic memory, so only the best proposals take part


class Deployed(nn.Module):
    """An exported R-CNN from the resized page to the boxes before NMS: what both backends run."""

    def __init__(self, model: GeneralizedRCNN) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, page: Tensor) -> tuple[Tensor, Tensor]:
        """(H, W, 3) bytes to boxes (R, 1 or K, 4) and class scores (R, K)."""
        model = self.model
        size = torch._shape_as_tensor(page)[:2]
        multiple = max(model.backbone.size_divisibility, 1)
        below, right = ((multiple - side % multiple) % multiple for side in page.shape[:2])
        # Normalise whole rows: broadcasting over three channels is several times slower.
        mean, std = (x.view(-1).repeat(page.shape[1]) for x in (model.pixel_mean, model.pixel_std))
        image = ((page.flatten(1).float() - mean) * (1 / std)).view(page.shape)
        image = F.pad(image, (0, 0, 0, right, 0, below))[None].permute(0, 3, 1, 2)
        features = model.backbone(image)
        proposals, _ = model.proposal_generator(ImageList(image, [size]), features)
        return score_regions(model.roi_heads, features, proposals[0])


def run_stage(
    heads: ROIHeads, features: dict[str, Tensor], proposals: list[Instances], stage: int = 0
) -> tuple[Tensor, Tensor]:
    """One box stage of any R-CNN's heads, on a batch's (N, C, H, W) maps and R proposals.

    Returns the logits (R, K + 1), with the background last, and the box deltas (R, 4 or 4 K).
    """
    maps = [features[name] for name in heads.in_features]
    boxes = [page.proposal_boxes for page in proposals]
    if isinstance(heads, CascadeROIHeads):
        return heads._run_stage(maps, proposals, stage)
    if isinstance(heads, Res5ROIHeads):
        return heads.box_predictor(heads.res5(heads.pooler(maps, boxes)).mean(dim=(2, 3)))
    return heads.box_predictor(heads.box_head(heads.box_pooler(maps, boxes)))


def box_predictors(heads: ROIHeads) -> list[FastRCNNOutputLayers]:
    """The output layers of each box stage."""
    return [*heads.box_predictor] if isinstance(heads, CascadeROIHeads) else [heads.box_predictor]


def score_regions(
    heads: ROIHeads, features: dict[str, Tensor], page: Instances
) -> tuple[Tensor, Tensor]:
    """The last stage's boxes (R, 1 or K, 4) and the stages' mean class scores (R, K).

    Args:
        features: The (1, C, H, W) maps of one page.
        page: Its R ``proposal_boxes``, best first.
    """
    stages, sharpen = list(enumerate(box_predictors(heads))), getattr(heads, "sharpen", False)
    stage_scores = []
    for stage, predictor in stages + stages[-1:] * sharpen:
        logits, deltas = run_stage(heads, features, [page], stage)
        boxes = predictor.box2box_transform.apply_deltas(deltas, page.proposal_boxes.tensor)
        boxes = clip_to_page(boxes.reshape(-1, 4), page.image_size)
        page = Instances(page.image_size, proposal_boxes=Boxes(boxes))
        stage_scores.append(logits.softmax(dim=1)[:, :-1])
    scores = torch.stack(stage_scores).mean(dim=0)
    boxes = vote_boxes(boxes, scores) if sharpen else boxes
    return boxes.view(-1, predictor.bbox_pred.out_features // 4, 4), scores


def vote_boxes(boxes: Tensor, scores: Tensor) -> Tensor:
    """Average each of (R, 4) boxes with its near matches, weighted by how (R, K) scores agree."""
    best, scores = boxes[:_MAX_VOTERS], scores[:_MAX_VOTERS]
    weights = (box_iou(best, best) > _VOTING_IOU) * (scores @ scores.T).square()
    own = 1e-12  # a box without area does not even match itself
    means = (weights @ best + own * best) / (weights.sum(dim=1, keepdim=True) + own)
    return torch.cat([means, boxes[_MAX_VOTERS:]])
