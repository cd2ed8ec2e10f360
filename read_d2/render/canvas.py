"""A page while it is painted, with the outline and the label of each block on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from read_d2.pages.roles import role
from read_d2.render.materials import Materials
from read_d2.render.painters import KINDS, Painter
from read_d2.render.regions import Patch, RegionBank, corners
from read_d2.render.style import Style
from read_d2.render.typeset import MIN_SIZE, Brush

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""

# The painters of headings and titles set type this many times as large as their style's.
_DISPLAY = {"heading": 1.65, "title": 2.2}


class Block(NamedTuple):
    """A painted block, whose outline is (n, 2) points on the page."""

    label: int
    outline: NDArray[np.float64]


@dataclass
class Canvas:
    """Paints blocks, and remembers where their ink lies.

    Attributes:
        kinds: The kind of region of each of ``classes``; None where only ``bank`` can paint it.
    """

    page: Image.Image
    style: Style
    rng: Random
    classes: Sequence[str]
    kinds: Sequence[str | None]
    materials: Materials
    bank: RegionBank | None
    blocks: list[Block] = field(default_factory=list)

    @property
    def pen(self) -> ImageDraw.ImageDraw:
        return ImageDraw.Draw(self.page)

    @property
    def boxes(self) -> NDArray[np.float64]:
        """(n, 4) bounds of the blocks."""
        return np.reshape([[*xy.min(axis=0), *xy.max(axis=0)] for _, xy in self.blocks], (-1, 4))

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
            fitting, key=lambda i: (role(self.classes[i]) == "footer") != (kind == "footer")
        )
        style = style or self.style
        real = not painter and kind in ("picture", "table", "formula") and self.rng.random() < 0.6
        if min(box[2] - box[0], box[3] - box[1]) >= MIN_SIZE:
            blocks = self.fill(np.round(box).astype(int), label, style, real, painter, True)
            # Of a block that runs off the page, too little may be left to see.
            self.blocks += [block for block in blocks if np.ptp(block.outline, 0).min() >= MIN_SIZE]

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
    ) -> list[Block]:
        """Paint one box. Returns its block, if it got any ink, and then the blocks inside that.

        Args:
            real: Prefer a region cut from a real page.
            on_backdrop: Paint over what is on the page, and not on fresh paper.
        """
        left, top, right, bottom = box.tolist()
        width, height, kind, rng = right - left, bottom - top, self.kinds[label], self.rng
        if min(width, height) < MIN_SIZE:
            return []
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
            (painter or KINDS[kind])(brush)
            if ink := brush.content():
                patch, left, top = Patch(tile.crop(ink)), left + ink[0], top + ink[1]
                # The cells of many fonts are a little taller than their letters.
                margin = 0 if kind in ("picture", "table") else style.padding
        if patch is None:
            return []
        self.page.paste(patch.image, (left, top))
        x, y = patch.image.size
        outline = corners(np.array([0, -margin, x, y + margin]))
        if style.ornate and drawn:  # real labels leave a pixel or two of paper
            top_gap, right_gap, bottom_gap = (rng.expovariate(14 / style.size) for _ in range(3))
            gaps = np.minimum([top_gap, right_gap, bottom_gap / 2], style.size / 4)
            outline[:2, 1] -= gaps[0]
            outline[1:3, 0] += gaps[1]
            outline[2:, 1] += gaps[2]
        found = [(label, outline if patch.outline is None else patch.outline), *patch.inner]
        shift = np.array([left, top])
        return [Block(own, (points + shift).clip(0, self.page.size)) for own, points in found]

    def warp(self, page: Image.Image, move: Callable[[NDArray], NDArray]) -> None:
        """Take a transformed page, with the function that transforms (n, 2) points likewise."""
        self.page = page
        self.blocks = [Block(label, move(outline)) for label, outline in self.blocks]

    def mirror(self) -> None:
        """Swap left and right."""
        self.warp(ImageOps.mirror(self.page), lambda xy: xy * (-1, 1) + (self.page.width, 0))

    @contextmanager
    def turned(self, clockwise: bool) -> Iterator[None]:
        """What is added meanwhile ends up a quarter turn from upright."""
        self._turn(not clockwise)
        yield
        self._turn(clockwise)

    def _turn(self, clockwise: bool) -> None:
        width, height = self.page.size
        page = self.page.rotate(-90 if clockwise else 90, expand=True)
        signs, shift = ((-1, 1), (height, 0)) if clockwise else ((1, -1), (0, width))
        self.warp(page, lambda xy: xy[:, ::-1] * signs + shift)
