"""From a layout to a page and its true labels."""

from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.render.materials import Materials
from read_d2.render.ornaments import add_front_matter, add_ornaments
from read_d2.render.painters import KINDS, kinds_of
from read_d2.render.regions import Patch, RegionBank
from read_d2.render.scan import scan
from read_d2.render.settings import RenderSettings
from read_d2.render.style import Style
from read_d2.render.typeset import MIN_SIZE, Brush


class Renderer:
    """Paints layouts whose labels index ``classes``. A layout and a seed fix the page."""

    def __init__(
        self,
        classes: Sequence[str],
        settings: RenderSettings | None = None,
        real: Collection | None = None,
    ) -> None:
        """
        Args:
            real: Training pages to cut regions from, which classes without a painter need.
                Their file names are the paths of their images.
        """
        self.classes, self.settings, self.real = tuple(classes), settings or RenderSettings(), real
        self.kinds = kinds_of(classes, self.settings.painters)
        self.materials = Materials(self.settings)
        self.bank = RegionBank(real, self.classes, self.settings.size) if real else None
        cut = real.classes if real else ()
        if lost := [c for c, k in zip(classes, self.kinds, strict=True) if not k and c not in cut]:
            raise InputError(
                f"nothing can paint the classes {lost}: give annotated pages to cut their regions "
                f"from, or choose for each a painter out of {list(KINDS)}"
            )

    def render(self, layout: Layout, seed: int | str) -> tuple[Image.Image, Layout]:
        """The RGB page, and the boxes and polygons of what was painted on it.

        A box shrinks to its content, and one with no room for any is left out.
        """
        rng, scale = Random(seed), self.settings.size / max(layout.width, layout.height)
        size = max(round(layout.width * scale), 1), max(round(layout.height * scale), 1)
        boxes = (layout.boxes * scale).round().clip(0, size * 2).astype(int)
        style = Style.draw(rng, self.materials, self._type_size(boxes, layout.labels, rng))
        labels = layout.labels
        if Random(f"{seed} ornate").random() < self.settings.ornate_share:
            style = style.made_ornate(rng)
            boxes, labels = add_front_matter((boxes, labels), self.kinds, size, style.size, rng)
        page = Image.new("RGB", size, style.paper)
        from_real = rng.random() < self.settings.region_share
        self._draw_rules(page, boxes, labels, style, rng)

        painted = {}
        # Large boxes first, so that a box inside another stays visible.
        for index in np.argsort(-(boxes[:, 2:] - boxes[:, :2]).prod(axis=1), kind="stable"):
            outline = self._paint(page, boxes[index], labels[index], style, rng, from_real)
            if outline is not None:
                painted[index] = outline.clip(0, size)
        for index in set(range(len(boxes))) - set(painted):
            # A frame or a row has no ink of its own: it is the box around what it holds.
            box = boxes[index]
            held = [
                x for x in painted.values() if (x >= box[:2] - 2).all() and (x <= box[2:] + 2).all()
            ]
            if held:
                painted[index] = box[[[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)
        outlines = [painted[index] for index in sorted(painted)]
        labels = labels[sorted(painted)]
        if style.ornate:
            kinds = [self.kinds[label] for label in labels]
            page = add_ornaments(page, _bounds(outlines), kinds, style, rng)
        if rng.random() < self.settings.scan_share:
            page, outlines = scan(page, outlines, rng)
        return page, Layout(
            _bounds(outlines),
            labels,
            *size,
            segmentations=tuple([points.round(2).ravel().tolist()] for points in outlines),
        )

    def _paint(
        self, page: Image.Image, box: NDArray, label: int, style: Style, rng: Random, real: bool
    ) -> NDArray[np.float64] | None:
        """Fill one box, and return the (n, 2) outline of its content."""
        left, top, right, bottom = box.tolist()
        width, height, kind = right - left, bottom - top, self.kinds[label]
        if min(width, height) < MIN_SIZE:
            return None
        patch, margin = None, 0
        if self.bank and (real or not kind):
            patch = self.bank.fit(label, width, height, style.paper, rng, strict=bool(kind))
        drawn = patch is None
        if drawn and kind:
            tile = Image.new("RGB", (width, height), style.paper)
            brush = Brush(tile, style, self.materials, rng)
            KINDS[kind][0](brush)
            if ink := brush.content():
                patch, left, top = Patch(tile.crop(ink)), left + ink[0], top + ink[1]
                # The cells of many fonts are a little taller than their letters.
                margin = 0 if kind in ("picture", "table") else style.padding
        if patch is None:
            return None
        page.paste(patch.image, (left, top))
        x, y = patch.image.size
        corners = np.array([(0, -margin), (x, -margin), (x, y + margin), (0, y + margin)], float)
        if style.ornate and drawn:  # real labels leave a pixel or two of paper
            top_gap, right_gap, bottom_gap = (rng.expovariate(14 / style.size) for _ in range(3))
            gaps = np.minimum([top_gap, right_gap, bottom_gap / 2], style.size / 4)
            corners[:2, 1] -= gaps[0]
            corners[1:3, 0] += gaps[1]
            corners[2:, 1] += gaps[2]
        return (corners if patch.outline is None else patch.outline) + np.array([left, top])

    def _type_size(self, boxes: NDArray, labels: NDArray, rng: Random) -> int:
        """The size of the body type: that of the layout's one-line blocks, if it has any."""
        unit = self.settings.size / 1025
        is_body = [self.kinds[label] in ("text", "list") for label in labels]
        heights = (boxes[:, 3] - boxes[:, 1])[is_body]
        lines = heights[(heights > 9 * unit) & (heights < 19 * unit)]
        size = np.median(lines) * 0.97 if len(lines) else rng.triangular(10, 16, 12.5) * unit
        return max(round(size), MIN_SIZE)

    def _draw_rules(
        self, page: Image.Image, boxes: NDArray, labels: NDArray, style: Style, rng: Random
    ) -> None:
        """The unlabelled lines above footnotes, and between running heads and the body."""
        pen, kinds = ImageDraw.Draw(page), np.array([str(self.kinds[label]) for label in labels])
        notes, running = boxes[kinds == "footnote"], boxes[kinds == "running"]
        lines = []
        if len(notes) and rng.random() < 0.8:
            left = notes[:, 0].min()
            lines.append((left, left + page.width // 4, notes[:, 1].min() - style.size // 2))
        for box in running if rng.random() < 0.3 else ():
            y = box[3] + 4 if box[1] < page.height / 2 else box[1] - 6
            lines.append((boxes[:, 0].min(), boxes[:, 2].max(), y))
        for left, right, y in lines[:3]:
            if not ((boxes[:, 1] - 2 <= y) & (y <= boxes[:, 3] + 2)).any():
                pen.line((left, y, right, y), style.heading_ink)


def _bounds(outlines: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    return np.reshape([[*points.min(axis=0), *points.max(axis=0)] for points in outlines], (-1, 4))
