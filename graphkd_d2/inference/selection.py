"""From the network's scored regions to one block for each part of the page."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphkd_d2.zoo.folder import Settings
from read_d2.pages.boxes import areas, intersections, overlaps, survivors
from read_d2.pages.layout import Layout
from read_d2.pages.nesting import INSIDE
from read_d2.pages.roles import FIGURES, role

LOWEST_SCORE = 0.01
"""Every score that ``detect`` gives lies above this, the usual threshold for measuring AP."""
_DUPLICATE = 0.6  # the IoU at which two confident blocks are the same
_GUESS_OVERLAP = 0.3  # a guess may share this much of the smaller box with a better block
_RIM = 0.3  # the share of its area that a block may give up to a small one at its edge
_MAX_CANDIDATES = 3000


def select_blocks(boxes: NDArray, scores: NDArray, settings: Settings) -> Layout:
    """Decide where there is a block, and then its class. The surest places come first.

    The choice goes by the sum of a region's class scores, so one that is torn between two classes
    counts as much as one that is not. A block then gets its own class's score, which says better
    whether it is right, but always enough to be kept by default.

    Args:
        boxes, scores: (R, 1 or K, 4) and (R, K), as a backend gives them.
    """
    regions, labels = np.arange(len(scores)), scores.argmax(axis=1)
    presence = scores.sum(axis=1).clip(max=1)
    found = Layout(boxes[regions, labels % boxes.shape[1]].astype(float), labels, scores=presence)
    real = (presence > settings.floor) & _have_area(found.boxes)
    ranking = np.argsort(-presence, kind="stable")
    ranking = ranking[real[ranking]][:_MAX_CANDIDATES]
    trimmed, keep = _tidied(found.take(ranking), settings)
    own = scores.max(axis=1)[ranking].clip(least_score(settings), 1)
    found = Layout(trimmed, labels[ranking], scores=own)
    return found.take(np.flatnonzero(keep)[: settings.max_blocks])


def least_score(settings: Settings) -> float:
    """A score that is just enough for a block to be kept by default."""
    return 1.01 * settings.floor + 1e-6


def default_threshold(settings: Settings) -> float:
    """The score above which ``detect`` keeps blocks by default, on the scale that users see."""
    return float(reported(settings.floor))


def second_guesses(boxes: NDArray, scores: NDArray, blocks: Layout, settings: Settings) -> Layout:
    """The other classes and boxes that the network proposes, scored below every one of ``blocks``.

    Args:
        blocks: What :func:`select_blocks` chose from these boxes and scores.
    """
    found = select(boxes, scores, settings.score_threshold / 100, settings.nms, settings.max_blocks)
    alike = overlaps(found.boxes, blocks.boxes) > settings.nms
    boxes, scores, labels = found.take(~(alike & (found.labels[:, None] == blocks.labels)).any(1))
    return Layout(boxes, labels, scores=0.999 * settings.floor * np.sqrt(scores))


def reported(scores: ArrayLike) -> NDArray:
    """Scores as users get them: in the same order, but all above ``LOWEST_SCORE``.

    The scores of second guesses follow the model's threshold. Without this, a user's threshold of
    0.01 would keep most of one model's, and none of another's.
    """
    return np.maximum(scores, LOWEST_SCORE + np.divide(scores, 2))


def select(boxes: NDArray, scores: NDArray, threshold: float, nms: float, limit: int) -> Layout:
    """Detectron2's last step: a threshold, NMS in each class, and a limit. Best first.

    Args:
        boxes, scores: (R, 1 or K, 4) and (R, K).
    """
    regions, labels = np.nonzero(scores > threshold)
    found = Layout(boxes[regions, labels % boxes.shape[1]], labels, scores=scores[regions, labels])
    found = found.take(np.argsort(-scores[regions, labels], kind="stable")[:_MAX_CANDIDATES])
    keep = _have_area(found.boxes)
    for label in np.flatnonzero(np.bincount(found.labels) > 1):
        same = np.flatnonzero(found.labels == label)
        keep[same] &= survivors(overlaps(found.boxes[same], found.boxes[same]) > nms)
    return found.take(np.flatnonzero(keep)[:limit])


def tidy(blocks: Layout, settings: Settings) -> Layout:
    """Of blocks given best first, those that neither repeat, hold nor lie in a better one."""
    boxes, keep = _tidied(blocks, settings)
    return replace(blocks, boxes=boxes).take(keep)


def _tidied(blocks: Layout, settings: Settings) -> tuple[NDArray, NDArray[np.bool_]]:
    """All the boxes, some of them trimmed, and flags on those that :func:`tidy` keeps."""
    confident, index = settings.score_threshold, settings.classes.index
    boxes, scores, labels = blocks
    shared, area, sure = intersections(boxes, boxes), areas(boxes), scores > confident
    inside = shared >= INSIDE * area  # like the other matrices: [outer, inner]
    same = overlaps(boxes, boxes) > _DUPLICATE
    conflicts = np.where(sure[:, None] & sure, inside | same, shared > _GUESS_OVERLAP * area)
    allowed = np.zeros_like(inside)
    for outer, inner in settings.nested:
        allowed |= (labels[:, None] == index(outer)) & (labels == index(inner))

    # A box drawn a little too large must not cost the running title or page number at its edge.
    at_rim = conflicts & ~allowed & (labels[:, None] != labels) & (area < _RIM * area[:, None])
    is_figure = np.array([role(name) in FIGURES for name in settings.classes])
    at_rim &= ~is_figure[labels, None] & (scores > confident / 3)
    for outer, inner in np.argwhere(at_rim):
        at_rim[outer, inner] = _without(boxes[outer], boxes[inner]) is not None
    allowed |= at_rim
    keep = survivors((conflicts | conflicts.T) & ~(allowed | allowed.T))
    boxes = boxes.copy()
    for outer, inner in np.argwhere(at_rim & keep[:, None] & keep):
        if (rest := _without(boxes[outer], boxes[inner])) is not None:
            boxes[outer] = rest
    return boxes, keep


def _without(outer: NDArray, inner: NDArray) -> NDArray | None:
    """The outer box with one side moved in past the inner; None unless that lies along the side."""
    (x0, y0, x1, y1), (u0, v0, u1, v1) = outer.tolist(), inner.tolist()
    width, height = x1 - x0, y1 - y0
    share, cut, thickness, rest = min(
        ((u1 - x0) / width, u1 - x0, u1 - u0, (u1, y0, x1, y1)),
        ((x1 - u0) / width, x1 - u0, u1 - u0, (x0, y0, u0, y1)),
        ((v1 - y0) / height, v1 - y0, v1 - v0, (x0, v1, x1, y1)),
        ((y1 - v0) / height, y1 - v0, v1 - v0, (x0, y0, x1, v0)),
    )
    return np.array(rest) if share < _RIM and 0 < cut < 1.3 * thickness else None


def _have_area(boxes: NDArray) -> NDArray[np.bool_]:
    return (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
