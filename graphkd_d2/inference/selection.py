"""From the network's scored boxes to one block for each part of the page."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.boxes import areas, intersections, overlaps, survivors
from read_d2.pages.layout import Layout
from read_d2.pages.nesting import INSIDE

CONFIDENT = 0.35
"""Tidying blocks that score less than this begins to cost AP."""
_DUPLICATE = 0.6
_MAX_CANDIDATES = 3000


def select(boxes: NDArray, scores: NDArray, threshold: float, nms: float, limit: int) -> Layout:
    """Detectron2's last step: a threshold, NMS in each class, and a limit. Best first.

    Args:
        boxes, scores: (R, 1 or K, 4) and (R, K).
    """
    regions, labels = np.nonzero(scores > threshold)
    found = Layout(boxes[regions, labels % boxes.shape[1]], labels, scores=scores[regions, labels])
    found = found.take(np.argsort(-scores[regions, labels], kind="stable")[:_MAX_CANDIDATES])
    keep = (found.boxes[:, 2:] > found.boxes[:, :2]).all(axis=1)
    for label in np.flatnonzero(np.bincount(found.labels) > 1):
        same = np.flatnonzero(found.labels == label)
        keep[same] &= survivors(overlaps(found.boxes[same], found.boxes[same]) > nms)
    return found.take(np.flatnonzero(keep)[:limit])


def tidy(blocks: Layout, confident: float, nested: Sequence[tuple[int, int]]) -> Layout:
    """Of confident blocks, given best first, keep none that repeats, holds or is in a better one.

    A loser is not dropped, but has its score scaled to below ``confident``: under that threshold
    the caller has asked for second guesses.

    Args:
        nested: The outer and inner labels of blocks that may lie inside each other.
    """
    boxes, scores, labels = blocks.take(blocks.scores > confident)
    inside = intersections(boxes, boxes) >= INSIDE * areas(boxes)  # [outer, inner]
    allowed = np.zeros_like(inside)
    for outer, inner in nested:
        allowed |= (labels[:, None] == outer) & (labels == inner)
    conflicts = (inside | (overlaps(boxes, boxes) > _DUPLICATE)) & ~(allowed | allowed.T)
    ranked = blocks.scores.copy()
    # No lower than need be: a model with a low threshold is often right at its second guess.
    demoted = np.minimum(scores * CONFIDENT, confident * 0.9999)
    ranked[: len(scores)] = np.where(survivors(conflicts | conflicts.T), scores, demoted)
    return replace(blocks, scores=ranked)
