"""A page while it is painted, with the outline and the label of each block on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from read_d2.render.materials import Materials
from read_d2.render.painters import KINDS, Painter
from read_d2.render.regions import Patch, RegionBank
from read_d2.render.style import Style
from read_d2.render.typeset import MIN_SIZE, Brush

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""

# The painters of headings and titles set type this many times as large as their style's.
_DISPLAY = {"heading": 1.65, "title": 2.2}


@dataclass
class Canvas:
    """Paints blocks, and remembers where their ink lies.

    Attributes:
        kinds: The kind of region of each of ``classes``; None where only ``bank`` can paint it.
        outlines: For each block so far, (n, 2) points.
    """

    page: Image.Image
    style: Style
    rng: Random
    classes: Sequence[str]
    kinds: Sequence[str | None]
    materials: Materials
    bank: RegionBank | None
    outlines: list[NDArray[np.float64]] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)

    @property
    def pen(self) -> ImageDraw.ImageDraw:
        return ImageDraw.Draw(self.page)

    @property
    def boxes(self) -> NDArray[np.float64]:
        """(n, 4) bounds of the outlines."""
        return np.reshape([[*xy.min(axis=0), *xy.max(axis=0)] for xy in self.outlines], (-1, 4))

    def part(self, left: float, top: float, right: float, bottom: float) -> Box:
        """A box given in shares of the page's width and height."""
        width, height = self.page.size
        return left * width, top * height, right * width, bottom * height

    def add(
        self, kind: str, box: Box, painter: Painter | None = None, style: Style | None = None
    ) -> None:
        """Paint and label a block, over whatever backdrop is there, if a class is of that kind.

        Args:
            kind: One of ``KINDS``, or "footer" for a running head at the foot of the page.
            painter, style: In place of the kind's painter and the page's style.
        """
        fitting = [
            i for i, own in enumerate(self.kinds) if own == kind.replace("footer", "running")
        ]
        if not fitting:
            return
        label = min(
            fitting, key=lambda i: ("foot" in self.classes[i].lower()) != (kind == "footer")
        )
        style = style or self.style
        real = not painter and kind in ("picture", "table", "formula") and self.rng.random() < 0.6
        if min(box[2] - box[0], box[3] - box[1]) >= MIN_SIZE:
            outline = self.fill(np.round(box).astype(int), label, style, real, painter, True)
            if outline is not None and np.ptp(outline, axis=0).min() >= MIN_SIZE:
                self.outlines.append(outline)
                self.labels.append(label)

    def write(
        self,
        kind: str,
        span: tuple[float, float],
        top: float,
        lines: int = 1,
        scale: float = 1,
        painter: Painter | None = None,
    ) -> float:
        """Add so many lines of type, ``scale`` times the body's size, and return their foot."""
        size = self.style.size * scale
        leading = self.style.leading if kind in ("text", "list") else 1.2
        bottom = top + size * ((lines - 1) * leading + 1.1)
        style = replace(self.style, size=max(round(size / _DISPLAY.get(kind, 1)), MIN_SIZE))
        self.add(kind, (span[0], top, span[1], bottom), painter, style)
        return bottom

    def fill(
        self,
        box: NDArray,
        label: int,
        style: Style,
        real: bool,
        painter: Painter | None = None,
        on_backdrop: bool = False,
    ) -> NDArray[np.float64] | None:
        """Paint one box, and return the (n, 2) outline of its content, if there is any.

        Args:
            real: Prefer a region cut from a real page.
            on_backdrop: Paint over what is on the page, and not on fresh paper.
        """
        left, top, right, bottom = box.tolist()
        width, height, kind, rng = right - left, bottom - top, self.kinds[label], self.rng
        if min(width, height) < MIN_SIZE:
            return None
        patch, margin = None, 0
        if self.bank and (not kind or (real and style.script == "latin" and not style.dark)):
            patch = self.bank.fit(label, width, height, style.paper, rng, strict=bool(kind))
        drawn = patch is None
        if drawn and kind:
            if on_backdrop:
                tile = self.page.crop((left, top, right, bottom))
            else:
                tile = Image.new("RGB", (width, height), style.paper)
            brush = Brush(tile, style, self.materials, rng)
            (painter or KINDS[kind][0])(brush)
            if ink := brush.content():
                patch, left, top = Patch(tile.crop(ink)), left + ink[0], top + ink[1]
                # The cells of many fonts are a little taller than their letters.
                margin = 0 if kind in ("picture", "table") else style.padding
        if patch is None:
            return None
        self.page.paste(patch.image, (left, top))
        x, y = patch.image.size
        corners = np.array([(0, -margin), (x, -margin), (x, y + margin), (0, y + margin)], float)
        if style.ornate and drawn:  # real labels leave a pixel or two of paper
            top_gap, right_gap, bottom_gap = (rng.expovariate(14 / style.size) for _ in range(3))
            gaps = np.minimum([top_gap, right_gap, bottom_gap / 2], style.size / 4)
            corners[:2, 1] -= gaps[0]
            corners[1:3, 0] += gaps[1]
            corners[2:, 1] += gaps[2]
        outline = corners if patch.outline is None else patch.outline
        return (outline + np.array([left, top])).clip(0, self.page.size)

    def mirror(self) -> None:
        """Swap left and right."""
        self.page = self.page.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        self.outlines = [xy * (-1, 1) + (self.page.width, 0) for xy in self.outlines]

    @contextmanager
    def turned(self, clockwise: bool) -> Iterator[None]:
        """What is added meanwhile ends up a quarter turn from upright."""
        self._turn(not clockwise)
        yield
        self._turn(clockwise)

    def _turn(self, clockwise: bool) -> None:
        width, height = self.page.size
        self.page = self.page.rotate(-90 if clockwise else 90, expand=True)
        signs, shift = ((-1, 1), (height, 0)) if clockwise else ((1, -1), (0, width))
        self.outlines = [xy[:, ::-1] * signs + shift for xy in self.outlines]
