"""Lines up the student's and the teacher's tensors, and hands them to the losses."""

import math
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.layers import ShapeSpec
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.config import LOSSES
from graphkd_d2.distill.criterion import GraphCriterion, Regions
from graphkd_d2.distill.losses import feature_loss
from graphkd_d2.distill.teacher import Outputs, Teacher
from graphkd_d2.modeling.pooler import pool_evenly
from read_d2.pages.errors import InputError
from read_d2.pages.roles import FIGURES, role

_NODE_SIZE = 7  # a node is a region's features on a grid of 7 by 7


class Distiller(nn.Module):
    """Holds the training-only adapters, which are its only parameters."""

    @configurable
    def __init__(
        self,
        *,
        teacher: Teacher,
        criterion: GraphCriterion,
        classes: list[str],
        student_levels: dict[str, ShapeSpec],
        node_level: str,
        pyramid_levels: list[str],
    ) -> None:
        """
        Args:
            classes: The data's class names.
            node_level: The student's level from which the graph's nodes are pooled.
            pyramid_levels: The student's levels that the pyramid loss compares.
        """
        super().__init__()
        self.teacher, self.criterion = teacher, criterion
        self.student_levels, self.node_level = student_levels, node_level
        weights = criterion.weights
        indexes = weights["EDGE"] and criterion.indexing_threshold is not None
        self.classes = classes if weights["LOGIT"] or indexes else None
        if teacher.model and self.classes is not None:
            teacher.labels_in(classes)  # so that a wrong label map is refused before training
        compares_nodes = weights["TEXT"] or weights["NONTEXT"]
        self.node_adapter = self._adapter(node_level) if compares_nodes else None
        self.level_adapters = nn.ModuleDict(
            {name: self._adapter(name) for name in pyramid_levels if weights["FEATURE"]}
        )

    @classmethod
    def from_config(cls, cfg: CfgNode, student_levels: dict[str, ShapeSpec]) -> dict[str, Any]:
        graph, loss = cfg.GRAPHKD.GRAPH, cfg.GRAPHKD.LOSS
        if not cfg.GRAPHKD.CLASS_NAMES and cfg.DATASETS.TRAIN:
            _learn_classes(cfg.DATASETS.TRAIN[0])
        metadata = (
            MetadataCatalog.get(cfg.DATASETS.TRAIN[0]).as_dict() if cfg.DATASETS.TRAIN else {}
        )
        classes = list(cfg.GRAPHKD.CLASS_NAMES or metadata.get("thing_classes", []))
        text_classes = (
            graph.TEXT_CLASSES
            or [name for name in metadata.get("text_classes", []) if name in classes]
            or [name for name in classes if role(name) not in (None, "formula", *FIGURES)]
        )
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
            "student_levels": student_levels,
            "node_level": min(
                cfg.MODEL.ROI_HEADS.IN_FEATURES, key=lambda k: student_levels[k].stride
            ),
            "pyramid_levels": cfg.MODEL.RPN.IN_FEATURES,
        }

    def forward(self, student: Outputs, teacher: Outputs) -> dict[str, Tensor]:
        """The named, weighted distillation losses. The student's proposals carry ``gt_classes``."""
        name, partner = self.node_level, self._partner(self.node_level)
        students = _regions(student, name, self.student_levels[name].stride, self.node_adapter)
        teachers = _regions(teacher, partner, self.teacher.levels[partner].stride, None)
        labels = [page.gt_classes for page in student.proposals]
        with torch.autocast(student.logits.device.type, enabled=False):
            losses, counts = self.criterion(students, teachers, labels)
        get_event_storage().put_scalars(**counts)
        if weight := self.criterion.weights["FEATURE"]:
            losses[LOSSES["FEATURE"]] = weight * self._pyramid_loss(student, teacher)
        return losses

    def _pyramid_loss(self, student: Outputs, teacher: Outputs) -> Tensor:
        terms = []
        for name, adapter in self.level_adapters.items():
            partner = self._partner(name)
            levels = _unpadded(student, name, self.student_levels[name].stride)
            targets = _unpadded(teacher, partner, self.teacher.levels[partner].stride)
            for level, target in zip(levels, targets, strict=True):
                target = F.interpolate(target[None], level.shape[1:], mode="bilinear")[0]
                level, target = (x.permute(1, 2, 0).flatten(0, 1) for x in (level, target))
                terms.append(feature_loss(adapter(level).float(), target.float()))
        return torch.stack(terms).mean()

    def _partner(self, name: str) -> str:
        """The teacher's level whose stride is nearest to that of a student's level."""
        levels, stride = self.teacher.levels, self.student_levels[name].stride
        return min(levels, key=lambda other: abs(math.log(levels[other].stride / stride)))

    def _adapter(self, name: str) -> nn.Linear:
        """A 1x1 convolution to the partner's width; between equal widths, at first the identity."""
        target = self.teacher.levels[self._partner(name)]
        layer = nn.Linear(self.student_levels[name].channels, target.channels)
        nn.init.zeros_(layer.bias)
        if layer.in_features == layer.out_features:
            nn.init.eye_(layer.weight)
        return layer


def _regions(outputs: Outputs, name: str, stride: int, adapter: nn.Module | None) -> list[Regions]:
    """Each page's regions. The networks' own poolers are not used, as they may look elsewhere."""
    boxes = [page.proposal_boxes for page in outputs.proposals]
    pooled = pool_evenly(outputs.features[name], stride, boxes, _NODE_SIZE).flatten(1, 2)
    features = pooled.float()
    nodes = (adapter(pooled).float() if adapter else features).flatten(1)
    parts = (x.split([*map(len, boxes)]) for x in (features, nodes, outputs.logits.float()))
    return list(map(Regions, *parts))


def _unpadded(outputs: Outputs, name: str, stride: int) -> list[Tensor]:
    """Each page's (C, H, W) map of one level, without the batch's padding."""
    sizes = ([math.ceil(side / stride) for side in page.image_size] for page in outputs.proposals)
    return [x[:, :h, :w] for x, (h, w) in zip(outputs.features[name].unbind(), sizes, strict=True)]


def _learn_classes(dataset: str) -> None:
    """A set from ``register_coco_instances`` has no class names until it has been read."""
    if dataset in DatasetCatalog and not MetadataCatalog.get(dataset).get("thing_classes"):
        DatasetCatalog.get(dataset)
