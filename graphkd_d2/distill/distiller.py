"""Lines up the student's and the teacher's tensors, and hands them to the losses."""

import math
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import MetadataCatalog
from detectron2.layers import ShapeSpec
from detectron2.utils.events import get_event_storage
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.distill.criterion import GraphCriterion, Regions
from graphkd_d2.distill.first_stage import FirstStage
from graphkd_d2.distill.losses import feature_loss
from graphkd_d2.distill.teacher import Lesson, Teacher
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
        pooled_channels: int,
        levels: dict[str, ShapeSpec],
        feature_weight: float,
    ) -> None:
        """
        Args:
            pooled_channels: The width of the student's pooled features.
            levels: The student's levels that the pyramid loss compares.
        """
        super().__init__()
        self.teacher, self.criterion, self.classes = teacher, criterion, classes
        self.feature_weight = feature_weight
        teacher_levels, teacher_channels = teacher.shapes
        self.node_adapter = (
            _adapter(pooled_channels, teacher_channels) if criterion.compares_features else None
        )
        # For each student level, its stride and the teacher's level of the nearest stride.
        self.pairs: dict[str, tuple[int, str]] = {}
        self.level_adapters = nn.ModuleDict()
        for name, shape in levels.items() if feature_weight else ():
            gaps = {k: abs(math.log(v.stride / shape.stride)) for k, v in teacher_levels.items()}
            partner = min(gaps, key=gaps.__getitem__)
            self.pairs[name] = shape.stride, partner
            self.level_adapters[name] = _adapter(shape.channels, teacher_levels[partner].channels)

    @classmethod
    def from_config(
        cls, cfg: CfgNode, student_levels: dict[str, ShapeSpec], pooled_level: str
    ) -> dict[str, Any]:
        graph, loss = cfg.GRAPHKD.GRAPH, cfg.GRAPHKD.LOSS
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
            text_labels=tuple(map(classes.index, text_classes)) if by_label else None,
            covariance_threshold=graph.COVARIANCE_THRESHOLD,
            indexing_threshold=graph.INDEXING_THRESHOLD if graph.INDEXING else None,
            merging_distance=graph.MERGING_DISTANCE if graph.MERGING else None,
            node_distance=loss.NODE_DISTANCE,
            edge_distance=loss.EDGE_DISTANCE,
            nontext_weight=loss.NONTEXT_WEIGHT,
            text_weight=loss.TEXT_WEIGHT,
            adaptive_text_weight=loss.ADAPTIVE_TEXT_WEIGHT,
            edge_weight=loss.EDGE_WEIGHT,
            logit_weight=loss.LOGIT_WEIGHT,
            temperature=loss.TEMPERATURE,
        )
        return {
            "teacher": Teacher.from_config(cfg),
            "criterion": criterion,
            "classes": classes,
            "pooled_channels": student_levels[pooled_level].channels,
            "levels": {name: student_levels[name] for name in cfg.MODEL.RPN.IN_FEATURES},
            "feature_weight": loss.FEATURE_WEIGHT,
        }

    def loaded_teacher(self, device: torch.device) -> Teacher:
        """The teacher, which the first call loads and checks."""
        if self.teacher.model is None:
            self.teacher.load(
                device, self.classes if self.criterion.needs_teacher_classes else None
            )
        return self.teacher

    def forward(
        self,
        features: dict[str, Tensor],
        image_sizes: list[tuple[int, int]],
        stage: FirstStage,
        labels: list[Tensor],
        lesson: Lesson,
    ) -> dict[str, Tensor]:
        """The distillation losses, from the student's tensors and the teacher's lesson."""
        ours, theirs = stage.pooled, lesson.pooled
        if ours.shape[2:] != theirs.shape[2:]:
            size = min(ours.shape[2], theirs.shape[2])
            ours, theirs = (F.adaptive_avg_pool2d(x, size) for x in (ours, theirs))
        ours, theirs = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in (ours, theirs))
        if self.node_adapter is not None:
            ours = self.node_adapter(ours)
        counts = [len(page) for page in labels]
        with torch.autocast(ours.device.type, enabled=False):
            students = _by_page(ours, stage.logits, counts)
            losses, nodes = self.criterion(
                students, _by_page(theirs, lesson.logits, counts), labels
            )
        get_event_storage().put_scalars(**nodes)
        if self.feature_weight:
            pyramid = self._pyramid_loss(features, image_sizes, lesson)
            losses["loss_kd_feature"] = self.feature_weight * pyramid
        return losses

    def _pyramid_loss(
        self, features: dict[str, Tensor], image_sizes: list[tuple[int, int]], lesson: Lesson
    ) -> Tensor:
        terms = []
        for name, (stride, partner) in self.pairs.items():
            teacher_stride = self.teacher.shapes[0][partner].stride
            for page, level in enumerate(features[name].unbind()):
                ours = _unpadded(level, image_sizes[page], stride)
                theirs = lesson.features[partner][page]
                theirs = _unpadded(theirs, lesson.image_sizes[page], teacher_stride)
                theirs = F.interpolate(theirs[None], ours.shape[1:], mode="bilinear")[0]
                ours, theirs = (x.permute(1, 2, 0).flatten(0, 1) for x in (ours, theirs))
                terms.append(feature_loss(self.level_adapters[name](ours).float(), theirs.float()))
        return torch.stack(terms).mean()


def _adapter(in_channels: int, out_channels: int) -> nn.Linear:
    """A 1x1 convolution on channels-last features; between equal widths, at first the identity."""
    layer = nn.Linear(in_channels, out_channels)
    nn.init.zeros_(layer.bias)
    if in_channels == out_channels:
        nn.init.eye_(layer.weight)
    return layer


def _by_page(features: Tensor, logits: Tensor, counts: list[int]) -> list[Regions]:
    return list(map(Regions, features.float().split(counts), logits.float().split(counts)))


def _unpadded(level: Tensor, image_size: tuple[int, int], stride: int) -> Tensor:
    height, width = (math.ceil(side / stride) for side in image_size)
    return level[:, :height, :width]
