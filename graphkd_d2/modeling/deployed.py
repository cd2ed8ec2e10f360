"""A detector as one function from a page to scored boxes: what both backends run."""

import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import ImageList
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.modeling.regions import score_regions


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
        model = self.model
        size = torch._shape_as_tensor(page)[:2]
        multiple = max(model.backbone.size_divisibility, 1)
        below, right = ((multiple - side % multiple) % multiple for side in page.shape[:2])
        # Along whole rows: broadcasting over three channels is several times slower.
        mean, std = (x.view(-1).repeat(page.shape[1]) for x in (model.pixel_mean, model.pixel_std))
        image = ((page.flatten(1).float() - mean) * (1 / std)).view(page.shape)
        image = F.pad(image, (0, 0, 0, right, 0, below))[None].permute(0, 3, 1, 2)
        features = model.backbone(image)
        proposals, _ = model.proposal_generator(ImageList(image, [size]), features)
        return score_regions(model.roi_heads, features, proposals[0])
