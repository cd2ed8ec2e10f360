"""The geometry of boxes, which are (n, 4) arrays of x0, y0, x1, y1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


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


def enclosing(boxes: NDArray) -> NDArray:
    """(4,): the smallest box around one or more boxes."""
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def turned(boxes: NDArray, turns: int, size: tuple[float, float] = (0, 0)) -> NDArray:
    """Where boxes lie once their page has been given some quarter turns anticlockwise.

    Args:
        size: The page's width and height before it is turned.
    """
    width, height = size
    for _ in range(turns % 4):
        boxes = boxes[:, [1, 2, 3, 0]] * (1, -1, 1, -1) + (0, width, 0, width)
        width, height = height, width
    return boxes


def components(count: int, links: ArrayLike) -> NDArray[np.integer]:
    """(count,): a number from 0 that indices share if (m, 2) pairs of them link them."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and an ordinary page needs none

    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    return csgraph.connected_components(graph)[1]


def connected(count: int, links: NDArray) -> list[NDArray[np.int64]]:
    """The indices in each of the :func:`components`."""
    numbers = components(count, links)
    return [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
