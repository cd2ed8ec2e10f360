"""Reading order: top to bottom, and down each column from left to right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.layout import Layout, class_key

# Classes that stand outside the flow of the columns, by their names in lower-case letters.
_RANKS = {"pageheader": -1, "header": -1, "footnote": 1, "pagefooter": 2, "footer": 2}

Box = list[float]


def class_ranks(classes: Sequence[str]) -> NDArray[np.int64]:
    """For each class: below 0 if it is read before the body, above 0 if after."""
    return np.array([_RANKS.get(class_key(name), 0) for name in classes])


def reading_order(blocks: Layout, ranks: NDArray[np.int64]) -> list[int]:
    """The blocks' indices in the order of a left-to-right script."""
    # Neighbours' boxes often overlap by a pixel or two.
    inset = (blocks.boxes[:, 2:] - blocks.boxes[:, :2]) * (0.02, 0.1)
    inset = np.minimum(inset, blocks.boxes.max(initial=0) / 250)
    cores, ranks = blocks.boxes + np.hstack([inset, -inset]), ranks[blocks.labels]
    groups = (np.flatnonzero(ranks == rank) for rank in np.unique(ranks))
    return [index for group in groups for index in group[xy_cut(cores[group])].tolist()]


def xy_cut(cores: NDArray) -> list[int]:
    """The order of (n, 4) boxes by recursive cuts: each column is finished before the next begins.

    Boxes that reach into their neighbours close the gaps between them, so shrink them first.
    """
    boxes, order, pending = cores.tolist(), [], [list(range(len(cores)))]
    while pending:
        group = pending.pop()
        parts = _sections(group, boxes)
        parts = parts if len(parts) > 1 else _split(group, boxes, axis=0)
        if len(parts) > 1:
            pending += reversed(parts)
        else:
            order += sorted(group, key=lambda index: (boxes[index][1], boxes[index][0]))
    return order


def _split(group: list[int], boxes: list[Box], axis: int) -> list[list[int]]:
    """Cut at every gap along an axis: 0 gives columns, 1 gives bands."""
    parts: list[list[int]] = []
    reach = -np.inf
    for index in sorted(group, key=lambda index: boxes[index][axis]):
        if boxes[index][axis] > reach:
            parts.append([])
        parts[-1].append(index)
        reach = max(reach, boxes[index][axis + 2])
    return parts


def _sections(group: list[int], boxes: list[Box]) -> list[list[int]]:
    """Bands, joined where a gutter runs through them: paragraphs of two columns may end level."""

    def has_gutter(indices: list[int]) -> bool:
        return len(_split(indices, boxes, axis=0)) > 1

    bands = _split(group, boxes, axis=1)
    tops = [min(boxes[index][1] for index in band) for band in bands]
    bottoms = [max(boxes[index][3] for index in band) for band in bands]
    sections = bands[:1]
    for at, band in enumerate(bands[1:], 1):
        joined = sections[-1] + band
        joins = has_gutter(joined) and (has_gutter(sections[-1]) or has_gutter(band))
        # A heading under the columns belongs to the wide block that it is nearer to.
        if joins and at + 1 < len(bands) and not has_gutter(band):
            heads_next = tops[at + 1] - bottoms[at] < tops[at] - bottoms[at - 1]
            joins = not heads_next or has_gutter(joined + bands[at + 1])
        if joins:
            sections[-1] = joined
        else:
            sections.append(band)
    return sections
