"""The seven spatial relations between a reference box and the box that follows it."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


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
TOLERANCE = 0.01
"""Edges closer than this share of the page count as level."""
BELOW = (Relation.BOTTOM, Relation.BOTTOM_LEFT, Relation.BOTTOM_RIGHT, Relation.WIDE_BOTTOM)


def relate(references: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.int64]:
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
