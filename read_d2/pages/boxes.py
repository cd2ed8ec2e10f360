"""The geometry of boxes, which are (n, 4) arrays of x0, y0, x1, y1."""

import numpy as np
from numpy.typing import NDArray


def intersections(boxes: NDArray, others: NDArray) -> NDArray:
    """(n, m) shared areas."""
    (x0, y0, x1, y1), (u0, v0, u1, v1) = boxes.T[:, :, None], others.T
    across, down = np.minimum(x1, u1) - np.maximum(x0, u0), np.minimum(y1, v1) - np.maximum(y0, v0)
    return across.clip(min=0) * down.clip(min=0)


def areas(boxes: NDArray) -> NDArray:
    return ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])).clip(min=1e-9)


def overlaps(boxes: NDArray, others: NDArray) -> NDArray:
    """(n, m) intersections over unions."""
    shared = intersections(boxes, others)
    return shared / (areas(boxes)[:, None] + areas(others) - shared)


def survivors(conflicts: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Flags on the boxes, given best first, that conflict with no better survivor."""
    alive = np.ones(len(conflicts), bool)
    for index in np.flatnonzero(np.triu(conflicts, 1).any(axis=1)):
        if alive[index]:
            alive[index + 1 :] &= ~conflicts[index, index + 1 :]
    return alive
