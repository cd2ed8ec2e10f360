"""Finding which way is up: from a PDF's words, or else from the pixels and the network."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image

from graphkd_d2.inference.lines import Lines, level_lines, short_last_lines
from graphkd_d2.inference.selection import tidy
from graphkd_d2.inference.text import upright_turns
from graphkd_d2.inference.text_layer import NOBODY, find_owners
from graphkd_d2.inference.views import View, Viewer, turned_image
from read_d2.pages.boxes import areas, turned
from read_d2.pages.characters import Words
from read_d2.pages.documents import PageImage
from read_d2.pages.layout import Layout, stacked
from read_d2.pages.roles import FIGURES, class_roles

_PLAINLY_LEVEL = 0.6  # a strength of lines that text on its side all but never has
_ENOUGH = 60  # words, or pieces of lines, to tell the size of a page's type
_LATIN_LEAN = 3  # in standard errors; ideographs have no lean
_MAX_REDRAWN_PIXELS = 16e6


def upright_view(viewer: Viewer, words: Words | None, right_to_left: bool) -> View:
    """The blocks of the page, turned so that most of its text is upright.

    Args:
        words: The visible words of its text layer, if it has one.
    """
    words = None if words is None else words.take(words.angles % 90 == 0)
    if words is not None and len(words) >= _ENOUGH:
        return _by_words(viewer, words, right_to_left)
    lines = level_lines(viewer.page.image)
    # A scan may have a few words stamped on it, which say nothing about the rest.
    if words and lines.pieces < _ENOUGH + 5 * len(words):
        return _by_words(viewer, words, right_to_left)
    return _by_pixels(viewer, lines, right_to_left)


def _by_words(viewer: Viewer, words: Words, right_to_left: bool) -> View:
    """View the page in its main direction, and again for a table or running head in another."""
    directions = words.angles // 90
    lengths = areas(words.boxes) / words.sizes.clip(1e-3) ** 2  # about half the letters
    shares = np.bincount(directions, lengths, 4) / lengths.sum()
    main = int(shares.argmax())
    size = float(np.median(words.sizes)) if len(words) >= _ENOUGH else 0
    look = cache(lambda turns: viewer.view(turns, size, right_to_left))
    view = _surer(viewer, look(main), look(0)) if main else look(0)
    view = replace(view, vertical=main == 1 and not upright_turns(words))
    # A turned page often keeps its running head upright.
    others = [t for t in range(4) if t != main and shares[t] > (0.15 if t else 0)]
    if not others:
        return view

    candidates: list[Layout] = []
    fits: list[bool] = []
    for other in [view, *map(look, others)]:
        blocks = other.blocks
        boxes = turned(blocks.boxes, -other.turns, (blocks.width, blocks.height))
        owners = find_owners(boxes, words)
        votes = np.where(directions == other.turns, lengths, -lengths)[owners != NOBODY]
        support = np.bincount(owners[owners != NOBODY], votes, len(blocks))
        blocks = replace(blocks, boxes=turned(boxes, main, viewer.page.image.size))
        candidates.append(blocks if other is view else blocks.take(support > 0))
        fits += (support >= 0).tolist() if other is view else [True] * len(candidates[-1])
    # A block counts from the view in which its own words are upright.
    _, scores, _ = blocks = stacked(candidates)
    blocks = blocks.take(np.argsort(-(scores + fits), kind="stable"))
    return replace(view, blocks=tidy(blocks, viewer.settings))


def _by_pixels(viewer: Viewer, lines: Lines, right_to_left: bool) -> View:
    """Turn the page only where its lines call for it and the network agrees."""
    sharper = _sharper(viewer.page, lines)
    zoom = sharper.width / viewer.page.image.width
    lines = lines if zoom == 1 else level_lines(sharper)

    def view(turns: int, seen: Lines) -> View:
        known = seen.pieces >= 2 * _ENOUGH and seen.strength > 0.3
        return viewer.view(turns, seen.type_size / zoom if known else 0, right_to_left)

    def better(first: View, second: View, seen: Lines, prejudice: float) -> View:
        """Of two views that are half a turn apart, the one that is upright."""
        ends = _short_last_lines(viewer, first, seen.type_size / zoom)
        ends -= _short_last_lines(viewer, second, seen.type_size / zoom)
        if abs(ends) >= 5 or right_to_left:  # which the other signs take for upside down
            return first if ends > -5 else second
        sure = viewer.confidence(first.blocks) - viewer.confidence(second.blocks)
        return first if sure + 0.02 * seen.lean + 0.03 * ends + prejudice > 0 else second

    plain = view(0, lines)
    across = level_lines(sharper, sideways=True) if lines.strength < _PLAINLY_LEVEL else Lines(0)
    if (lead := across.strength - lines.strength) > 0 and across.strength > 0.2:
        # Vertical Chinese and Japanese read in order after one turn, so that wins a tie.
        best = better(view(1, across), view(3, across), across, 0.05)
        if viewer.confidence(best.blocks) + lead / 2 > viewer.confidence(plain.blocks) + 0.05:
            vertical = best.turns == 1 and across.lean < _LATIN_LEAN
            return replace(_surer(viewer, best, plain), vertical=vertical)
    return better(plain, view(2, lines), lines, 0.15) if lines.lean < -0.5 else plain


def _surer(viewer: Viewer, upright: View, plain: View) -> View:
    """The upright view, but with the blocks of the page as it lies if the network is surer of them.

    A model may have been trained on such pages as they are, as on vertical Japanese.
    """
    if viewer.confidence(plain.blocks) < viewer.confidence(upright.blocks) + 0.05:
        return upright
    boxes = turned(plain.blocks.boxes, upright.turns, viewer.page.image.size)
    blocks = replace(
        upright.blocks, boxes=boxes, labels=plain.blocks.labels, scores=plain.blocks.scores
    )
    return View(upright.turns, blocks)


def _sharper(page: PageImage, lines: Lines) -> Image.Image:
    """The page's image, drawn anew if it is from a PDF and too coarse to show its lines."""
    width, height = page.image.size
    if not page.redraw or (min(width, height) > 450 and not 0 < lines.type_size < 7):
        return page.image
    zoom = min(max(3, 700 / min(width, height)), math.sqrt(_MAX_REDRAWN_PIXELS / width / height))
    return page.region((0, 0, width, height), zoom)


def _short_last_lines(viewer: Viewer, view: View, type_size: float) -> int:
    roles = class_roles(viewer.settings.classes)[view.blocks.labels]
    boxes = view.blocks.boxes[~np.isin(roles, (*FIGURES, "formula", "heading"))]
    return short_last_lines(turned_image(viewer.page.image, view.turns), boxes, type_size)
