"""Cutting a page of small type into tiles of an ordinary page's size, and joining their blocks."""

import math
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.boxes import areas, connected, enclosing, intersections, overlaps
from read_d2.pages.layout import Layout, stacked

_OVERLAP = 4  # how far a tile reaches past a cut through text, in type sizes
_MAX_PARTS = 24  # along one side


class Tile(NamedTuple):
    """A part of a page."""

    core: NDArray[np.float64]  # the cores of all the tiles share out the page
    box: NDArray[np.float64]  # what the network sees, which is more where a cut goes through text
    margin: float  # the blank paper to add on its left and right


def plan_tiles(page: Image.Image, type_size: float, reach: float) -> list[Tile]:
    """Cut a page into bands and those into tiles, along white space where there is any.

    Args:
        type_size: In the page's pixels.
        reach: The best height for a tile.
    """
    shrink = max(int(type_size / 5), 1)
    grey = np.asarray(page.convert("L").reduce(shrink), np.int16)
    size, reach, tiles = type_size / shrink, reach / shrink, []
    rows = (abs(np.diff(grey, axis=1)) > 16).sum(axis=1)
    for top, bottom, above, below in _parts(rows, size, reach, gutters=False):
        columns = (abs(np.diff(grey[top:bottom], axis=0)) > 16).sum(axis=0)
        for left, right, before, after in _parts(columns, size, 0.8 * reach, gutters=True):
            boxes = np.array([(left, top, right, bottom), (before, above, after, below)], float)
            core, box = (boxes * shrink).clip(0, page.size * 2)
            tiles.append(Tile(core, box, _OVERLAP * type_size * ((before, after) != (left, right))))
    return tiles


def _parts(
    ink: NDArray, type_size: float, reach: float, gutters: bool
) -> list[tuple[int, int, int, int]]:
    """Divide one side: each part's start and end, without and with its overlap.

    Equal parts are preferred, since they find the pages of a sheet that holds several.

    Args:
        ink: How much there is at each pixel along that side.
        gutters: Whether a narrow gap parts columns, and not just two lines of a paragraph.
    """
    length, margin = len(ink), math.ceil(_OVERLAP * type_size)
    fewest = min(math.ceil(length / reach / 1.5), _MAX_PARTS)
    if fewest == 1:
        return [(0, length, 0, length)]
    ink = ink / max(ink.mean(), 1e-9)
    close, nearby = (_smoothed(ink, width) for width in (max(margin // 4, 3), margin))
    plans = []
    for count in range(fewest, min(2 * fewest, _MAX_PARTS, length) + 1):
        step = length / count
        shifts = np.arange(-int(step / 4), int(step / 4) + 1)
        places = (np.arange(1, count) * step).astype(int)[:, None] + shifts
        costs = close[places] + nearby[places] + 2 * abs(shifts) / step
        cost = costs.min(axis=1).mean() + 0.2 * abs(math.log(step / reach))
        plans.append((cost, places[np.arange(count - 1), costs.argmin(axis=1)].tolist()))
    cuts = [(0, 0)]
    for cut in min(plans)[1]:
        # A sliver of the next column would be taken for part of this one.
        overlap = 1 if gutters and ink[cut] < 0.15 else margin
        cuts.append((cut, overlap if nearby[cut] > 0.02 else 0))
    cuts.append((length, 0))
    return [
        (start, end, max(start - before, 0), min(end + after, length))
        for (start, before), (end, after) in pairwise(cuts)
    ]


def _smoothed(values: NDArray, width: int) -> NDArray:
    return np.convolve(values, np.ones(width) / width)[width // 2 :][: len(values)]


def join_tiles(tiles: Sequence[Tile], found: Sequence[Layout]) -> Layout:
    """The blocks of all the tiles, best first, with those that a cut divided made whole.

    Args:
        found: Each tile's blocks, in the page's pixels.
    """
    # What lies almost wholly in the overlap is better seen from the next tile.
    found = [
        blocks.take(intersections(blocks.boxes, tile.core[None])[:, 0] > 0.1 * areas(blocks.boxes))
        for tile, blocks in zip(tiles, found, strict=True)
    ]
    firsts, links = np.cumsum([0, *map(len, found)]), [np.empty((0, 2), np.int64)]
    for one, other in combinations(range(len(tiles)), 2):
        low = np.maximum(tiles[one].box[:2], tiles[other].box[:2])
        high = np.minimum(tiles[one].box[2:], tiles[other].box[2:])
        if (low < high).all():
            parts = (found[at].boxes.clip(np.tile(low, 2), np.tile(high, 2)) for at in (one, other))
            links.append(np.argwhere(overlaps(*parts) > 0.4) + firsts[[one, other]])
    pieces = stacked(found)
    groups, area = connected(len(pieces), np.vstack(links)), areas(pieces.boxes)
    whole = pieces.take([group[area[group].argmax()] for group in groups])
    for box, group in zip(whole.boxes, groups, strict=True):
        box[:] = enclosing(pieces.boxes[group])
    _, scores, _ = whole
    return whole.take(np.argsort(-scores, kind="stable"))
