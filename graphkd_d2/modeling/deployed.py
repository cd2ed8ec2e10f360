"""A detector as one function from a page to scored boxes: what both backends run."""

import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.modeling.roi_heads.cascade_rcnn import CascadeROIHeads
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.modeling.first_stage import run_first_stage
from graphkd_d2.modeling.pooler import clip_to_page


class Deployed(nn.Module):
    """Everything between resizing and the score threshold, in operations that can be traced."""

    def __init__(self, model: GeneralizedRCNN) -> None:
        """
        Args:
            model: With red and blue tied, as it is exported.
        """
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, page: Tensor) -> tuple[Tensor, Tensor]:
        """(H, W, 3) bytes to boxes (R, 1 or K, 4) and class scores (R, K)."""
        model, heads = self.model, self.model.roi_heads
        size = torch._shape_as_tensor(page)[:2]
        multiple = max(model.backbone.size_divisibility, 1)
        below, right = ((multiple - side % multiple) % multiple for side in page.shape[:2])
        # Along whole rows: broadcasting over three channels is several times slower.
        mean, std = (x.view(-1).repeat(page.shape[1]) for x in (model.pixel_mean, model.pixel_std))
        image = ((page.flatten(1).float() - mean) * (1 / std)).view(page.shape)
        image = F.pad(image, (0, 0, 0, right, 0, below))[None].permute(0, 3, 1, 2)
        features = model.backbone(image)
        proposals, _ = model.proposal_generator(ImageList(image, [size]), features)
        boxes = proposals[0].proposal_boxes.tensor

        cascade = isinstance(heads, CascadeROIHeads)
        scores = []
        for stage, predictor in enumerate(
            heads.box_predictor if cascade else [heads.box_predictor]
        ):
            if stage:
                maps = [features[name] for name in heads.box_in_features]
                refined = Instances(size, proposal_boxes=Boxes(boxes))
                logits, deltas = heads._run_stage(maps, [refined], stage)
            else:
                first = run_first_stage(heads, features, proposals)
                logits, deltas = first.logits, first.deltas
            moved = predictor.box2box_transform.apply_deltas(deltas, boxes)
            per_region = predictor.bbox_pred.out_features // 4
            boxes = clip_to_page(moved.reshape(-1, 4), size)
            scores.append(logits.softmax(dim=1)[:, :-1])
        return boxes.view(-1, per_region, 4), torch.stack(scores).mean(dim=0)
