"""What an ornate page gains: a large title, a logo, and ink that belongs to no block."""

from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageOps

from read_d2.render.canvas import Box
from read_d2.render.style import Style, colour

_WORDS = ("text", "list", "heading", "title", "caption", "footnote", "running")
Boxes = tuple[NDArray[np.int64], NDArray[np.int64]]  # (n, 4) boxes, and their labels


def add_ornaments(
    page: Image.Image, boxes: NDArray, kinds: Sequence[str | None], style: Style, rng: Random
) -> Image.Image:
    """The page with panels, frames, bands, rules and highlights. No block moves or is hidden."""
    wash = Image.new("RGB", page.size, "white")  # multiplied in, so that type stays on top
    pen, em = ImageDraw.Draw(wash), style.size
    for box, kind in zip(boxes.tolist(), kinds, strict=True):
        if kind in ("text", "list") and rng.random() < 0.04:
            left = rng.uniform(box[0], box[2])
            span = left, box[1], rng.uniform(left, box[2]), min(box[1] + 1.15 * em, box[3])
            pen.rectangle(span, rng.choice([(205, 205, 205), (255, 245, 120)]))
    _rule_headings(pen, boxes, kinds, style, rng)
    if rng.random() < 0.25 and len(boxes):
        _band(pen, page.size, boxes, style, rng)
    if rng.random() < 0.12:
        tint = Image.new("RGB", page.size, colour(rng.random(), rng.uniform(0.05, 0.45), 0.95))
        wash = ImageChops.multiply(wash, tint)
        pen = ImageDraw.Draw(wash)

    words = [index for index, kind in enumerate(kinds) if kind in _WORDS]
    for _ in range(rng.choice([0, 0, 1, 1, 2]) if words else 0):
        if panel := _panel(boxes, rng.choice(words), em * rng.uniform(0.3, 1), rng):
            look = rng.random()
            if look < 0.4:
                pen.rectangle(panel, outline=style.heading_ink, width=rng.choice([1, 1, 2]))
            elif look < 0.8:
                pen.rectangle(panel, style.tint(rng.uniform(0.1, 0.3)))
            else:  # white type on colour
                left, top, right, bottom = map(round, panel)
                grey = page.crop((left, top, right, bottom)).convert("L")
                page.paste(ImageOps.colorize(grey, "white", style.accent), (left, top))
    return ImageChops.multiply(page, wash)


def _panel(boxes: NDArray, first: int, margin: float, rng: Random) -> Box | None:
    """A rectangle around a block and some of the next, unless it would cut through another."""
    group = boxes[first : first + rng.choice([1, 1, 2, 3, 5, 12])]
    low, high = group[:, :2].min(axis=0) - margin, group[:, 2:].max(axis=0) + margin
    touched = ((boxes[:, :2] < high) & (boxes[:, 2:] > low)).all(axis=1)
    inside = ((boxes[:, :2] > low) & (boxes[:, 2:] < high)).all(axis=1)
    return None if (touched & ~inside).any() else (low[0], low[1], high[0], high[1])


def _rule_headings(
    pen: ImageDraw.ImageDraw, boxes: NDArray, kinds: Sequence[str | None], style: Style, rng: Random
) -> None:
    look = rng.choice(["none", "none", "none", "underline", "rule"])
    for (x0, _, x1, y1), kind in zip(boxes.tolist(), kinds, strict=True):
        if kind == "heading" and look == "underline":
            pen.line((x0, y1 - 1, x1, y1 - 1), style.heading_ink)
        elif kind == "heading" and look == "rule":
            right, y = boxes[:, 2].max(), y1 + 3
            if not ((boxes[:, 1] <= y + 1) & (y <= boxes[:, 3]) & (boxes[:, 2] > x0)).any():
                pen.line((x0, y, right, y), style.heading_ink)


def _band(
    pen: ImageDraw.ImageDraw, size: tuple[int, int], boxes: NDArray, style: Style, rng: Random
) -> None:
    """Colour from an edge of the page into its margin."""
    (width, height), share = size, rng.uniform(0.25, 0.8)
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    bands = [
        (0, 0, width, top * share),
        (0, 0, left * share, height),
        (0, height - (height - bottom) * share, width, height),
        (width - (width - right) * share, 0, width, height),
    ]
    pen.rectangle(rng.choice(bands), style.tint(rng.uniform(0.3, 1)))


def add_front_matter(
    page: Boxes, kinds: Sequence[str | None], size: tuple[int, int], em: int, rng: Random
) -> Boxes:
    """The boxes and labels with a proper title block, and perhaps a logo.

    Args:
        kinds: The painter of each label.
        em: The size of the body type.
    """
    if any(kinds[label] == "title" for label in page[1]):
        page = _title_block(page, kinds, size, em, rng)
    if "picture" in kinds and rng.random() < 0.35:
        page = _logo(page, kinds.index("picture"), size, rng)
    return page


def _title_block(
    page: Boxes, kinds: Sequence[str | None], size: tuple[int, int], em: int, rng: Random
) -> Boxes:
    """Replace the title by a tall one at the top: a generated one often looks like a heading."""
    (boxes, labels), (width, height) = page, size
    own = np.array([str(kinds[label]) for label in labels])
    top, centred = height * rng.uniform(0.08, 0.24), rng.random() < 0.75
    added, y = [], top

    def add(label: int, share: float, tall: float) -> None:
        nonlocal y
        left = width * ((1 - share) / 2 if centred else 0.11)
        added.append([left, y, left + width * share, y + tall, label])
        y += tall + em * rng.uniform(0.7, 3)

    lines = rng.choice([1, 1, 2, 2, 3])
    tall = em * rng.uniform(1.35, 2.3) * (lines * 1.25 - 0.15)
    add(kinds.index("title"), rng.uniform(0.25 if lines == 1 else 0.45, 0.78), tall)
    for _ in range(rng.randint(0, 3) if "text" in kinds else 0):  # authors, a date
        add(kinds.index("text"), rng.uniform(0.15, 0.6), em * rng.choice([1.1, 1.1, 2.4]))
    clear = (boxes[:, 1] > y) | ((own == "running") & (boxes[:, 3] < top - em))
    kept, new = clear & (own != "title"), np.array(added).round().astype(np.int64)
    if y > height:
        return page
    return np.vstack([new[:, :4], boxes[kept]]), np.concatenate([new[:, 4], labels[kept]])


def _logo(page: Boxes, label: int, size: tuple[int, int], rng: Random) -> Boxes:
    (boxes, labels), (width, height) = page, size
    tall = height * rng.uniform(0.025, 0.06)
    wide = min(tall * rng.choice([1, 1.3, 2.5, 3.5, 4.5]), width / 3)
    left = rng.choice([0.09 * width, 0.09 * width, (width - wide) / 2, 0.92 * width - wide])
    top = rng.choice([0.025 * height, 0.025 * height, 0.045 * height, 0.97 * height - tall])
    box = np.array([left, top, left + wide, top + tall]).round().astype(np.int64)
    if ((boxes[:, :2] < box[2:] + 3) & (boxes[:, 2:] > box[:2] - 3)).all(axis=1).any():
        return page
    return np.vstack([boxes, box]), np.append(labels, label)
