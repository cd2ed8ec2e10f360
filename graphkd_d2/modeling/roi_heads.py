"""Cascade box heads sized for pages."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.roi_heads.cascade_rcnn import CascadeROIHeads
from detectron2.modeling.roi_heads.fast_rcnn import (
    FastRCNNOutputLayers,
    fast_rcnn_inference_single_image,
)
from detectron2.structures import Boxes, Instances
from fvcore.nn import giou_loss
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.modeling.batching import (
    BoxMatcher,
    group_by_page,
    page_extents,
    page_numbers,
    ranks_within,
)
from graphkd_d2.modeling.pooler import SidePooler, page_extent, side_steps
from graphkd_d2.modeling.regions import score_regions


@ROI_HEADS_REGISTRY.register()
class PageROIHeads(CascadeROIHeads):
    """One stage for each of ROI_BOX_CASCADE_HEAD.IOUS, on the finest of ROI_HEADS.IN_FEATURES.

    Masks and NMS are Detectron2's. Sampling and matching follow its rules, for a whole batch at
    once. In training, the sampled proposals that ``forward`` returns also carry the first stage's
    ``class_logits``.
    """

    @configurable
    def __init__(self, *, sharpen: bool = False, **kwargs: Any) -> None:
        """
        Args:
            sharpen: At inference, run the last stage twice, and let matching boxes vote.
            kwargs: The arguments of ``CascadeROIHeads``.
        """
        super().__init__(**kwargs)
        self.sharpen = sharpen

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, object]:
        return {**super().from_config(cfg, input_shape), "sharpen": cfg.GRAPHKD.HEADS.SHARPEN}

    @classmethod
    def _init_box_head(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, object]:
        name = min(cfg.MODEL.ROI_HEADS.IN_FEATURES, key=lambda level: input_shape[level].stride)
        level, width = input_shape[name], cfg.MODEL.ROI_BOX_HEAD.FC_DIM
        ious = cfg.MODEL.ROI_BOX_CASCADE_HEAD.IOUS
        return {
            "box_in_features": [name],
            "box_pooler": SidePooler(level.stride),
            "box_heads": [PageBoxHead(level.channels, width, cfg.GRAPHKD.HEADS.GCN) for _ in ious],
            "box_predictors": [
                PageOutputs(cfg, width, box2box_transform=SideShifts(), cls_agnostic_bbox_reg=True)
                for _ in ious
            ],
            "proposal_matchers": [Matcher([iou], [0, 1]) for iou in ious],
        }

    @torch.no_grad()
    def label_and_sample_proposals(
        self, proposals: list[Instances], targets: list[Instances]
    ) -> list[Instances]:
        """Each page's random sample of its proposals and true boxes, with their ``gt_classes``."""
        match = BoxMatcher(targets)
        truth = match.truth
        boxes = torch.cat([page.proposal_boxes.tensor for page in proposals])
        pages = page_numbers(proposals, boxes.device)
        if self.proposal_append_gt:
            boxes, pages = torch.cat([boxes, truth.boxes]), torch.cat([pages, truth.pages])
        order = torch.randperm(len(boxes), device=boxes.device)
        boxes, pages = boxes[order], pages[order]
        labels, _, rows = match(boxes, pages, self._iou(0), self.num_classes)

        # A page's foreground comes first, up to its share, and the background fills the rest.
        background, size = labels == self.num_classes, self.batch_size_per_image
        allowed = ranks_within(2 * pages + background) < int(size * self.positive_fraction)
        keep = background.byte().argsort(stable=True)
        keep = keep[(allowed | background)[keep]]
        keep = keep[ranks_within(pages[keep]) < size]
        order, counts = group_by_page(pages[keep], len(targets))

        sampled, first = [], 0
        parts = (x[keep[order]].split(counts) for x in (boxes, labels, rows))
        for target, part, classes, matched in zip(targets, *parts, strict=True):
            page = Instances(target.image_size, proposal_boxes=Boxes(part), gt_classes=classes)
            if self.mask_on and len(target):
                page.gt_masks = target.gt_masks[matched - first]
            sampled.append(page)
            first += len(target)
        return sampled

    def _iou(self, stage: int) -> float:
        """The IoU from which a box is foreground at a stage."""
        return self.proposal_matchers[stage].thresholds[1]

    def _stage_losses(
        self, maps: list[Tensor], proposals: list[Instances], targets: list[Instances]
    ) -> dict[str, Tensor]:
        """Run the cascade on the sampled proposals, each stage on the boxes of the one before."""
        boxes = torch.cat([page.proposal_boxes.tensor for page in proposals])
        sizes, counts = [page.image_size for page in proposals], [*map(len, proposals)]
        pages, losses = page_numbers(proposals, boxes.device), dict[str, Tensor]()
        extents, match = page_extents(sizes, boxes)[pages], BoxMatcher(targets)
        for stage, predictor in enumerate(self.box_predictor):
            logits, deltas = self._run_stage(maps, proposals, stage)
            for page, rows in zip(proposals, logits.split(counts), strict=True):
                page.class_logits = rows
            labels, gt_boxes, _ = match(boxes, pages, self._iou(stage), self.num_classes)
            boxes = predictor.box2box_transform.apply_deltas(deltas, boxes)
            named = predictor.region_losses(logits, deltas, boxes, labels, gt_boxes)
            losses |= {f"{name}_stage{stage}": loss for name, loss in named.items()}
            boxes = boxes.detach().relu().minimum(extents)
            parts = zip(sizes, boxes.split(counts), strict=True)
            proposals = [Instances(size, proposal_boxes=Boxes(part)) for size, part in parts]
        return losses

    def _forward_box(
        self,
        features: dict[str, Tensor],
        proposals: list[Instances],
        targets: list[Instances] | None = None,
    ) -> dict[str, Tensor] | list[Instances]:
        if self.training:
            assert targets is not None
            return self._stage_losses([features[self.box_in_features[0]]], proposals, targets)
        last, found = self.box_predictor[-1], []
        limits = last.test_score_thresh, last.test_nms_thresh, last.test_topk_per_image
        for index, page in enumerate(proposals):
            maps = {name: level[index : index + 1] for name, level in features.items()}
            boxes, scores = score_regions(self, maps, page)
            scores = F.pad(scores, (0, 1))  # the background's column, which Detectron2 drops
            found.append(
                fast_rcnn_inference_single_image(boxes[:, 0], scores, page.image_size, *limits)[0]
            )
        return found

    def _run_stage(
        self, features: list[Tensor], proposals: list[Instances], stage: int
    ) -> tuple[Tensor, Tensor]:
        pooled = self.box_pooler(features, [page.proposal_boxes for page in proposals])
        return self.box_predictor[stage](self.box_head[stage](pooled, proposals))


class PageBoxHead(nn.Module):
    """Two layers over a region's samples and its place on the page."""

    _CELL_CHANNELS = 5 / 8  # the first layer holds most of a small detector's parameters

    def __init__(self, channels: int, width: int, gcn: bool) -> None:
        super().__init__()
        narrow = int(channels * self._CELL_CHANNELS)
        self.cells = nn.Linear(channels, narrow)
        self.content = nn.Linear(narrow * SidePooler.SIZE**2, width)
        self.place = nn.Sequential(nn.Linear(8, 64), nn.ReLU(True), nn.Linear(64, width))
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True)
        )
        self.graph = GraphLayer(width) if gcn else None

    def forward(self, pooled: Tensor, proposals: list[Instances]) -> Tensor:
        """(R, C, 7, 7) samples to (R, width) box features."""
        cells = self.cells(pooled.permute(0, 2, 3, 1).reshape(-1, self.cells.in_features)).relu()
        content = self.content(cells.view(-1, self.content.in_features))
        x = self.mix(content + self.place(_geometry(proposals)))
        if self.graph is None:
            return x
        pages = x.split([len(page) for page in proposals]) if proposals[1:] else [x]
        return torch.cat([self.graph(page) for page in pages])


def _geometry(proposals: list[Instances]) -> Tensor:
    """(R, 8) features of position and size, which tell a running head from a heading."""
    boxes = torch.cat([page.proposal_boxes.tensor for page in proposals])
    if len(proposals) == 1:  # as in a trace, which needs the page's size as a tensor
        extents = page_extent(proposals[0].image_size, boxes)
    else:
        extents = page_extents([page.image_size for page in proposals], boxes)
        extents = extents[page_numbers(proposals, boxes.device)]
    unit = boxes / extents * 4 - 2
    sizes = side_steps(boxes).log() * 2 - 4
    return torch.cat([unit, (unit[:, :2] + unit[:, 2:]).abs() - 2, sizes], dim=1)


class GraphLayer(nn.Module):
    """A residual graph convolution over the cosine graph of one page. It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width, width))

    def forward(self, nodes: Tensor) -> Tensor:
        """(n, width) box features of one page, to the same shape."""
        unit = F.normalize(nodes, dim=1)
        edges = (unit @ unit.T).relu()
        scale = edges.sum(dim=1).clamp(min=1e-6).rsqrt()
        return nodes + F.linear((scale[:, None] * edges * scale) @ nodes, self.weight)


class SideShifts:
    """Box deltas that move each side, in the pooler's steps. Replaces ``Box2BoxTransform``."""

    weights = (1.0, 1.0, 1.0, 1.0)

    def apply_deltas(self, deltas: Tensor, boxes: Tensor) -> Tensor:
        """(R, 4) boxes, with each side moved by its delta, and at least half a pixel wide."""
        if not torch.jit.is_tracing():
            # Detectron2 asserts on a NaN box, before the loss that it spoils could be named.
            deltas = deltas.nan_to_num(0, 0, 0)
        first, last = (boxes + deltas * torch.cat([side_steps(boxes)] * 2, dim=1)).split(2, dim=1)
        return torch.cat([first, torch.maximum(last, first + 0.5)], dim=1)


class PageOutputs(FastRCNNOutputLayers):
    """Class scores that also say how well the refined box fits, so that tight boxes rank first."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())

    def region_losses(
        self, logits: Tensor, deltas: Tensor, boxes: Tensor, labels: Tensor, gt_boxes: Tensor
    ) -> dict[str, Tensor]:
        """From R regions' outputs, the (R, 4) boxes that those give, and their targets."""
        foreground = labels < self.num_classes
        errors = giou_loss(boxes, gt_boxes) * foreground

        # Soft labels: the class's target rises from 0 at a GIoU of 0.25 to 1 at 0.95.
        fit = (((0.75 - errors.detach()) / 0.7).clamp(0, 1) * foreground)[:, None]
        targets = F.one_hot(labels, self.num_classes + 1) * fit
        targets[:, -1:] = 1 - fit
        count = max(len(labels), 1)
        errors = errors + 0 * deltas.sum(dim=1)  # so that a NaN shows in this loss
        return {
            "loss_cls": F.cross_entropy(logits, targets, reduction="sum") / count,
            "loss_box_reg": errors.sum() / count * self.loss_weight["loss_box_reg"],
        }
