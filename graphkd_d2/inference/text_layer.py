"""Sharing a PDF page's words out among its blocks, so that each is in exactly one."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.inference.leftovers import leftover_blocks
from graphkd_d2.inference.line_numbers import counting_column
from graphkd_d2.inference.text import block_text
from read_d2.pages.boxes import areas, enclosing, intersections, overlaps
from read_d2.pages.characters import Words
from read_d2.pages.layout import Layout, stacked
from read_d2.pages.roles import FIGURES

NOBODY = -1
"""The owner of a word that is in no block."""
_INK_CONTRAST = 12  # in grey levels
_MIN_IOU = 0.35  # words that fill less of a block are not all that is in it
_MARGIN = 0.075  # running heads and feet lie within this share of the page's top and bottom
_SPOTS = np.linspace((0.1, 0.35), (0.9, 0.7), 12)  # in shares of a word's box
_BULLETS = "•●▪■◦►➢‣"
_IN_ROWS = (*FIGURES, "formula")


def visible_words(words: Words, page: Image.Image) -> Words:
    """The words that a reader can see, and those that only a missing font keeps from view.

    That leaves out text that is off the page, covered, or in the colour of its background. Text
    that is not painted counts where it lies over the ink of a scan, and not over other text.
    """
    centres = (words.boxes[:, :2] + words.boxes[:, 2:]) / 2
    words = words.take(((centres >= 0) & (centres <= page.size)).all(axis=1))
    words = replace(words, boxes=words.boxes.clip(0, page.size * 2))
    grey = np.asarray(page.convert("L"))
    windows = np.hstack([words.boxes[:, :2] - 0.5, words.boxes[:, 2:] + 1.5]).clip(0).astype(int)
    # A few pixels along the middle of a word nearly always show its ink.
    spots = words.boxes[:, None, :2] + (words.boxes[:, 2:] - words.boxes[:, :2])[:, None] * _SPOTS
    x, y = np.minimum(spots.astype(int), np.subtract(page.size, 1)).transpose(2, 0, 1)
    seen = np.ptp(grey[y, x], axis=1) > _INK_CONTRAST
    # But that may be the ink of other text, if the word has the colour of the paper.
    seen &= ~(abs(words.greys - np.median(grey[::32, ::32])) < _INK_CONTRAST)
    undrawable = words.undrawable & words.painted
    for index in np.flatnonzero(~seen):
        x0, y0, x1, y1 = windows[index]
        patch = grey[y0:y1, x0:x1]
        drawn = np.ptp(patch) > _INK_CONTRAST
        blends_in = (abs(patch - words.greys[index]) < _INK_CONTRAST).mean() > 0.45
        seen[index] = not blends_in and (drawn or undrawable[index])
    if (seen & words.painted).any() and not words.painted.all():
        printed = np.zeros_like(grey, bool)
        for x0, y0, x1, y1 in windows[seen & words.painted]:
            printed[y0:y1, x0:x1] = True
        seen &= words.painted | ~printed[y, x].any(axis=1)
    return words.take(seen)


def find_owners(boxes: NDArray, words: Words) -> NDArray[np.int64]:
    """For each word, the box that holds it, or ``NOBODY``.

    Of several, it is the one that holds most of the word's line, and then the smallest.
    """
    owners, best = np.full(len(words), NOBODY), np.zeros(len(words))
    lines = np.append(0, ~words.on_one_line()).cumsum()[: len(words)]
    padded = words.boxes + np.array([-0.1, -0.1, 0.1, 0.1])  # a word may have no area
    by_size, area = np.argsort(-areas(boxes), kind="stable"), areas(padded)
    for batch in np.split(by_size, range(64, len(boxes), 64)):  # to bound the memory
        shares = np.minimum(intersections(boxes[batch], padded) / area, 0.7)
        for index, share in zip(batch, shares, strict=True):
            claim = np.bincount(lines, share)[lines]
            wins = (share > 0.45) & (claim >= best)
            owners[wins], best[wins] = index, claim[wins]
    return owners


def fit_to_words(
    blocks: Layout, words: Words, roles: NDArray[np.str_], score: float
) -> tuple[Layout, NDArray[np.int64]]:
    """Give text blocks the edges of their words, and make blocks of the words that are left.

    A model with no class for plain text, such as a table detector, is not meant to cover the
    page: its blocks stay as they are.

    Args:
        blocks: On the upright page, as ``words`` are.
        roles: Of the model's classes.
        score: What a block scores that the network did not find.

    Returns:
        The blocks, and for each word the index of its block.
    """
    if "text" not in roles:
        return blocks, find_owners(blocks.boxes, words)
    blocks = _without_watermarks(blocks, words)
    owners, kinds, sizes = find_owners(blocks.boxes, words), roles[blocks.labels], words.sizes
    unusual = (words.angles != 0) | (sizes > 2 * np.median(sizes))
    for index, members in enumerate(members_of(owners, len(blocks))):
        if unusual[members].any():
            owners[members[_strays(words.take(members), kinds[index])]] = NOBODY
    _adopt_neighbours(words, owners)
    _adopt_scraps(words, owners, blocks.boxes, kinds)
    blocks = replace(blocks, boxes=blocks.boxes.copy(), labels=blocks.labels.copy())
    names, labels = roles.tolist(), []
    for index, members in enumerate(members_of(owners, len(blocks))):
        if len(members):
            blocks.boxes[index] = _edges(blocks.boxes[index], words.boxes[members], kinds[index])
            bulleted = words.texts[members[0]][0] in _BULLETS and "list" in names
            if bulleted and kinds[index] in ("text", "heading", "caption"):
                blocks.labels[index] = names.index("list")
            elif kinds[index] in ("header", "footer") and _is_body(blocks, index, words, members):
                blocks.labels[index] = names.index("text")

    groups = leftover_blocks(words, np.flatnonzero(owners == NOBODY), blocks.boxes)
    for number, (group, is_furniture) in enumerate(groups, len(blocks)):
        owners[group] = number
        labels.append(names.index("footer" if is_furniture and "footer" in names else "text"))
    boxes = np.reshape([enclosing(words.boxes[members]) for members, _ in groups], (-1, 4))
    added = Layout(boxes, np.array(labels, np.int64), scores=np.full(len(groups), score))
    return _with_running_heads(stacked([blocks, added]), words, owners, roles), owners


def snapped(blocks: Layout, words: Words, roles: NDArray[np.str_]) -> Layout:
    """Blocks that may overlap, each with the edges of the words that it covers."""
    boxes, centres = blocks.boxes.copy(), (words.boxes[:, :2] + words.boxes[:, 2:]) / 2
    for box, kind in zip(boxes, roles[blocks.labels], strict=True):
        inside = ((centres > box[:2]) & (centres < box[2:])).all(axis=1)
        if inside.any() and "text" in roles:
            box[:] = _edges(box, words.boxes[inside], kind)
    return replace(blocks, boxes=boxes)


def with_texts(blocks: Layout, words: Words, owners: NDArray, roles: NDArray[np.str_]) -> Layout:
    """The blocks with the text of the words that they own; "" for those that own none."""
    page_words = Counter([text.strip(".,;:()") for text in words.texts.tolist()])
    texts = (
        block_text(words, members, kind in _IN_ROWS, page_words) if len(members) else ""
        for members, kind in zip(members_of(owners, len(blocks)), roles[blocks.labels], strict=True)
    )
    return replace(blocks, texts=tuple(texts))


def stored_spans(owners: NDArray, count: int) -> NDArray[np.float64]:
    """(count, 2): the indices of each block's first and last word; NaN if it has none."""
    spans = [part[[0, -1]] if len(part) else (np.nan, np.nan) for part in members_of(owners, count)]
    return np.array(spans, float).reshape(-1, 2)


def members_of(owners: NDArray, count: int) -> list[NDArray[np.int64]]:
    """For each of ``count`` blocks, the indices of its words, in their stored order."""
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(count + 1)).tolist()
    return [order[start:end] for start, end in pairwise(starts)]


def _without_watermarks(blocks: Layout, words: Words) -> Layout:
    """Drop what the network found for pieces of slanted words, and for nothing else."""
    slanted = words.angles % 90 != 0
    if not slanted.any():
        return blocks
    covered = intersections(blocks.boxes, words.boxes[slanted]).sum(axis=1) / areas(blocks.boxes)
    has_text = np.isin(np.arange(len(blocks)), find_owners(blocks.boxes, words.take(~slanted)))
    return blocks.take(has_text | (covered < 0.5))


def _strays(words: Words, kind: str) -> NDArray[np.bool_]:
    """Flags on the words of a block that only cross it, as a watermark or a stamp does."""
    slanted, sizes = words.angles % 90 != 0, words.sizes
    if slanted.all():
        return slanted & (kind not in FIGURES)
    letters = np.fromiter(map(len, words.texts), int)
    angle = np.bincount(words.angles, letters * ~slanted).argmax()
    usual = np.median(sizes[words.angles == angle])
    if kind in _IN_ROWS:  # these have labels in all directions, and signs of all sizes
        return slanted & (sizes > 2 * usual) & (kind != "picture")
    # A drop capital stays, and so do upright digits in vertical text.
    return slanted | (((words.angles != angle) | (sizes > 3 * usual)) & (letters > 2))


def _adopt_neighbours(words: Words, owners: NDArray[np.int64]) -> None:
    """Give words without a block to that of the next word on their line: boxes often fall short."""
    linked = words.on_one_line()
    for first in np.flatnonzero(linked & (owners[1:] == NOBODY)):
        owners[first + 1] = owners[first]
    for first in np.flatnonzero(linked & (owners[:-1] == NOBODY))[::-1]:
        owners[first] = owners[first + 1]


def _adopt_scraps(words: Words, owners: NDArray[np.int64], boxes: NDArray, kinds: NDArray) -> None:
    """Give a bracket or a limit to the formula or figure that it touches and is stored next to."""
    owned = np.flatnonzero(owners != NOBODY)
    reach = np.median(words.sizes) / 2 * np.array([-1, -1, 1, 1])
    for index in np.flatnonzero((owners == NOBODY) & (words.angles % 90 == 0)):
        if len(words.texts[index]) <= 3 and not words.texts[index].isdecimal():
            after = np.searchsorted(owned, index)
            near = owners[owned[max(after - 1, 0) : after + 1]]
            near = near[np.isin(kinds[near], _IN_ROWS)]
            if (shared := intersections(boxes[near], words.boxes[[index]] + reach)).any():
                owners[index] = near[shared.argmax()]


def _edges(box: NDArray, word_boxes: NDArray, kind: str) -> NDArray:
    """The box of a block that has these words. It holds the middle of each."""
    around = enclosing(word_boxes)
    if kind and kind not in _IN_ROWS and overlaps(around[None], box[None]) > _MIN_IOU:
        return around
    centres = (word_boxes[:, :2] + word_boxes[:, 2:]) / 2
    sticking_out = ((centres < box[:2]) | (centres > box[2:])).any(axis=1)
    return enclosing(np.vstack([box, word_boxes[sticking_out]]))


def _is_body(blocks: Layout, index: int, words: Words, members: NDArray) -> bool:
    """Whether a supposed running head is level text amid the page, which Markdown must keep."""
    left, top, right, bottom = blocks.unit_boxes[index]
    amid = left > _MARGIN and right < 1 - _MARGIN and 0.25 < (top + bottom) / 2 < 0.7
    # One word is the page number, which on a page that is half full may stand right under the text.
    level = amid and len(members) > 1 and not words.angles[members].any()
    return level and not len(counting_column(words, members, steps=(1, 5, 10)))


def _with_running_heads(
    blocks: Layout, words: Words, owners: NDArray, roles: NDArray[np.str_]
) -> Layout:
    """Call small print that stands apart in a margin a running head or foot."""
    if not len(words) or "header" not in roles or "footer" not in roles:
        return blocks
    (left, top, right, bottom), width, height = blocks.boxes.T, blocks.width, blocks.height
    margin = _MARGIN * min(height, 1.5 * width)
    kinds, labels, sizes = roles[blocks.labels], blocks.labels.copy(), words.sizes
    high, low = bottom < margin, top > height - margin
    aside = (right < _MARGIN * width) | (left > (1 - _MARGIN) * width)
    body = ~(high | low | aside)
    if not body.any():
        return blocks
    usual = np.median(sizes)
    high &= bottom < top[body].min() - usual / 2
    low &= top > bottom[body].max() + usual / 2
    for index in np.flatnonzero(~body & ~np.isin(kinds, ("header", "footer", *FIGURES))):
        members = owners == index
        if not members.any() or np.median(sizes[members]) > 1.15 * usual:
            continue
        if high[index] or (aside[index] and (words.angles[members] % 180 == 90).all()):
            labels[index] = roles.tolist().index("header")
        elif low[index]:
            labels[index] = roles.tolist().index("footer")
    return replace(blocks, labels=labels)
