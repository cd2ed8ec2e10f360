"""Equation 2 and the logit loss, over a batch of pages."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from graphkd_d2.distill import graph, losses
from read_d2.pages.errors import InputError


class Regions(NamedTuple):
    """One network's view of a page's n shared proposals."""

    features: Tensor  # (n, cells, C)
    logits: Tensor  # (n, K + 1), the background last


@dataclass(frozen=True)
class GraphCriterion:
    """The named, weighted losses. A weight of 0 leaves its loss out.

    Attributes:
        text_labels: The labels that count as text, beside the background; or None to split by the
            correlation of the teacher's cells.
        indexing_threshold, merging_distance: None switches that step off.
    """

    text_labels: tuple[int, ...] | None
    covariance_threshold: float
    indexing_threshold: float | None
    merging_distance: float | None
    node_distance: str
    edge_distance: str
    nontext_weight: float
    text_weight: float
    adaptive_text_weight: bool
    edge_weight: float
    logit_weight: float
    temperature: float

    def __post_init__(self) -> None:
        for name in (self.node_distance, self.edge_distance):
            if name not in losses.DISTANCES:
                raise InputError(f"unknown distance {name!r}: use one of {list(losses.DISTANCES)}")
        if self.temperature <= 0:
            raise InputError(f"the temperature must be positive, not {self.temperature}")

    @property
    def compares_features(self) -> bool:
        return bool(self.nontext_weight or self.text_weight or self.edge_weight)

    @property
    def needs_teacher_classes(self) -> bool:
        return bool(self.logit_weight or (self.edge_weight and self.indexing_threshold is not None))

    def __call__(
        self, students: list[Regions], teachers: list[Regions], labels: list[Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, float]]:
        """The losses and the node counts, both averaged over the pages.

        Args:
            students, teachers: Each page's regions, as the two networks see them.
            labels: Each page's (n,) ground-truth classes, in which K is the background.
        """
        terms: dict[str, list[Tensor]] = defaultdict(list)
        splits, vertices = [], 0
        for student, teacher, page_labels in zip(students, teachers, labels, strict=True):
            is_text = self.split(teacher.features, page_labels, student.logits.shape[1] - 1)
            splits.append(is_text)
            nodes = student.features.flatten(1), teacher.features.flatten(1)
            if self.text_weight or self.nontext_weight:
                text, nontext = losses.node_losses(*nodes, is_text, self.node_distance)
                terms["node_text"].append(text)
                terms["node_nontext"].append(nontext)
            if self.edge_weight:
                groups = self._vertices(teacher, page_labels, is_text)
                vertices += len(groups)
                student_edges, teacher_edges = (graph.cosine_edges(x, groups) for x in nodes)
                terms["edge"].append(
                    losses.edge_loss(student_edges, teacher_edges, self.edge_distance)
                )
            if self.logit_weight:
                logit = losses.logit_loss(student.logits, teacher.logits, self.temperature)
                terms["logit"].append(logit)

        is_text = torch.cat(splits)
        ratio = float(losses.text_ratio(is_text)) if self.adaptive_text_weight else 1.0
        weights = {
            "node_text": self.text_weight * ratio,
            "node_nontext": self.nontext_weight,
            "edge": self.edge_weight,
            "logit": self.logit_weight,
        }
        counts = {"text": int(is_text.sum()), "nontext": int((~is_text).sum()), "merged": vertices}
        return (
            {f"loss_kd_{k}": w * torch.stack(terms[k]).mean() for k, w in weights.items() if w},
            {f"graph/{name}_nodes": count / len(labels) for name, count in counts.items()},
        )

    def split(self, teacher_features: Tensor, labels: Tensor, background: int) -> Tensor:
        """(n,) flags on the text nodes."""
        if self.text_labels is None:
            is_text = graph.cell_correlation(teacher_features) > self.covariance_threshold
        else:
            is_text = torch.isin(labels, labels.new_tensor(self.text_labels))
        return is_text | (labels == background)

    def _vertices(self, teacher: Regions, labels: Tensor, is_text: Tensor) -> Tensor:
        """(m, n) weights that make the graph's vertices from the page's nodes."""
        plain = is_text
        if self.indexing_threshold is not None:
            plain = is_text & ~graph.index_nodes(teacher.logits, labels, self.indexing_threshold)
        if self.merging_distance is not None:
            return graph.group_nodes(teacher.features.flatten(1), plain, self.merging_distance)
        singles = torch.eye(len(labels), device=labels.device, dtype=teacher.features.dtype)
        # Indexing without merging is the paper's Algorithm 2: plain text has no edges.
        return singles if self.indexing_threshold is None else singles[~plain]
