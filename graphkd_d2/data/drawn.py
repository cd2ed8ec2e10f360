"""Simple drawn pages in DocLayNet's classes, for runs and tests that have no data."""

import os
import random
import string
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from read_d2.files import atomic_write
from read_d2.formats.coco import write_coco
from read_d2.layout import Collection, Layout

CLASSES = (
    "Caption", "Footnote", "Formula", "List-item", "Page-footer", "Page-header", "Picture",
    "Section-header", "Table", "Text", "Title",
)  # fmt: skip
WIDTH, HEIGHT = 620, 800
# Raise this when the drawing changes, so that cached pages are not mistaken for new ones.
_VERSION = 1
_BODY = {"Text": 9, "Section-header": 4, "List-item": 2, "Picture": 2, "Table": 2, "Formula": 2}


def cached_pages(count: int, seed: int) -> Path:
    """The annotation file of a set of drawn pages in the user's cache, drawn if it is absent."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    file = cache_home / "graphkd_d2" / f"drawn-v{_VERSION}-{count}-{seed}" / "annotations.json"
    return file if file.is_file() else write_pages(file.parent, count, seed)


def write_pages(folder: Path, count: int, seed: int) -> Path:
    """Write ``images/`` and then ``annotations.json``, whose path is returned."""
    pages = []
    for number in range(count):
        page = _Page(random.Random(f"{seed}/{number}"))
        name = f"{number:05d}.png"
        with atomic_write(folder / "images" / name) as file:
            page.image.save(file, "PNG", compress_level=1)
        polygons = tuple([[x0, y0, x1, y0, x1, y1, x0, y1]] for x0, y0, x1, y1 in page.boxes)
        boxes, labels = np.array(page.boxes, float), np.array(page.labels)
        pages.append(Layout(boxes, labels, WIDTH, HEIGHT, name, segmentations=polygons))
    write_coco(Collection(pages, CLASSES), folder / "annotations.json")
    return folder / "annotations.json"


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


@cache
def _words(size: int) -> list[Image.Image]:
    """Nonsense words as ink masks; pasting them is far quicker than setting type."""
    rng, masks = random.Random(0), []
    for _ in range(60):
        word = "".join(rng.choices("aeiou" * 3 + string.ascii_lowercase, k=rng.randint(2, 9)))
        mask = Image.new("L", (int(_font(size).getlength(word)) + 1, round(size * 1.25)))
        ImageDraw.Draw(mask).text((0, 0), word, 255, _font(size))
        masks.append(mask)
    return masks


class _Page:
    """Draws itself: running head and foot, sometimes a title or a footnote, and the columns."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.size = rng, rng.randint(9, 11)
        self.image = Image.new("RGB", (WIDTH, HEIGHT), "white")
        self.pen = ImageDraw.Draw(self.image)
        self.boxes: list[tuple[int, int, int, int]] = []
        self.labels: list[int] = []
        left, top, bottom = rng.randint(45, 80), 70, HEIGHT - 65
        width = WIDTH - 2 * left
        self.text("Page-header", left, rng.randint(25, 38), width // 2, 1, 8)
        self.text("Page-footer", WIDTH // 2 - 30, HEIGHT - rng.randint(30, 42), 70, 1, 8)
        if rng.random() < 0.3:
            top = self.text("Title", left + 30, top, width - 60, rng.randint(1, 2), 22) + 22
        if rng.random() < 0.3:
            bottom -= 35
            self.pen.line((left, bottom + 8, left + 120, bottom + 8), "black")
            self.text("Footnote", left, bottom + 13, width, 2, 8)
        columns = rng.choice([1, 2])
        pitch = (width + 20) // columns
        for column in range(columns):
            y = top
            while bottom - y > 45:
                y = self.block(left + column * pitch, y, pitch - 20, bottom - y)
                y += rng.randint(10, 16)

    def block(self, x: int, y: int, width: int, room: int) -> int:
        """Draw one block of a column, and return its lower edge."""
        rng = self.rng
        (kind,) = rng.choices(list(_BODY), list(_BODY.values()))
        if kind in ("Picture", "Table") and room > 150:
            height = rng.randint(70, min(200, room - 30))
            (self.picture if kind == "Picture" else self.table)(x + 15, y, width - 30, height)
            self.label(kind, x + 15, y, x + width - 15, y + height)
            return self.text("Caption", x + 30, y + height + 8, width - 60, 1, 8)
        if kind == "Section-header":
            return self.text(kind, x, y, width * 2 // 3, 1, self.size + 4)
        if kind == "Formula":
            terms = [f"{rng.choice('axyn')}({rng.randint(0, 9)})" for _ in range(4)]
            formula = "{} = {} + {} / {}".format(*terms)
            self.pen.text((x + width // 4, y), formula, "black", _font(12))
            return self.label(kind, *self.pen.textbbox((x + width // 4, y), formula, _font(12)))
        if kind == "List-item":
            for _ in range(min(rng.randint(2, 4), room // 34)):
                self.pen.ellipse((x + 10, y + 5, x + 13, y + 8), "black")
                y = self.text(kind, x + 10, y, width - 10, rng.randint(1, 2), self.size, 12) + 5
            return y
        return self.text("Text", x, y, width, min(rng.randint(2, 8), room // 15), self.size)

    def text(
        self, kind: str, x: int, y: int, width: int, lines: int, size: int, indent: int = 0
    ) -> int:
        right, pitch = x, _words(size)[0].height
        for line in range(lines):
            limit = x + width * (1 if line < lines - 1 else self.rng.uniform(0.5, 1))
            at, word = x + indent, self.rng.choice(_words(size))
            while at == x + indent or at + word.width <= limit:
                self.image.paste("black", (at, y + line * pitch), word)
                right = max(right, at + word.width)
                at, word = at + word.width + size // 3, self.rng.choice(_words(size))
        return self.label(kind, x, y, right, y + lines * pitch)

    def picture(self, x: int, y: int, width: int, height: int) -> None:
        colours = Image.frombytes("RGB", (5, 4), self.rng.randbytes(60))
        self.image.paste(colours.resize((width, height)), (x, y))

    def table(self, x: int, y: int, width: int, height: int) -> None:
        rows, columns = height // 17, self.rng.randint(3, 5)
        for top in range(rows):
            for left in range(columns):
                x0, x1 = (x + width * i // columns for i in (left, left + 1))
                y0, y1 = (y + height * i // rows for i in (top, top + 1))
                self.pen.rectangle((x0, y0, x1, y1), outline="grey")
                self.pen.text((x0 + 5, y0 + 3), str(self.rng.randint(1, 999)), "black", _font(9))

    def label(self, kind: str, x0: float, y0: float, x1: float, y1: float) -> int:
        self.boxes.append((int(x0), int(y0), int(x1), int(y1)))
        self.labels.append(CLASSES.index(kind))
        return int(y1)
