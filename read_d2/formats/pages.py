"""What every reader returns: pages with named classes, in the units of their format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from read_d2.pages.layout import Layout

MAX_REGIONS = 10_000
"""On one page."""
MAX_COORDINATE = 1_000_000
_ASPECT_TOLERANCE = 0.02
Point = tuple[float, float]


class Unit(Enum):
    PIXEL = auto()
    SHARE = auto()  # of the page's sides; only the image tells the size
    LENGTH = auto()  # on paper; the image has the same shape


class Region(NamedTuple):
    name: str
    box: Sequence[float]  # x0, y0, x1, y1
    polygon: Sequence[float] = ()  # x, y, x, y and so on

    @classmethod
    def around(cls, name: str, polygon: Sequence[float]) -> "Region":
        xs, ys = polygon[::2], polygon[1::2]
        return cls(name, (min(xs), min(ys), max(xs), max(ys)), polygon)

    @classmethod
    def turned(cls, name: str, pivot: Point, offsets: Iterable[Point], degrees: float) -> "Region":
        """The polygon at these offsets from a point, turned clockwise about it."""
        (x, y), turn = pivot, math.radians(degrees)
        cos, sin = math.cos(turn), math.sin(turn)
        points = ((x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in offsets)
        return cls.around(name, [v for point in points for v in point])

    def about_centre(self, degrees: float) -> "Region":
        """The box turned clockwise. CVAT saves a turned one upright, with the angle apart."""
        x0, y0, x1, y1 = self.box
        a, b, centre = (x1 - x0) / 2, (y1 - y0) / 2, ((x0 + x1) / 2, (y0 + y1) / 2)
        return self.turned(self.name, centre, [(-a, -b), (a, -b), (a, b), (-a, b)], degrees)


@dataclass(frozen=True, eq=False)
class Page:
    """A layout as its file states it. Its size is 0 x 0 if the file states none.

    Attributes:
        classes: The names that the layout's labels index.
        source: The annotation file.
    """

    layout: Layout
    classes: tuple[str, ...]
    source: Path
    unit: Unit = Unit.PIXEL

    def checked(self) -> "Page":
        """The page itself, if its numbers can be those of a page."""
        layout = self.layout
        size = layout.width, layout.height
        if size != (0, 0) and not all(0 < side <= MAX_COORDINATE for side in size):
            raise ValueError(f"it has the size {layout.width:g} x {layout.height:g}")
        if len(layout) > MAX_REGIONS:
            raise ValueError(f"it has {len(layout):,} regions, and the limit is {MAX_REGIONS:,}")
        if not len(layout):
            return self
        reach = np.abs(layout.boxes).max()
        if not reach <= MAX_COORDINATE:
            raise ValueError(f"a coordinate is not a number of at most {MAX_COORDINATE:,}")
        if (layout.boxes[:, 2:] < layout.boxes[:, :2]).any():
            raise ValueError("a box has a negative size")
        if self.unit is Unit.PIXEL and 0 < reach <= 1.01 and min(size) > 2:
            raise ValueError("all coordinates lie in 0..1, but this format has them in pixels")
        return self

    @property
    def name(self) -> str:
        """What a message calls the page."""
        layout = self.layout
        return layout.file_name or str("" if layout.page_id is None else layout.page_id)

    @property
    def needs_image(self) -> bool:
        return self.unit is Unit.SHARE or not self.layout.width

    def on_image(self, width: int, height: int) -> "Page":
        """The page in the pixels of an image of this size, unless it states a size in pixels."""
        layout = self.layout
        if self.unit is not Unit.PIXEL:
            x, y = width / layout.width, height / layout.height
            if self.unit is Unit.LENGTH and not math.isclose(x, y, rel_tol=_ASPECT_TOLERANCE):
                raise ValueError(
                    f"its image is {width} x {height}, but its labels are for a page of "
                    f"another shape, {layout.width:g} x {layout.height:g}"
                )
            masks = layout.segmentations and tuple(
                mask and [[v * (y if i % 2 else x) for i, v in enumerate(p)] for p in mask]
                for mask in layout.segmentations
            )
            layout = replace(layout, boxes=layout.boxes * (x, y, x, y), segmentations=masks)
        elif layout.width:
            return self
        page = Page(replace(layout, width=width, height=height), self.classes, self.source)
        return page.checked() if self.unit is Unit.PIXEL else page


def make_page(
    source: Path,
    image: str,
    size: tuple[float, float],
    regions: Sequence[Region],
    unit: Unit = Unit.PIXEL,
    document: str = "",
) -> Page:
    """A page from its regions. A polygon of under three points leaves only its box."""
    numbers: dict[str, int] = {}
    labels = [numbers.setdefault(region.name, len(numbers)) for region in regions]
    if not math.isfinite(sum(sum(region.polygon) for region in regions)):
        raise ValueError("a polygon has a coordinate that is not a number")
    masks = tuple([list(r.polygon)] if len(r.polygon) >= 6 else None for r in regions)
    width, height = size
    layout = Layout(
        np.array([region.box for region in regions], float).reshape(-1, 4),
        np.array(labels, np.int64),
        width,
        height,
        image.strip().replace("\\", "/"),
        segmentations=masks if any(masks) else None,
        document=document,
    )
    return Page(layout, tuple(numbers), source, unit).checked()
