"""A page as READ's binary tree: the order of its boxes, and the relation of each to those before.

Every merge joins one leaf to what has been merged so far, so the tree is a chain, held as arrays.
Boxes here are (n, 4), on a page that is scaled to the unit square.
"""

from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.layout import Layout
from read_d2.pages.order import xy_cut

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Reference = Literal["union", "previous"]
"""What a leaf is placed against: all earlier leaves, as in the paper, or only the last of them."""

TOLERANCE = 0.01
"""Edges closer than this share of the page count as level."""
_MARGIN = 0.1  # Running heads and feet lie within this share of the page's top and bottom.
_PAGE = np.array([0.0, 0.0, 1.0, 1.0])


class Relation(IntEnum):
    """Where a box lies, seen from its reference. Stored generators depend on the numbers."""

    RIGHT = 0
    LEFT = 1
    BOTTOM = 2
    BOTTOM_LEFT = 3
    BOTTOM_RIGHT = 4
    ENCLOSED = 5
    WIDE_BOTTOM = 6


LEAF = len(Relation)
"""The node classifier's eighth answer: the node does not split."""
_BELOW = (Relation.BOTTOM, Relation.BOTTOM_LEFT, Relation.BOTTOM_RIGHT, Relation.WIDE_BOTTOM)


class Hierarchy(NamedTuple):
    """The leaves of one page in merge order.

    Attributes:
        relations: (n,) of each leaf to its reference. The first is enclosed by the page.
        offsets: (n, 2) from the reference's nearest corner to the leaf's top left.
    """

    boxes: Floats
    labels: Integers
    relations: Integers
    offsets: Floats

    @classmethod
    def from_layout(
        cls, page: Layout, order: str = "rows", reference: Reference = "union"
    ) -> "Hierarchy":
        """Build the tree, taking the boxes by ``"rows"`` or by ``"columns"``."""
        indices = (row_order if order == "rows" else column_order)(page.unit_boxes)
        boxes = earlier = page.unit_boxes[indices]
        if reference == "union":
            earlier = np.hstack(
                [np.minimum.accumulate(boxes[:, :2]), np.maximum.accumulate(boxes[:, 2:])]
            )
        references = np.vstack([_PAGE, earlier])[:-1]
        relations = relate(references, boxes)
        relations[:1] = Relation.ENCLOSED
        offsets = boxes[:, :2] - _corner(references, relations)
        return cls(boxes, page.labels[indices], relations, offsets)


def row_order(boxes: Floats) -> Integers:
    """The paper's scan: top to bottom, and left to right among boxes whose tops are level."""
    rows, top = np.empty(len(boxes)), -np.inf
    for index in np.argsort(boxes[:, 1]):
        if boxes[index, 1] > top + TOLERANCE:
            top = boxes[index, 1]
        rows[index] = top
    return np.lexsort((boxes[:, 0], rows))


def column_order(boxes: Floats) -> Integers:
    """Running heads, then each column from top to bottom, then running feet."""
    # Scanned regions reach slightly into their neighbours, which would close every gutter.
    inset = np.minimum((boxes[:, 2:] - boxes[:, :2]) * (0.08, 0.25), (0.02, 0.006))
    cores = boxes + np.hstack([inset, -inset])
    in_head, in_foot = cores[:, 3] <= _MARGIN, cores[:, 1] > 1 - _MARGIN
    body = cores[~in_head & ~in_foot]
    in_head &= cores[:, 3] < body[:, 1].min(initial=1)
    in_foot &= cores[:, 1] > body[:, 3].max(initial=0)
    zones = map(np.flatnonzero, (in_head, ~in_head & ~in_foot, in_foot))
    return np.concatenate([zone[xy_cut(cores[zone])] for zone in zones])


def relate(references: Floats, boxes: Floats) -> Integers:
    """Return the relation of each of (n, 4) unit boxes to its reference."""
    a, b = references.T, boxes.T
    sizes = b[2:] - b[:2]
    shared = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    enclosed = (shared >= 0).all(0) & (shared.prod(0) >= 0.9 * sizes.prod(0))
    below = b[1] >= a[3] - np.minimum(TOLERANCE, np.minimum(sizes[1], a[3] - a[1]) / 2)
    over_left, over_right = b[0] < a[0] - TOLERANCE, b[2] > a[2] + TOLERANCE
    rules = {
        Relation.ENCLOSED: enclosed,
        Relation.WIDE_BOTTOM: below & over_left & over_right,
        Relation.BOTTOM_LEFT: below & over_left,
        Relation.BOTTOM_RIGHT: below & over_right,
        Relation.BOTTOM: below,
        Relation.RIGHT: b[0] + b[2] >= a[0] + a[2],
    }
    return np.select(list(rules.values()), list(rules), Relation.LEFT).astype(np.int64)


def place(sizes: Floats, relations: Integers, offsets: Floats, reference: Reference) -> Floats:
    """Turn the (pages, leaves, ...) arrays of several trees into (pages, leaves, 4) unit boxes."""
    boxes = np.empty((*relations.shape, 4))
    references = np.tile(_PAGE, (len(boxes), 1))
    for step in range(boxes.shape[1]):
        low = _corner(references, relations[:, step]) + offsets[:, step]
        high = low + sizes[:, step]
        boxes[:, step] = np.hstack([low, high])
        if step and reference == "union":
            low, high = np.minimum(low, references[:, :2]), np.maximum(high, references[:, 2:])
        references = np.hstack([low, high])
    return boxes


def _corner(references: Floats, relations: Integers) -> Floats:
    x0, y0, x1, y1 = references.T
    x, y = (
        np.where(relations == Relation.RIGHT, x1, x0),
        np.where(np.isin(relations, _BELOW), y1, y0),
    )
    return np.stack([x, y], 1)
