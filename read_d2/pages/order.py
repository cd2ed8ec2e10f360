"""Reading order: from where the blocks lie, and from the order in which a PDF stores their text."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.boxes import enclosing, intersections

# Roles that stand outside the flow of the columns: below 0 before the body, above 0 after it.
_RANKS = {"header": -1, "footnote": 1, "footer": 2}
_SECTION_GAP = 0.04  # white of this share of the text's height, across all columns, ends them
_MAX_PAIRED = 500  # the most blocks that are compared each with each
_MAX_SKEW = 0.12  # the tangent of 7 degrees

Group = NDArray[np.int64]


def reading_order(
    boxes: NDArray,
    roles: NDArray[np.str_],
    right_to_left: bool = False,
    stored: NDArray | None = None,
    sheets: NDArray | None = None,
) -> NDArray[np.int64]:
    """The indices of an upright page's blocks, in the order in which they are read.

    Args:
        boxes, roles: (n, 4) and (n,).
        stored: (n, 2) the positions of each block's first and last word in the PDF's own order;
            NaN for a block without text.
        sheets: (m, 4) the pages, if this one holds several. They are read in rows.
    """
    pages = np.zeros(len(boxes), np.int64)
    if sheets is not None:
        sheets = sheets[np.lexsort((sheets[:, 0] * (-1 if right_to_left else 1), sheets[:, 1]))]
        pages = intersections(boxes, sheets).argmax(axis=1)
    boxes = _straightened(boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) if right_to_left else boxes)
    # Neighbours' boxes often overlap by a pixel or two.
    inset = np.minimum(
        (boxes[:, 2:] - boxes[:, :2]) * (0.02, 0.15), abs(boxes).max(initial=0) / 250
    )
    cores = boxes + np.hstack([inset, -inset])
    ranks, order = np.array([_RANKS.get(role, 0) for role in roles]), []
    for page, rank in sorted(set(zip(pages.tolist(), ranks.tolist(), strict=True))):
        group = np.flatnonzero((pages == page) & (ranks == rank))
        group = group[xy_cut(cores[group], roles[group] == "picture")]
        if stored is not None and rank == 0:
            group = group[_as_stored(cores[group], stored[group])]
        order += group.tolist()
    return np.array(order, np.int64)


def xy_cut(cores: NDArray, pictures: NDArray[np.bool_] | None = None) -> list[int]:
    """The order of (n, 4) boxes by recursive cuts: each column is finished before the next begins.

    Boxes that reach into their neighbours close the gaps between them, so shrink them first.

    Args:
        pictures: Flags on the boxes that are pictures, which are read with the text beside them.
    """
    if not len(cores):
        return []
    pictures = np.zeros(len(cores), bool) if pictures is None else pictures
    wide_gap = _SECTION_GAP * np.ptp(cores[:, 1::2])
    inset = (cores[:, 2:] - cores[:, :2]) * (0.1, 0.25)
    smaller = cores + np.hstack([inset, -inset])  # for a group that cannot be cut otherwise
    order, pending = [], [np.arange(len(cores))]
    while pending:
        group = pending.pop()
        if len(group) == 1:
            order.append(int(group[0]))
            continue
        parts = _cut(group, cores, pictures, wide_gap)
        parts = parts if len(parts) > 1 else _cut(group, smaller, pictures, wide_gap)
        if len(parts) > 1:
            pending += reversed(parts)
        else:
            order += group[np.lexsort(cores[group, :2].T)].tolist()
    return order


def _cut(group: Group, boxes: NDArray, pictures: NDArray, wide_gap: float) -> list[Group]:
    """A group's sections, or else its labelled rows, or else its columns."""
    bands = _split(group, boxes, axis=1)
    if len(sections := _sections(bands, boxes, wide_gap)) > 1:
        return sections
    columns = _split(group, boxes, axis=0)
    return _labelled_rows(bands, columns, boxes, pictures) or columns


def _split(group: Group, boxes: NDArray, axis: int) -> list[Group]:
    """Cut at every gap along an axis: 0 gives columns, 1 gives bands."""
    group = group[np.argsort(boxes[group, axis], kind="stable")]
    reach = np.maximum.accumulate(boxes[group, axis + 2])
    cuts = [0, *(np.flatnonzero(boxes[group[1:], axis] > reach[:-1]) + 1).tolist(), len(group)]
    return [group[start:end] for start, end in pairwise(cuts)]


def _sections(bands: list[Group], boxes: NDArray, wide_gap: float) -> list[Group]:
    """Bands, joined where a gutter runs through them: paragraphs of two columns may end level."""

    tops = np.array([boxes[band[0], 1] for band in bands])
    gaps = tops[1:] - [boxes[band, 3].max() for band in bands[:-1]]
    if (gaps >= wide_gap).any():  # which means nothing if all the paragraphs are far apart
        wide_gap = max(wide_gap, 2 * float(np.median(_gaps_below(np.concatenate(bands), boxes))))
    spans = [_joined(boxes[band, ::2].tolist()) for band in bands]
    sections, upper = [bands[:1]], spans[0]  # `upper` has the columns of the last section
    for at, lower in enumerate(spans[1:], 1):
        both = _joined(upper + lower)
        joins = len(both) > 1 and max(len(upper), len(lower)) > 1
        if joins and len(lower) > 1:  # a title may span only some of the columns below it
            joins = gaps[at - 1] < wide_gap and (len(upper) > 1 or len(both) >= len(lower))
        # A heading under the columns belongs to the wide block that it is nearer to.
        elif joins and at < len(gaps) and gaps[at] < gaps[at - 1]:
            joins = len(_joined(both + spans[at + 1])) > 1
        if not joins:
            sections.append([])
        sections[-1].append(bands[at])
        upper = both if joins else lower
    return [np.concatenate(section) for section in sections]


def _joined(spans: list[list[float]]) -> list[list[float]]:
    """The columns that spans from left to right make, where those that overlap are one."""
    columns: list[list[float]] = []
    for left, right in sorted(spans):
        if columns and left <= columns[-1][1]:
            columns[-1][1] = max(columns[-1][1], right)
        else:
            columns.append([left, right])
    return columns


def _gaps_below(group: Group, boxes: NDArray) -> NDArray:
    """The distance from each box to the next one below it, for those that have one; else a 0."""
    x0, y0, x1, y1 = boxes[group[:_MAX_PAIRED]].T
    below = (x0[:, None] < x1) & (x0 < x1[:, None]) & (y0 >= y1[:, None])
    gaps = np.where(below, y0 - y1[:, None], np.inf).min(axis=1)
    return gaps[np.isfinite(gaps)] if below.any() else np.zeros(1)


def _labelled_rows(
    bands: list[Group], columns: list[Group], boxes: NDArray, pictures: NDArray
) -> list[Group]:
    """Rows, if the first or last column only labels what is beside it; else nothing.

    Such a column is narrow, as side headings and dates are, or holds only pictures; and each of
    its blocks is level with another block at the top of a band.
    """
    if len(columns) < 2 or len(bands) < 2:
        return []
    widths = [np.ptp(enclosing(boxes[column])[::2]) for column in columns]
    for side in (0, -1):
        labels = columns[side]
        if widths[side] > 0.55 * max(widths) and not (len(labels) > 1 and pictures[labels].all()):
            continue
        is_label = np.isin(np.arange(len(boxes)), labels)
        starts = [at for at, band in enumerate(bands) if is_label[band].sum() == 1 < len(band)]
        if len(starts) > 0.7 * len(labels):
            edges = sorted({0, *starts, *(at + 1 for at in starts), len(bands)})
            return [np.concatenate(bands[a:b]) for a, b in pairwise(edges)]
    return []


def _straightened(boxes: NDArray) -> NDArray:
    """The boxes as they would be on a straight scan, if columns of equal boxes show a skew."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    (x, y), width = centres[:_MAX_PAIRED].T, sizes[:_MAX_PAIRED, 0]
    right, down = x - x[:, None], y - y[:, None]
    stacked = (abs(right) < _MAX_SKEW * down) & (abs(width - width[:, None]) < 0.04 * width)
    stacked &= abs(right) < width / 4
    slopes = right[stacked] / down[stacked]
    if len(slopes) < 4:
        return boxes
    low, slope, high = np.percentile(slopes, [25, 50, 75])
    if high - low >= abs(slope):
        return boxes
    centres = centres + centres[:, ::-1] * (-slope, slope)
    sizes = np.maximum(sizes - abs(slope) * sizes[:, ::-1], sizes / 4)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _as_stored(cores: NDArray, stored: NDArray) -> NDArray[np.int64]:
    """The PDF's own order, if it is a way to read the page; else the order given.

    It is one if it finishes each block before the next, and takes none before a block that lies
    above it or level with it on the left. It thus settles whether to read by rows or by columns.

    Args:
        cores, stored: Of blocks in the order of their places.
    """
    given, known = np.arange(len(cores)), np.flatnonzero(~np.isnan(stored[:, 0]))
    if not 0 < len(known) <= _MAX_PAIRED:
        return given
    first, last = stored[known[np.argsort(stored[known, 0])]].T
    # A block without text stays behind the one that it follows on the page.
    keys = stored[known[(np.searchsorted(known, given, "right") - 1).clip(0)], 0]
    x0, y0, x1, y1 = cores[known].T
    in_line = ((x0[:, None] < x1) & (x0 < x1[:, None])) | ((y0[:, None] < y1) & (y0 < y1[:, None]))
    backwards = np.triu(in_line & (keys[known, None] > keys[known]), 1)
    if backwards.any() or (first[1:] < last[:-1]).any():
        return given
    return np.argsort(keys, kind="stable")
