"""The order in which a page's boxes join its hierarchy. Boxes are (n, 4), on the unit page."""

import numpy as np
from numpy.typing import NDArray

from read_d2.generator.relations import TOLERANCE

Boxes = NDArray[np.float64]
Indices = NDArray[np.int64]

_MARGIN = 0.1  # Running heads and feet lie within this share of the page's top and bottom.


def row_order(boxes: Boxes) -> Indices:
    """The paper's scan: top to bottom, and left to right among boxes whose tops are level."""
    rows, top = np.empty(len(boxes)), -np.inf
    for index in np.argsort(boxes[:, 1]):
        if boxes[index, 1] > top + TOLERANCE:
            top = boxes[index, 1]
        rows[index] = top
    return np.lexsort((boxes[:, 0], rows))


def column_order(boxes: Boxes) -> Indices:
    """Reading order by recursive cuts: each column is finished before the next begins."""
    if not len(boxes):
        return np.empty(0, np.int64)
    # Scanned regions reach slightly into their neighbours, which would close every gutter.
    inset = np.minimum((boxes[:, 2:] - boxes[:, :2]) * (0.08, 0.25), (0.02, 0.006))
    cores = boxes + np.hstack([inset, -inset])
    everything = np.arange(len(boxes))
    zones = (cores[:, 3] > _MARGIN).astype(int) + (cores[:, 1] > 1 - _MARGIN)
    strips = _cut(cores, everything, 1)
    head = [strips.pop(0)] if (zones[strips[0]] == 0).all() else []
    foot = [strips.pop()] if strips and (zones[strips[-1]] == 2).all() else []
    pending = [*foot, *([np.concatenate(strips)] if strips else []), *head]
    order = []
    while pending:
        group = pending.pop()
        parts = _cut(cores, group, 0)
        if len(parts) == 1:
            parts = _bands(cores, group)
        if len(parts) == 1:
            order.append(group[row_order(boxes[group])])
        else:
            pending += reversed(parts)
    return np.concatenate(order)


def _cut(boxes: Boxes, group: Indices, axis: int) -> list[Indices]:
    """Split a group at every gap along x (axis 0) or y (axis 1)."""
    group = group[np.argsort(boxes[group, axis], kind="stable")]
    reach = np.maximum.accumulate(boxes[group, axis + 2])
    return np.split(group, np.flatnonzero(boxes[group[1:], axis] > reach[:-1]) + 1)


def _bands(boxes: Boxes, group: Indices) -> list[Indices]:
    """Split into horizontal strips, keeping together those that a gutter runs through."""
    first, *strips = _cut(boxes, group, 1)
    bands = [first]
    for strip in strips:
        joined = np.concatenate([bands[-1], strip])
        if len(_cut(boxes, bands[-1], 0)) > 1 and len(_cut(boxes, joined, 0)) > 1:
            bands[-1] = joined
        else:
            bands.append(strip)
    return bands


ORDERS = {"rows": row_order, "columns": column_order}
