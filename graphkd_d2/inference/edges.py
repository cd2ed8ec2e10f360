"""Moving the edges of blocks to where the ink calls for them.

The network sees a reduced page through a coarse map, and its boxes are a pixel or two off, which is
much on a line of text. Here a very small network looks at a strip of the full page across each
edge. It has learnt from the model's training labels how much room they leave around the ink.
"""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.zoo.folder import EDGES, ModelFolder
from read_d2.pages.layout import Layout

STEPS = 1000
"""Edges are measured and moved in steps, of which a page's long side has so many."""
INWARDS = np.array([1, 1, -1, -1])
_ACROSS, _OUTSIDE = 32, 12  # a strip's steps across its edge, and those that lie outside the box
_ALONG = 6  # its parts along the edge, so that one long line among short ones stands out
_DARK = 110  # outside a box, a darker grey means light ink on dark paper


@dataclass(frozen=True, eq=False)
class EdgeRefiner:
    """A perceptron from :func:`edge_features` to the steps by which an edge should move inwards.

    Attributes:
        arrays: Each layer's (inputs, outputs) weights and then its biases.
    """

    arrays: tuple[NDArray[np.float32], ...]

    @classmethod
    def of(cls, folder: ModelFolder) -> "EdgeRefiner | None":
        """The refiner of an exported model, if it has one."""
        if EDGES not in folder.checksums:
            return None
        with np.load(folder.verified(EDGES)) as stored:
            return cls(tuple(stored.values()))

    def write(self, file: Path) -> None:
        np.savez(file, *self.arrays)

    def __call__(self, grey: Image.Image, blocks: Layout, classes: int) -> Layout:
        """The blocks with their edges moved, given the grey page and the number of classes."""
        features, seen = edge_features(grey, blocks.boxes, blocks.labels, classes)
        # One small product a block: a large one would start BLAS threads, which then spin on.
        steps = shifts(self.arrays, features).clip(-_OUTSIDE, _OUTSIDE) * seen * INWARDS
        moved = (blocks.boxes + steps * max(grey.size) / STEPS).clip(0, grey.size * 2)
        sizes, before = (x[:, 2:] - x[:, :2] for x in (moved, blocks.boxes))
        return replace(blocks, boxes=np.where(np.tile(sizes > before / 2, 2), moved, blocks.boxes))


def shifts(arrays: Any, features: Any) -> Any:
    """The perceptron itself, on NumPy's arrays or on torch's tensors."""
    *hidden, (weights, biases) = zip(arrays[::2], arrays[1::2], strict=True)
    for layer, offsets in hidden:
        features = (features @ layer + offsets).clip(min=0)
    return (features @ weights + biases)[..., 0]


def edge_features(
    grey: Image.Image, boxes: NDArray, labels: NDArray, classes: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """(n, 4, F) features of n boxes' edges, and (n, 4) flags on the edges that could be seen.

    They are the mean and the most ink at each step, the box's size and class, and the side.
    """
    step = max(grey.size) / STEPS
    strips, seen = _strips(grey, boxes.clip(0, grey.size * 2), step)
    is_light = strips[..., :_OUTSIDE].mean(axis=(2, 3), keepdims=True) > _DARK
    strips = np.where(is_light, strips, 255 - strips)
    # The paper's grey is not the brightest, which may be grain, or the halo of a sharpened scan.
    greys = np.sort(strips.reshape(-1, 4, _ALONG * _ACROSS))
    ink = (greys[..., -greys.shape[2] // 6, None, None] - strips - 1).clip(min=0)
    parts = [np.sqrt(x / (x.max(axis=2, keepdims=True) + 2)) for x in (ink.mean(2), ink.max(2))]
    sizes = np.log(((boxes[:, 2:] - boxes[:, :2]) / step).clip(min=1)) - 4
    facts = sizes[:, None], np.eye(classes)[labels, None], np.eye(4)
    parts += [np.broadcast_to(x, (len(boxes), 4, x.shape[-1])) for x in facts]
    return np.concatenate(parts, axis=2, dtype=np.float32), seen


def _strips(grey: Image.Image, boxes: NDArray, step: float) -> tuple[NDArray, NDArray[np.bool_]]:
    """The greys along and across each edge, from the outside in, unless that leaves the page."""
    strips = np.zeros((len(boxes), 4, _ALONG, _ACROSS), np.float32)
    seen = np.zeros((len(boxes), 4), bool)
    for (row, box), side in product(enumerate(boxes.tolist()), range(4)):
        axis, window = side % 2, list(box)
        window[axis] = box[side] - step * (_OUTSIDE if side < 2 else _ACROSS - _OUTSIDE)
        window[axis + 2] = end = window[axis] + _ACROSS * step
        if window[axis] >= 0 and end <= grey.size[axis] and box[1 - axis] < box[3 - axis]:
            size = (_ALONG, _ACROSS) if axis else (_ACROSS, _ALONG)
            part = grey.resize(size, Image.Resampling.BILINEAR, tuple(window))
            strip = np.frombuffer(part.tobytes(), np.uint8).reshape(size[::-1])
            strips[row, side] = (strip.T if axis else strip)[:, :: INWARDS[side]]
            seen[row, side] = True
    return strips, seen
