"""Equation 2 and the logit loss, over a batch of pages."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from graphkd_d2.config import LOSSES
from graphkd_d2.distill import graph, losses
from read_d2.pages.errors import InputError


class Regions(NamedTuple):
    """One network's view of a page's n shared proposals."""

    features: Tensor  # (n, cells, C), in this network's own channels
    nodes: Tensor  # (n, D): those in the teacher's channels, flattened
    logits: Tensor  # (n, K + 1), the background last


@dataclass(frozen=True)
class GraphCriterion:
    """The named, weighted losses. A weight of 0 leaves its loss out.

    Attributes:
        weights: For each name in ``LOSSES``.
        text_labels: The labels that count as text, beside the background; or None to split by the
            correlation of the teacher's cells.
        indexing_threshold, merging_distance: None switches that step off.
    """

    weights: dict[str, float]
    text_labels: tuple[int, ...] | None
    covariance_threshold: float
    indexing_threshold: float | None
    merging_distance: float | None
    node_distance: str
    edge_distance: str
    adaptive_text_weight: bool
    temperature: float

    def __post_init__(self) -> None:
        for name in (self.node_distance, self.edge_distance):
            if name not in losses.DISTANCES:
                raise InputError(f"unknown distance {name!r}: use one of {list(losses.DISTANCES)}")
        if self.temperature <= 0:
            raise InputError(f"the temperature must be positive, not {self.temperature}")

    def __call__(
        self, students: list[Regions], teachers: list[Regions], labels: list[Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, float]]:
        """The losses and the node counts, both averaged over the pages.

        Args:
            students, teachers: Each page's regions, as the two networks see them.
            labels: Each page's (n,) ground-truth classes, in which K is the background.
        """
        terms: dict[str, list[Tensor]] = defaultdict(list)
        weights, vertices, background = dict(self.weights), 0, students[0].logits.shape[1] - 1
        all_text = self.split([page.features for page in teachers], torch.cat(labels), background)
        pages = zip(students, teachers, labels, all_text.split([*map(len, labels)]), strict=True)
        for student, teacher, page_labels, is_text in pages:
            if weights["TEXT"] or weights["NONTEXT"]:
                text, nontext = losses.node_losses(
                    student.nodes, teacher.nodes, is_text, self.node_distance
                )
                terms["TEXT"].append(text)
                terms["NONTEXT"].append(nontext)
            if weights["EDGE"]:
                groups = self._vertices(teacher, page_labels, is_text)
                vertices += len(groups)
                # Not from the adapter's output, since it could learn to hide the difference.
                student_edges, teacher_edges = (
                    graph.cosine_edges(x.features.flatten(1), groups) for x in (student, teacher)
                )
                terms["EDGE"].append(
                    losses.edge_loss(student_edges, teacher_edges, self.edge_distance)
                )
            if weights["LOGIT"]:
                terms["LOGIT"].append(
                    losses.logit_loss(student.logits, teacher.logits, self.temperature)
                )

        if self.adaptive_text_weight:
            weights["TEXT"] *= float(losses.text_ratio(all_text))
        texts = int(all_text.sum())
        counts = {"text": texts, "nontext": len(all_text) - texts, "merged": vertices}
        return (
            {LOSSES[k]: weights[k] * torch.stack(x).mean() for k, x in terms.items() if weights[k]},
            {f"graph/{name}_nodes": count / len(labels) for name, count in counts.items()},
        )

    def split(self, teacher_features: list[Tensor], labels: Tensor, background: int) -> Tensor:
        """(R,) flags on the text nodes, from each page's features and the batch's (R,) labels."""
        if self.text_labels is None:
            correlations = torch.cat([graph.cell_correlation(page) for page in teacher_features])
            is_text = correlations > self.covariance_threshold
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
