"""Cleaning up decoded pages: clip, snap near-aligned edges, remove overlaps, drop slivers."""

import numpy as np

from read_d2.generator.network import Drafts

SNAP = 0.003
"""A left or right edge within this share of the page of an earlier one moves onto it."""
_MIN_LEFT = 0.25  # A box is dropped if removing its overlaps leaves less of its area.


def clean_up(drafts: Drafts, min_sizes: np.ndarray, nests: np.ndarray) -> Drafts:
    """Return pages whose boxes lie on the page and do not overlap. Earlier boxes have priority.

    Args:
        min_sizes: (classes, 2) the width and height below which a box is a sliver.
        nests: (classes, classes) flags on the outer and inner classes that may overlap after all,
            where most of the inner box lies in the outer one.
    """
    boxes, mask = drafts.boxes.clip(0, 1), drafts.mask.copy()
    for step in range(mask.shape[1]):
        live = np.flatnonzero(mask[:, step])
        box = boxes[live, step]
        area = _sizes(box).prod(1)
        if step:
            earlier = np.where(mask[live, :step, None], boxes[live, :step], -1)
            _snap(box, earlier)
            label, others = drafts.labels[live, step, None], drafts.labels[live, :step]
            nested = nests[others, label] & _mostly_inside(box[:, None], earlier)
            nested |= nests[label, others] & _mostly_inside(earlier, box[:, None])
            _trim(box, np.where(nested[..., None], -1, earlier))
        sizes = _sizes(box)
        large = (sizes >= min_sizes[drafts.labels[live, step]]).all(1)
        mask[live, step] = large & (sizes.prod(1) > _MIN_LEFT * area)
        boxes[live, step] = box
    return Drafts(boxes, drafts.labels, mask)


def _sizes(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0)


def _mostly_inside(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    shared = np.minimum(inner[..., 2:], outer[..., 2:]) - np.maximum(inner[..., :2], outer[..., :2])
    return shared.clip(min=0).prod(-1) > _sizes(inner).prod(-1) / 2


def _snap(box: np.ndarray, earlier: np.ndarray) -> None:
    reach = np.minimum(SNAP, _sizes(box)[:, 0] / 4)
    for side in (0, 2):
        distances = np.abs(earlier[..., side] - box[:, side, None])
        nearest = earlier[np.arange(len(box)), distances.argmin(1), side]
        box[:, side] = np.where(distances.min(1) < reach, nearest, box[:, side])


def _trim(box: np.ndarray, earlier: np.ndarray) -> None:
    """Pull back one side of each (n, 4) box at a time, until it clears its (n, k, 4) others."""
    rows = np.arange(len(box))
    while True:
        own, others = box[rows].T[..., None], earlier[rows].transpose(2, 0, 1)
        sides = (np.minimum(own[2:], others[2:]) - np.maximum(own[:2], others[:2])).clip(min=0)
        shared = sides[0] * sides[1]
        hit = shared.max(1) > 0
        if not hit.any():
            return
        rows = rows[hit]
        facing = earlier[rows, shared[hit].argmax(1)][:, [2, 3, 0, 1]]
        options = np.where(np.eye(4, dtype=bool), facing[:, None], box[rows, None])
        box[rows] = options[np.arange(len(rows)), _sizes(options).prod(2).argmax(1)]
