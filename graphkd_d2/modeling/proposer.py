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
from torchvision.ops import batched_nms, nms, remove_small_boxes

from graphkd_d2.modeling.backbone import ConvNorm
from graphkd_d2.modeling.batching import (
    Truth,
    group_by_page,
    page_extents,
    paired_ious,
    ranks_within,
)
from graphkd_d2.modeling.pooler import clip_to_page

_CELLS_PER_BLOCK = 10
_ROWS_AT_ONCE = 16, 1024  # true boxes compared with all cells: few fit in a CPU's cache, many a GPU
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
            logits = self.classes(cells)
            if not self.training:
                sizes = enumerate(images.image_sizes)
                return [self._propose(cells[i], logits[i], maps, size) for i, size in sizes], {}
            assert targets is not None
            truth, sides = Truth.of(targets), self.sides(cells)
            places = self._locate(torch.arange(cells.shape[1], device=cells.device), maps)
            boxes = _decode(sides, *places)
            proposals = self._propose_for_training(boxes, logits, images.image_sizes, truth)
            return proposals, _losses(logits, sides, boxes, *places, truth)

    def _propose(
        self, cells: Tensor, logits: Tensor, maps: list[Tensor], size: tuple[int, int]
    ) -> Instances:
        """One page's proposals, best first, from its cells' features and (cells, K) logits."""
        logits = logits.amax(dim=1)
        count = torch._shape_as_tensor(logits)[0].to(logits.device)  # so that a trace follows it
        count = count.minimum((logits.sigmoid() > self.score_thresh).sum().clamp(min=_MIN_CELLS))
        logits, best = logits.topk(count.clamp(max=self.pre_nms_topk[0]))  # type: ignore[arg-type]
        boxes = clip_to_page(_decode(self.sides(cells[best]), *self._locate(best, maps)), size)
        keep = remove_small_boxes(boxes, 1.0)
        keep = keep[nms(boxes[keep], logits[keep], self.nms_thresh)][: self.post_nms_topk[0]]
        return Instances(size, proposal_boxes=Boxes(boxes[keep]), objectness_logits=logits[keep])

    @torch.no_grad()
    def _propose_for_training(
        self, boxes: Tensor, logits: Tensor, sizes: list[tuple[int, int]], truth: Truth
    ) -> list[Instances]:
        """All pages' proposals at once, from (N, cells, 4) boxes and (N, cells, K) logits."""
        logits, best = logits.amax(dim=2).topk(min(self.pre_nms_topk[1], logits.shape[1]))
        pages = torch.arange(len(best), device=best.device)[:, None].expand_as(best)
        boxes = boxes[pages, best].relu().minimum(page_extents(sizes, boxes)[:, None])
        boxes, logits, pages = boxes.flatten(0, 1), logits.flatten(), pages.flatten()
        keep = remove_small_boxes(boxes, 1.0)
        keep = keep[batched_nms(boxes[keep], logits[keep], pages[keep], self.nms_thresh)]
        keep = keep[ranks_within(pages[keep]) < self.post_nms_topk[1]]

        # Jittered ground truth lets the box heads learn before the proposals are any good.
        extent = (truth.boxes[:, 2:] - truth.boxes[:, :2]).repeat(1, 2)
        jittered = truth.boxes + torch.randn_like(extent).clamp(-2.5, 2.5) * 0.1 * extent
        order, counts = group_by_page(torch.cat([pages[keep], truth.pages]), len(sizes))
        boxes = torch.cat([boxes[keep], jittered])[order]
        logits = F.pad(logits[keep], (0, len(jittered)))[order]
        return [
            Instances(size, proposal_boxes=Boxes(part), objectness_logits=scores)
            for size, part, scores in zip(
                sizes, boxes.split(counts), logits.split(counts), strict=True
            )
        ]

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


def _outward(like: Tensor) -> Tensor:
    return like.new_tensor([-1, -1, 1, 1])


def _decode(sides: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Boxes from log distances. A box may miss its cell's centre, as a thin line of text does."""
    sides = sides if torch.jit.is_tracing() else sides.nan_to_num(0)
    return centres + _outward(sides) * strides * (sides.clamp(max=8).exp() - 1)


@torch.no_grad()
def _assign(
    logits: Tensor, boxes: Tensor, centres: Tensor, strides: Tensor, truth: Truth
) -> tuple[Tensor, Tensor, Tensor]:
    """A batch's positive cells: their indices, the rows of their true boxes, and their scores.

    Args:
        logits, boxes: The cells' (N, cells, K) logits and (N, cells, 4) boxes.
    """
    (x, y), half = centres[:, :2].T.contiguous(), strides[:, 0] / 2
    planes = boxes.nan_to_num(0).mT.contiguous()  # each coordinate in a row of its own
    confidence = logits.sigmoid().nan_to_num(0).clamp(min=1e-4).sqrt().mT.contiguous()
    rows, parts = _ROWS_AT_ONCE[boxes.is_cuda], []
    for gt_boxes, classes, pages in zip(*(part.split(rows) for part in truth), strict=True):
        x0, y0, x1, y1 = gt_boxes.T[:, :, None]
        touches = (x + half > x0) & (x - half < x1) & (y + half > y0) & (y - half < y1)
        overlap = paired_ious(gt_boxes, planes[pages].mT).clamp(1e-3, 1) * touches
        alignment = confidence[pages, classes] * overlap.square().square()
        alignment, cells = alignment.topk(min(_CELLS_PER_BLOCK, len(x)), dim=1)
        parts.append((alignment, cells, overlap.gather(1, cells)))
    alignment, cells, overlap = map(torch.cat, zip(*parts, strict=True))
    # A cell that is chosen for several blocks goes to the one it overlaps most.
    keys, best = truth.pages[:, None] * len(x) + cells, x.new_zeros(len(boxes) * len(x))
    best.scatter_reduce_(0, keys.flatten(), overlap.flatten(), "amax")
    blocks, places = ((overlap > 0) & (overlap == best[keys])).nonzero(as_tuple=True)
    quality = alignment / alignment[:, :1].clamp(min=1e-20) * overlap.amax(dim=1, keepdim=True)
    return cells[blocks, places], blocks, quality[blocks, places]


def _losses(
    logits: Tensor, sides: Tensor, boxes: Tensor, centres: Tensor, strides: Tensor, truth: Truth
) -> dict[str, Tensor]:
    """From a batch's logits (N, cells, K), and its coded sides and boxes (N, cells, 4)."""
    cells, blocks, quality = _assign(logits, boxes, centres, strides, truth)
    gt_boxes, classes, pages = (part[blocks] for part in truth)
    soft_labels = torch.zeros_like(logits)
    soft_labels[pages, cells, classes] = quality
    total = quality.sum().clamp(min=len(logits))

    # Quality focal loss (Li et al. 2020).
    entropy = F.binary_cross_entropy_with_logits(logits, soft_labels, reduction="none")
    class_loss = (entropy * (logits.sigmoid() - soft_labels).square()).sum() / total

    gt_sides = ((gt_boxes - centres[cells]) * _outward(sides) / strides[cells]).log1p()
    found = boxes[pages, cells]
    found = torch.cat([found[:, :2], torch.maximum(found[:, 2:], found[:, :2])], dim=1)
    error = 2 * giou_loss(found, gt_boxes) + (sides[pages, cells] - gt_sides).abs().mean(dim=1)
    return {"loss_rpn_cls": class_loss, "loss_rpn_loc": (error * quality).sum() / total}
