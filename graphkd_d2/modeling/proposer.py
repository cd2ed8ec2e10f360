"""Proposals without anchors.

Blocks run from a page number to a full-page table, and from squares to lines 80 times as wide as
high. Covering that takes 16 anchors a cell, and matching them costs more than a small backbone.
Here each cell predicts its distances to the four sides of a block, and the cells that already
predict a block best are the ones taught it (task-aligned assignment, Feng et al. 2021).
"""

import math

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import PROPOSAL_GENERATOR_REGISTRY
from detectron2.structures import Boxes, ImageList, Instances
from fvcore.nn import giou_loss
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_iou, nms, remove_small_boxes

from graphkd_d2.modeling.backbone import ConvNorm
from graphkd_d2.modeling.pooler import clip_to_page

_CELLS_PER_BLOCK = 10
_MIN_CELLS = 64  # proposed at inference whatever they score


@PROPOSAL_GENERATOR_REGISTRY.register()
class PageProposer(nn.Module):
    """A dense detector whose boxes are the proposals. Its classes serve as supervision only."""

    @configurable
    def __init__(
        self,
        *,
        levels: dict[str, ShapeSpec],
        num_classes: int,
        pre_nms_topk: tuple[int, int],
        post_nms_topk: tuple[int, int],
        nms_thresh: float,
        score_thresh: float,
    ) -> None:
        """
        Args:
            levels: The pyramid levels that propose boxes.
            pre_nms_topk, post_nms_topk: Limits for one page, at inference and in training.
            score_thresh: At inference, cells that score less propose nothing.
        """
        super().__init__()
        self.strides = {name: shape.stride for name, shape in levels.items()}
        self.pre_nms_topk, self.post_nms_topk = pre_nms_topk, post_nms_topk
        self.nms_thresh, self.score_thresh = nms_thresh, score_thresh
        (width,) = {shape.channels for shape in levels.values()}
        self.towers = nn.ModuleList(ConvNorm(width, width, 3, nn.ReLU(True)) for _ in levels)
        self.classes = nn.Linear(width, num_classes)
        self.sides = nn.Linear(width, 4)
        for layer in (self.classes, self.sides):
            nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(self.classes.bias, -math.log(200))
        self.sides.bias.data.copy_(torch.tensor([1.8, 0.6, 1.8, 0.6]))  # a line of text

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, object]:
        rpn = cfg.MODEL.RPN
        return {
            "levels": {name: input_shape[name] for name in rpn.IN_FEATURES},
            "num_classes": cfg.MODEL.ROI_HEADS.NUM_CLASSES,
            "pre_nms_topk": (rpn.PRE_NMS_TOPK_TEST, rpn.PRE_NMS_TOPK_TRAIN),
            "post_nms_topk": (rpn.POST_NMS_TOPK_TEST, rpn.POST_NMS_TOPK_TRAIN),
            "nms_thresh": rpn.NMS_THRESH,
            "score_thresh": cfg.GRAPHKD.HEADS.PROPOSAL_THRESHOLD,
        }

    def forward(
        self, images: ImageList, features: dict[str, Tensor], targets: list[Instances] | None = None
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        """Detectron2's proposal interface: each page's proposals, and the losses in training."""
        maps = [
            tower(features[name]) for tower, name in zip(self.towers, self.strides, strict=True)
        ]
        cells = torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], dim=1).float()
        with torch.autocast(cells.device.type, enabled=False):  # bfloat16 is too coarse for boxes
            logits, proposals = self.classes(cells), []
            for page, size in enumerate(images.image_sizes):
                scores, best = self._best_cells(logits[page].detach().amax(dim=1))
                boxes = _decode(self.sides(cells[page][best]).detach(), *self._locate(best, maps))
                proposals.append(
                    self._select(boxes, scores, size, targets[page] if targets else None)
                )
            if not self.training:
                return proposals, {}
            assert targets is not None
            places = self._locate(torch.arange(cells.shape[1], device=cells.device), maps)
            return proposals, _losses(logits, self.sides(cells), *places, targets)

    def _best_cells(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and indices of those of a page's cells that propose a box, best first."""
        count = torch._shape_as_tensor(logits)[0].to(logits.device)  # so that a trace follows it
        if not self.training:
            likely = (logits.sigmoid() > self.score_thresh).sum()
            count = count.minimum(likely.clamp(min=_MIN_CELLS))
        return logits.topk(count.clamp(max=self.pre_nms_topk[self.training]))  # type: ignore[arg-type]

    def _locate(self, cells: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The centres (n, 4) and strides (n, 1) of n cells, which are counted through all maps.

        A centre is x, y, x, y, to line up with a box.
        """
        heights, widths = torch.stack([torch._shape_as_tensor(x) for x in maps]).to(cells).T[2:]
        ends = (heights * widths).cumsum(dim=0)
        levels = (cells[:, None] >= ends).sum(dim=1, keepdim=True)
        index, width = cells[:, None] - (ends - heights * widths)[levels], widths[levels]
        y = torch.div(index, width, rounding_mode="trunc")
        strides = torch.tensor([*self.strides.values()], device=cells.device).float()[levels]
        return (torch.cat([index - y * width, y] * 2, dim=1) + 0.5) * strides, strides

    def _select(
        self, boxes: Tensor, logits: Tensor, size: tuple[int, int], target: Instances | None
    ) -> Instances:
        """One page's proposals, from (n, 4) boxes by NMS."""
        boxes = clip_to_page(boxes, size)
        keep = remove_small_boxes(boxes, 1.0)
        keep = keep[nms(boxes[keep], logits[keep], self.nms_thresh)]
        keep = keep[: self.post_nms_topk[self.training]]
        boxes, logits = boxes[keep], logits[keep]
        if target is not None:
            # Jittered ground truth lets the box heads learn before the proposals are any good.
            gt_boxes = target.gt_boxes.tensor
            extent = (gt_boxes[:, 2:] - gt_boxes[:, :2]).repeat(1, 2)
            jittered = gt_boxes + torch.randn_like(gt_boxes).clamp(-2.5, 2.5) * 0.1 * extent
            boxes = torch.cat([boxes, jittered])
            logits = F.pad(logits, (0, len(jittered)))
        return Instances(size, proposal_boxes=Boxes(boxes), objectness_logits=logits)


def _outward(like: Tensor) -> Tensor:
    return like.new_tensor([-1, -1, 1, 1])


def _decode(sides: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Boxes from log distances. A box may miss its cell's centre, as a thin line of text does."""
    sides = sides if torch.jit.is_tracing() else sides.nan_to_num(0)
    return centres + _outward(sides) * strides * (sides.clamp(max=8).exp() - 1)


@torch.no_grad()
def _assign(
    logits: Tensor, boxes: Tensor, centres: Tensor, strides: Tensor, target: Instances
) -> tuple[Tensor, Tensor, Tensor]:
    """One page's positive cells: their indices, their ground-truth boxes' indices, and scores."""
    gt_boxes = target.gt_boxes.tensor
    (x, y), half = centres[:, :2].T.contiguous(), strides[:, 0] / 2
    x0, y0, x1, y1 = gt_boxes.T[:, :, None]
    touches = (x + half > x0) & (x - half < x1) & (y + half > y0) & (y - half < y1)
    overlap = box_iou(gt_boxes, boxes).nan_to_num(0).clamp(1e-3, 1) * touches
    alignment = logits.T[target.gt_classes].sigmoid().nan_to_num(0).clamp(min=1e-4).sqrt()
    alignment *= overlap.square().square()
    alignment, cells = alignment.topk(min(_CELLS_PER_BLOCK, len(boxes)), dim=1)
    overlap = overlap.gather(1, cells)
    # A cell that is chosen for several blocks goes to the one it overlaps most.
    best = torch.zeros_like(x).scatter_reduce(0, cells.flatten(), overlap.flatten(), "amax")
    won = (overlap > 0) & (overlap == best[cells])
    quality = alignment / alignment[:, :1].clamp(min=1e-20) * overlap.amax(dim=1, keepdim=True)
    return cells[won], won.nonzero()[:, 0], quality[won]


def _losses(
    logits: Tensor,
    sides: Tensor,
    centres: Tensor,
    strides: Tensor,
    targets: list[Instances],
) -> dict[str, Tensor]:
    """From a batch's logits (N, cells, K) and coded sides (N, cells, 4)."""
    boxes = _decode(sides, centres, strides)
    soft_labels = torch.zeros_like(logits)
    positives = []
    for page, target in enumerate(targets):
        cells, blocks, quality = _assign(logits[page], boxes[page], centres, strides, target)
        soft_labels[page, cells, target.gt_classes[blocks]] = quality
        gt_boxes = target.gt_boxes.tensor[blocks]
        positives.append((torch.full_like(cells, page), cells, gt_boxes, quality))
    pages, cells, gt_boxes, quality = map(torch.cat, zip(*positives, strict=True))
    total = quality.sum().clamp(min=len(targets))

    # Quality focal loss (Li et al. 2020).
    entropy = F.binary_cross_entropy_with_logits(logits, soft_labels, reduction="none")
    classes = (entropy * (logits.sigmoid() - soft_labels).square()).sum() / total

    gt_sides = ((gt_boxes - centres[cells]) * _outward(sides) / strides[cells]).log1p()
    found = boxes[pages, cells]
    found = torch.cat([found[:, :2], torch.maximum(found[:, 2:], found[:, :2])], dim=1)
    error = 2 * giou_loss(found, gt_boxes) + (sides[pages, cells] - gt_sides).abs().mean(dim=1)
    return {"loss_rpn_cls": classes, "loss_rpn_loc": (error * quality).sum() / total}
