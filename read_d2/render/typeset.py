"""Setting type by pasting words. Rasterising a word takes thirty times as long as pasting it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from random import Random

from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

from read_d2.render.materials import Materials
from read_d2.render.scripts import IDEOGRAPHIC, ideographs, spelt_word
from read_d2.render.style import Colour, Style

MIN_SIZE = 4
_PASSAGE = 120  # words that each face knows, which bounds its cache


class Face:
    """One font at one size. Its words are masks of one height, from ascender to descender."""

    def __init__(self, file: Path, size: int) -> None:
        self.font, self.size = ImageFont.truetype(file, size), size
        _, top, _, bottom = self.font.getbbox("Hbdlgpy", anchor="ls")
        self.ascent, self.height = -int(top), max(int(bottom - top), 1)
        self.space = max(round(size * 0.27), 1)
        self.passage = Random(f"{file.name}/{size}").getrandbits(32)
        self._words: dict[str, Image.Image] = {}

    def word(self, text: str) -> Image.Image:
        if text not in self._words:
            mask = Image.new("L", (int(self.font.getlength(text)) + 1, self.height))
            ImageDraw.Draw(mask).text((0, self.ascent), text, 255, self.font, anchor="ls")
            self._words[text] = mask
        return self._words[text]


@lru_cache(maxsize=1024)
def _face(file: Path, size: int) -> Face:
    return Face(file, size)


def face(file: Path, size: float) -> Face:
    """The face of about this size; large sizes come in steps, so that few faces are made."""
    step = 1 if size < 20 else 3 if size < 50 else 10
    return _face(file, max(int(size // step * step), MIN_SIZE))


@dataclass
class Brush:
    """What a painter is given: a tile of the box's size, and the page's style.

    A page that reads from right to left is painted from the left with mirrored words, and is
    mirrored as a whole at the end.
    """

    tile: Image.Image
    style: Style
    materials: Materials
    rng: Random

    def __post_init__(self) -> None:
        self.pen = ImageDraw.Draw(self.tile)
        self.width, self.height = self.tile.size
        self._blank, self._top, self._bottom = self.tile.copy(), self.height, 0

    def content(self) -> tuple[int, int, int, int] | None:
        """The box of the ink, and as in real labels the full height of the lines of type."""
        if ink := ImageChops.difference(self.tile, self._blank).getbbox():
            top, bottom = max(self._top, 0), min(self._bottom, self.height)
            return ink[0], min(ink[1], top), ink[2], max(ink[3], bottom)
        return None

    def words(self, font: Face, case: str = "plain") -> Iterator[Image.Image]:
        """Endless running text, which starts with a capital."""
        words, first = self.materials.words, self.rng.randrange(_PASSAGE)
        script = self.style.script
        while script != "latin":
            index = self.rng.randrange(_PASSAGE)
            if script in IDEOGRAPHIC:
                yield ideographs(index, font.height, case != "plain", script == "vertical")
            else:
                yield font.word(spelt_word(script, index))
        for index in count(first):
            word = words[(font.passage + index % _PASSAGE) % len(words)]
            if case != "plain":
                word = word.rstrip(".,;") or word
            if case == "upper":
                word = word.upper()
            elif index == first or (case == "title" and len(word) > 3):
                word = word.capitalize()
            yield font.word(word)

    def put(self, mask: Image.Image, x: float, y: float, ink: Colour | None = None) -> int:
        """Paste a word, and return where it ends."""
        if self.style.right_to_left:
            mask = ImageOps.mirror(mask)
        self.pen.bitmap((int(x), int(y)), mask, ink or self.style.ink)
        self._top, self._bottom = min(self._top, int(y)), max(self._bottom, int(y) + mask.height)
        return int(x) + mask.width

    def line(
        self,
        font: Face,
        words: Iterator[Image.Image],
        span: tuple[float, float],
        y: float,
        align: str = "left",
        ink: Colour | None = None,
    ) -> None:
        """Fill a span with as many words as fit, and with part of one if none does."""
        left, right = span
        space = 0 if self.style.script in IDEOGRAPHIC else font.space
        room, chosen, misses = right - left + space, list[Image.Image](), 0
        while misses < (3 if align == "justify" or not chosen else 1):
            word = next(words)
            if word.width + space <= room:
                chosen.append(word)
                room -= word.width + space
            else:
                misses += 1
        if not chosen:
            chosen, room = [word.crop((0, 0, max(int(right - left), 1), word.height))], 0
        gap = space + (room / (len(chosen) - 1) if align == "justify" and chosen[1:] else 0)
        x = left + (room / 2 if align == "centre" else 0)
        for word in chosen:
            self.put(word, x, y, ink)
            x += word.width + gap

    def rows(self, file: Path, size: float, leading: float) -> tuple[Face, list[int]]:
        """A face of at most this size that fits the tile, and the top of each line."""
        font = face(file, size)
        if font.height > self.height:
            font = face(file, size * self.height / font.height)
        spare, pitch = max(self.height - font.height, 0), font.size * leading
        gaps = int(spare / pitch + 0.3)
        pitch = min(pitch * 1.04, spare / max(gaps, 1))
        if pitch < font.height:
            gaps, pitch = max(gaps - 1, 0), font.size * leading
        return font, [round(row * pitch) for row in range(gaps + 1)]
