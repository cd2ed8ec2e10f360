"""Showing a page to the network: turned, mirrored, whole or in tiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from graphkd_d2.inference.edges import EdgeRefiner
from graphkd_d2.inference.selection import second_guesses, select_blocks, tidy
from graphkd_d2.inference.tiles import Tile, join_tiles, plan_tiles
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.boxes import areas, intersections, turned
from read_d2.pages.documents import PageImage
from read_d2.pages.images import input_size, resized
from read_d2.pages.layout import Layout, stacked
from read_d2.pages.roles import class_roles

# From (H, W, 3) bytes to boxes (R, 1 or K, 4) and class scores (R, K).
Backend = Callable[[NDArray[np.uint8]], tuple[NDArray, NDArray]]
# Sizes of type in the network's pixels: as on most pages, and the least that it reads well.
_USUAL_TYPE, _SMALLEST_TYPE = 9.0, 5.3
_BLANK_CONTRAST = 16


@dataclass(frozen=True)
class View:
    """What the network finds on a page that has been given some quarter turns anticlockwise.

    Attributes:
        blocks: In the pixels of the turned page.
        guesses: The second guesses, if they were asked for and the page was seen whole.
        sheets: (n, 4) the pages, if white space divides this one into several.
        vertical: Whether the turn may only have levelled the lines of Chinese or Japanese, on a
            page that was upright.
    """

    turns: int
    blocks: Layout
    guesses: Layout | None = None
    sheets: NDArray[np.float64] | None = None
    vertical: bool = False


@dataclass(frozen=True)
class Viewer:
    """Runs the network on one page.

    Attributes:
        guessing: Whether second guesses are wanted.
        refiner: Moves the edges of what the network finds.
    """

    page: PageImage
    backend: Backend
    settings: Settings
    threads: int
    guessing: bool = False
    refiner: EdgeRefiner | None = None

    def view(self, turns: int, type_size: float = 0, right_to_left: bool = False) -> View:
        """The page's blocks, from the whole page or from tiles, whichever shows more.

        Args:
            type_size: Of the page's text, in its pixels; 0 if that is not known.
            right_to_left: Try the mirror image too, since most models learn from other scripts.
        """
        image = turned_image(self.page.image, turns)
        view = View(turns, *self._look(image))
        if right_to_left:
            blocks, _ = self._look(ImageOps.mirror(image))
            if self.confidence(blocks) > self.confidence(view.blocks):
                boxes = blocks.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + [image.width, 0] * 2
                view = View(turns, replace(blocks, boxes=boxes))
        scale = input_size(image.height, image.width, self.settings.size)[0] / image.height
        if 0 < type_size * scale < _SMALLEST_TYPE and self.settings.size[0]:
            tiled = self._in_tiles(image, view, type_size)
            # A model that was trained on such pages may do better without.
            if self._weights(tiled.blocks)[0] > 1.2 * self._weights(view.blocks)[0]:
                return tiled
        return view

    def confidence(self, blocks: Layout) -> float:
        """From 0 to 1: how sure the network is of what it can read on a page."""
        sure, everything = self._weights(blocks)
        return sure / max(everything, 1e-9)

    def scored_regions(self, image: Image.Image) -> tuple[NDArray, NDArray]:
        """The backend's boxes, in the image's pixels, and its scores. A blank image has none."""
        height, width = input_size(image.height, image.width, self.settings.size)
        pixels = resized(image, width, height, self.threads)
        if is_blank(pixels):
            return np.empty((0, 1, 4)), np.empty((0, len(self.settings.classes)))
        boxes, scores = self.backend(pixels)
        scale = [image.width / width, image.height / height] * 2
        return (boxes * scale).clip(0, image.size * 2), scores

    def _look(self, image: Image.Image) -> tuple[Layout, Layout | None]:
        boxes, scores = self.scored_regions(image)
        blocks = select_blocks(boxes, scores, self.settings)
        guesses = second_guesses(boxes, scores, blocks, self.settings) if self.guessing else None
        if self.refiner:
            refine = partial(self.refiner, image.convert("L"), classes=len(self.settings.classes))
            blocks, guesses = refine(blocks), guesses and refine(guesses)
        return replace(blocks, width=image.width, height=image.height), guesses

    def _weights(self, blocks: Layout) -> tuple[float, float]:
        """The blocks' weight with and without regard to their scores. Large ones count a little
        more. Pictures score nothing: they are what a network makes of text that it cannot read."""
        boxes, scores, labels = blocks
        weights = areas(boxes) ** 0.25
        readable = class_roles(self.settings.classes)[labels] != "picture"
        return float(weights @ (readable * scores**2)), float(weights.sum())

    def _in_tiles(self, image: Image.Image, whole: View, type_size: float) -> View:
        turns, (boxes, scores, labels) = whole.turns, whole.blocks
        page_height = input_size(1414, 1000, self.settings.size)[0]  # as the network sees A4
        tiles = plan_tiles(image, type_size, type_size * page_height / _USUAL_TYPE)
        found = [self._look_at_tile(tile, turns, image.size) for tile in tiles]
        # A headline that runs across the tiles is better seen on the whole page.
        headlines = class_roles(self.settings.classes)[labels] == "heading"
        headlines &= boxes[:, 3] - boxes[:, 1] > 3 * type_size
        headlines &= scores > self.settings.score_threshold
        large, joined = whole.blocks.take(headlines), join_tiles(tiles, found)
        # Each tile is tidy already, so only blocks that reach into another can conflict.
        reached = intersections(joined.boxes, np.array([tile.box for tile in tiles])) > 0
        risky = (reached.sum(axis=1) > 1) | intersections(joined.boxes, large.boxes).any(axis=1)
        tidied = tidy(stacked([large, joined.take(risky)]), self.settings)
        blocks = stacked([tidied, joined.take(~risky)])
        apart = all(np.array_equal(tile.core, tile.box) for tile in tiles)
        sheets = np.array([tile.core for tile in tiles]) if apart else None
        return View(turns, blocks, sheets=sheets)

    def _look_at_tile(self, tile: Tile, turns: int, size: tuple[int, int]) -> Layout:
        extent = tile.box[2:] - tile.box[:2]
        # A PDF is drawn anew, as finely as a whole page is.
        zoom = max(self.page.image.size) / extent.max() if self.page.redraw else 1
        part = turned_image(self.page.region(turned(tile.box[None], -turns, size)[0], zoom), turns)
        # The network expects a margin, which a cut down a gutter does not leave.
        margin = round(tile.margin * zoom)
        paper = np.median(np.asarray(part.resize((32, 32), Image.Resampling.NEAREST)), axis=(0, 1))
        blocks, _ = self._look(ImageOps.expand(part, (margin, 0), tuple(paper.astype(int))))
        boxes = (blocks.boxes - (margin, 0, margin, 0)).clip(0, part.size * 2)
        boxes = boxes * np.tile(extent / part.size, 2) + np.tile(tile.box[:2], 2)
        return replace(blocks, boxes=boxes)


def turned_image(image: Image.Image, turns: int) -> Image.Image:
    """The image after some quarter turns anticlockwise."""
    return image.rotate(90 * turns, expand=True) if turns else image


def is_blank(pixels: NDArray[np.uint8]) -> bool:
    """Whether (H, W, 3) pixels are all of one colour."""
    if np.ptp(pixels[::16, ::16, 1]) >= _BLANK_CONTRAST:  # as on nearly every page
        return False
    rows = pixels.reshape(len(pixels), -1)  # first down the columns, which is ten times as quick
    high, low = rows.max(axis=0).reshape(-1, 3), rows.min(axis=0).reshape(-1, 3)
    return bool((high.max(axis=0) - low.min(axis=0)).max() < _BLANK_CONTRAST)
