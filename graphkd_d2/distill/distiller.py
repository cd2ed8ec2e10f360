"""Lines up the student's and the teacher's tensors, and hands them to the losses."""

import math
from functools import partial
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.layers import ShapeSpec
from detectron2.modeling.roi_heads import Res5ROIHeads, ROIHeads
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.config import LOSSES
from graphkd_d2.distill.criterion import GraphCriterion, Regions
from graphkd_d2.distill.losses import feature_loss
from graphkd_d2.distill.teacher import Outputs, Teacher
from read_d2.pages.errors import InputError


class Distiller(nn.Module):
    """Holds the training-only adapters, which are its only parameters."""

    @configurable
    def __init__(
        self,
        *,
        teacher: Teacher,
        criterion: GraphCriterion,
        classes: list[str],
        heads: ROIHeads,
        student_levels: dict[str, ShapeSpec],
        compared_levels: list[str],
    ) -> None:
        """
        Args:
            classes: The data's class names.
            heads: The student's, whose pooler gives its nodes.
            compared_levels: The student's levels that the pyramid loss compares.
        """
        super().__init__()
        self.teacher, self.criterion, self.pool = teacher, criterion, partial(_pool, heads)
        weights, teacher_levels = criterion.weights, teacher.levels
        indexes = weights["EDGE"] and criterion.indexing_threshold is not None
        self.classes = classes if weights["LOGIT"] or indexes else None
        if teacher.model and self.classes is not None:
            teacher.labels_in(classes)  # so that a wrong label map is refused before training
        self.node_adapter = None
        if weights["TEXT"] or weights["NONTEXT"] or weights["EDGE"]:
            target = teacher_levels[teacher.cfg.MODEL.ROI_HEADS.IN_FEATURES[0]]
            self.node_adapter = _adapter(student_levels[heads.in_features[0]], target)
        # For each student level, its stride and the teacher's level of the nearest stride.
        self.pairs: dict[str, tuple[int, str]] = {}
        self.level_adapters = nn.ModuleDict()
        for name in compared_levels if weights["FEATURE"] else ():
            shape = student_levels[name]
            gaps = {k: abs(math.log(v.stride / shape.stride)) for k, v in teacher_levels.items()}
            partner = min(gaps, key=gaps.__getitem__)
            self.pairs[name] = shape.stride, partner
            self.level_adapters[name] = _adapter(shape, teacher_levels[partner])

    @classmethod
    def from_config(
        cls, cfg: CfgNode, student_levels: dict[str, ShapeSpec], heads: ROIHeads
    ) -> dict[str, Any]:
        graph, loss = cfg.GRAPHKD.GRAPH, cfg.GRAPHKD.LOSS
        if not cfg.GRAPHKD.CLASS_NAMES and cfg.DATASETS.TRAIN:
            _learn_classes(cfg.DATASETS.TRAIN[0])
        metadata = (
            MetadataCatalog.get(cfg.DATASETS.TRAIN[0]).as_dict() if cfg.DATASETS.TRAIN else {}
        )
        classes = list(cfg.GRAPHKD.CLASS_NAMES or metadata.get("thing_classes", []))
        text_classes = graph.TEXT_CLASSES or [
            name for name in metadata.get("text_classes", []) if name in classes
        ]
        if graph.SPLITTER not in ("label", "covariance"):
            raise InputError(f"GRAPHKD.GRAPH.SPLITTER is label or covariance, not {graph.SPLITTER}")
        if unknown := [name for name in text_classes if name not in classes]:
            raise InputError(f"GRAPHKD.GRAPH.TEXT_CLASSES: {unknown} are not among {classes}")
        by_label = graph.SPLITTER == "label" and text_classes
        criterion = GraphCriterion(
            weights={name: loss[f"{name}_WEIGHT"] for name in LOSSES},
            text_labels=tuple(map(classes.index, text_classes)) if by_label else None,
            covariance_threshold=graph.COVARIANCE_THRESHOLD,
            indexing_threshold=graph.INDEXING_THRESHOLD if graph.INDEXING else None,
            merging_distance=graph.MERGING_DISTANCE if graph.MERGING else None,
            node_distance=loss.NODE_DISTANCE,
            edge_distance=loss.EDGE_DISTANCE,
            adaptive_text_weight=loss.ADAPTIVE_TEXT_WEIGHT,
            temperature=loss.TEMPERATURE,
        )
        return {
            "teacher": Teacher.from_config(cfg),
            "criterion": criterion,
            "classes": classes,
            "heads": heads,
            "student_levels": student_levels,
            "compared_levels": cfg.MODEL.RPN.IN_FEATURES,
        }

    def forward(self, student: Outputs, teacher: Outputs) -> dict[str, Tensor]:
        """The named, weighted distillation losses. The student's proposals carry ``gt_classes``."""
        pooled = self.pool(student), _pool(self.teacher.load().roi_heads, teacher)
        size = min(x.shape[2] for x in pooled)
        resized = (x if x.shape[2] == size else F.adaptive_avg_pool2d(x, size) for x in pooled)
        student_nodes, teacher_nodes = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in resized)
        if self.node_adapter is not None:
            student_nodes = self.node_adapter(student_nodes)
        with torch.autocast(student_nodes.device.type, enabled=False):
            losses, counts = self.criterion(
                _by_page(student_nodes, student),
                _by_page(teacher_nodes, teacher),
                [page.gt_classes for page in student.proposals],
            )
        get_event_storage().put_scalars(**counts)
        if weight := self.criterion.weights["FEATURE"]:
            losses[LOSSES["FEATURE"]] = weight * self._pyramid_loss(student, teacher)
        return losses

    def _pyramid_loss(self, student: Outputs, teacher: Outputs) -> Tensor:
        terms = []
        for name, (stride, partner) in self.pairs.items():
            targets = _unpadded(teacher, partner, self.teacher.levels[partner].stride)
            for level, target in zip(_unpadded(student, name, stride), targets, strict=True):
                target = F.interpolate(target[None], level.shape[1:], mode="bilinear")[0]
                level, target = (x.permute(1, 2, 0).flatten(0, 1) for x in (level, target))
                terms.append(feature_loss(self.level_adapters[name](level).float(), target.float()))
        return torch.stack(terms).mean()


def _adapter(student: ShapeSpec, teacher: ShapeSpec) -> nn.Linear:
    """A 1x1 convolution on channels-last features; between equal widths, at first the identity."""
    layer = nn.Linear(student.channels, teacher.channels)
    nn.init.zeros_(layer.bias)
    if student.channels == teacher.channels:
        nn.init.eye_(layer.weight)
    return layer


def _pool(heads: ROIHeads, outputs: Outputs) -> Tensor:
    """The (R, C, h, w) features of the proposals, from a network's own box pooler."""
    pooler = heads.pooler if isinstance(heads, Res5ROIHeads) else heads.box_pooler
    maps = [outputs.features[name] for name in heads.in_features]
    return pooler(maps, [page.proposal_boxes for page in outputs.proposals])


def _by_page(nodes: Tensor, outputs: Outputs) -> list[Regions]:
    counts = [len(page) for page in outputs.proposals]
    return list(map(Regions, nodes.float().split(counts), outputs.logits.float().split(counts)))


def _unpadded(outputs: Outputs, name: str, stride: int) -> list[Tensor]:
    """Each page's (C, H, W) map of one level, without the batch's padding."""
    sizes = ([math.ceil(side / stride) for side in page.image_size] for page in outputs.proposals)
    return [x[:, :h, :w] for x, (h, w) in zip(outputs.features[name].unbind(), sizes, strict=True)]


def _learn_classes(dataset: str) -> None:
    """A set from ``register_coco_instances`` has no class names until it has been read."""
    if dataset in DatasetCatalog and not MetadataCatalog.get(dataset).get("thing_classes"):
        DatasetCatalog.get(dataset)
