"""Ink that belongs to no block: panels, frames, bands, rules and highlights."""

from collections.abc import Sequence
from random import Random

from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageOps

from read_d2.render.style import Style, colour

_WORDS = ("text", "list", "heading", "title", "caption", "footnote", "running")
Box = tuple[float, float, float, float]


def add_ornaments(
    page: Image.Image, boxes: NDArray, kinds: Sequence[str | None], style: Style, rng: Random
) -> Image.Image:
    """The painted page with ornaments. No block moves or is hidden."""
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
