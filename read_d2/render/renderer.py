"""From a layout to a page and its true labels."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from read_d2.pages.boxes import areas, intersections
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.render.canvas import Block, Canvas
from read_d2.render.genres import Genre
from read_d2.render.materials import Materials
from read_d2.render.ornaments import add_front_matter, add_ornaments
from read_d2.render.painters import KINDS, kinds_of
from read_d2.render.regions import RegionBank, corners
from read_d2.render.scan import MAX_SKEW, scan
from read_d2.render.settings import RenderSettings
from read_d2.render.style import Style
from read_d2.render.twists import Twist
from read_d2.render.typeset import MIN_SIZE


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

        A box shrinks to its content, and one with no room for any is left out. Most unusual
        pages are laid out by the rules of a genre, and take nothing from the layout.
        """
        rng, twist = (
            Random(seed),
            Twist.draw(Random(f"{seed} unusual"), self.settings.unusual_share),
        )
        if twist.genre:
            canvas = self._arrange(twist.genre, twist, rng)
        else:
            ornate = Random(f"{seed} ornate").random() < self.settings.ornate_share
            canvas = self._follow(layout, twist, ornate, rng)
        style = canvas.style
        if style.ornate and not style.dark and not (twist.genre and rng.random() < 0.6):
            kinds = [self.kinds[label] for label, _ in canvas.blocks]
            canvas.page = add_ornaments(canvas.page, canvas.boxes, kinds, style, rng)
        if style.right_to_left:
            canvas.mirror()
        for overprint in twist.overprints:
            overprint(canvas)
        if rng.random() < self.settings.scan_share or twist.max_skew > MAX_SKEW:
            scan(canvas, twist.max_skew)
        layout = Layout(
            canvas.boxes,
            np.array([label for label, _ in canvas.blocks], np.int64),
            *canvas.page.size,
            segmentations=tuple([points.round(2).ravel().tolist()] for _, points in canvas.blocks),
        )
        # A block at the very edge may have been skewed off the page.
        return canvas.page, layout.take((layout.boxes[:, 2:] > layout.boxes[:, :2]).all(axis=1))

    def _arrange(self, genre: Genre, twist: Twist, rng: Random) -> Canvas:
        """A page that a genre's rules lay out."""
        shape, long = rng.choice(genre.shapes), self.settings.size
        size = round(long * min(shape, 1)), round(long / max(shape, 1))
        type_size = max(round(rng.uniform(*genre.type_sizes) * long / 1025), MIN_SIZE)
        style = Style.draw(rng, self.materials, type_size).made_ornate(rng)
        # Paragraphs are told apart by an indent, by space, or by both.
        spacing = 0 if style.indent and rng.random() < 0.7 else rng.uniform(0.5, 1.4)
        canvas = self._canvas(size, replace(style, spacing=spacing), twist, rng)
        genre.arrange(canvas)
        return canvas

    def _follow(self, layout: Layout, twist: Twist, ornate: bool, rng: Random) -> Canvas:
        """A page with the blocks of a layout."""
        scale = self.settings.size / max(layout.width, layout.height)
        size = max(round(layout.width * scale), 1), max(round(layout.height * scale), 1)
        boxes, labels = (layout.boxes * scale).round().clip(0, size * 2).astype(int), layout.labels
        style = Style.draw(rng, self.materials, self._type_size(boxes, labels, rng))
        if ornate:
            style = style.made_ornate(rng)
            boxes, labels = add_front_matter((boxes, labels), self.kinds, size, style.size, rng)
        canvas = self._canvas(size, style, twist, rng)
        from_real = rng.random() < self.settings.region_share
        self._draw_rules(canvas.page, boxes, labels, canvas.style, rng)

        painted: list[list[Block]] = [[] for _ in labels]
        inside = intersections(boxes, boxes) > areas(boxes) / 2  # [outer, inner]
        taken = np.zeros(len(boxes), bool)
        # Large boxes first, so that a box inside another stays visible.
        for index in np.argsort(-areas(boxes), kind="stable"):
            if not taken[index]:
                painted[index] = canvas.fill(boxes[index], labels[index], canvas.style, from_real)
            if len(painted[index]) > 1:  # a real region, which brought its own inner blocks
                taken |= inside[index]
        for index, box in enumerate(boxes):
            # A frame or a row has no ink of its own: it is the box around what it holds.
            held = (xy for blocks in painted for _, xy in blocks)
            if not (painted[index] or taken[index]) and any(
                ((xy >= box[:2] - 2) & (xy <= box[2:] + 2)).all() for xy in held
            ):
                painted[index] = [Block(labels[index], corners(box))]
        canvas.blocks = [block for blocks in painted for block in blocks]
        return canvas

    def _canvas(self, size: tuple[int, int], style: Style, twist: Twist, rng: Random) -> Canvas:
        style = style.in_script(twist.script, self.materials)
        style = style.made_dark(rng) if twist.dark else style
        page = Image.new("RGB", size, style.paper)
        return Canvas(page, style, rng, self.classes, self.kinds, self.materials, self.bank)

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
