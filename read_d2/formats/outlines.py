"""From the outlines that a file gives, to a page whose numbers make sense.

An outline is a flat list in pixels: x0, y0, x1, y1 for a box, or three or more points of a polygon.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from read_d2.formats.finder import ImageFinder
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

MAX_REGIONS = 10_000
"""On one page."""
MAX_COORDINATE = 1_000_000
Outline = list[float]
Point = tuple[float, float]


def make_page(
    source: Path,
    image: str,
    size: tuple[float, float],
    regions: Sequence[tuple[str, Outline]],
    images: ImageFinder,
    document: str = "",
) -> Collection:
    """A collection of one page.

    Args:
        source: The annotation file.
        image: The image's name as that file states it.
        size: The page's width and height. If both are 0, they are those of the image.
        regions: The class name and the outline of each.
    """
    numbers: dict[str, int] = {}
    labels = [numbers.setdefault(name, len(numbers)) for name, _ in regions]
    outlines = [outline for _, outline in regions]
    if not math.isfinite(sum(map(sum, outlines))):
        raise InputError("a coordinate is not a number")
    boxes = [bounds(outline) if len(outline) > 4 else outline for outline in outlines]
    masks = tuple([outline] if len(outline) > 4 else None for outline in outlines)
    width, height = size if any(size) else images.size_for(str(source), image)
    page = Layout(
        np.array(boxes, float).reshape(-1, 4),
        np.array(labels, np.int64),
        width,
        height,
        file_name=image,
        segmentations=masks if any(masks) else None,
        document=document,
        source=str(source),
    )
    return Collection([validated(page)], tuple(numbers))


def validated(page: Layout) -> Layout:
    """The page itself, if its numbers can be those of a page."""
    if not (0 < page.width <= MAX_COORDINATE and 0 < page.height <= MAX_COORDINATE):
        raise InputError(f"it has the size {page.width:g} x {page.height:g}")
    if len(page) > MAX_REGIONS:
        raise InputError(f"it has {len(page):,} regions, and the limit is {MAX_REGIONS:,}")
    reach = np.abs(page.boxes).max(initial=0)
    if not reach <= MAX_COORDINATE:
        raise InputError(f"a coordinate is not a number of at most {MAX_COORDINATE:,}")
    if (page.boxes[:, 2:] < page.boxes[:, :2]).any():
        raise InputError("a box has a negative size")
    if 0 < reach <= 1.01 and min(page.width, page.height) > 2:
        raise InputError("all coordinates lie in 0..1, but this format has them in pixels")
    return page


def bounds(points: Outline) -> Outline:
    """The box around some points."""
    return [min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])]


def polygon(points: Outline) -> Outline:
    """The outline through some points: a box if they are one or two, and empty if none."""
    if len(points) % 2:
        raise InputError("a polygon has an odd number of coordinates")
    return bounds(points) if 0 < len(points) < 6 else points


def scaled(outline: Sequence[float], across: float, down: float) -> Outline:
    return [value * (down if index % 2 else across) for index, value in enumerate(outline)]


def turned(pivot: Point, offsets: Iterable[Point], degrees: float) -> Outline:
    """The polygon at these offsets from a point, turned clockwise about it."""
    if not math.isfinite(degrees):
        raise InputError(f"a rotation is {degrees}")
    (x, y), cos, sin = pivot, math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [v for dx, dy in offsets for v in (x + dx * cos - dy * sin, y + dx * sin + dy * cos)]


def turned_box(box: Outline, degrees: float) -> Outline:
    """A box turned clockwise about its centre. CVAT saves it upright, with the angle apart."""
    x0, y0, x1, y1 = box
    a, b, centre = (x1 - x0) / 2, (y1 - y0) / 2, ((x0 + x1) / 2, (y0 + y1) / 2)
    return turned(centre, [(-a, -b), (a, -b), (a, b), (-a, b)], degrees)
