"""A page with its blocks on it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from read_d2.pages.layout import Layout


def draw_blocks(page: Image.Image, blocks: Layout, classes: Sequence[str]) -> Image.Image:
    """A copy of the page with each block outlined, numbered and named in its class's colour."""
    picture = page.convert("RGB")
    pen = ImageDraw.Draw(picture)
    size = max(round(picture.height / 95), 8)
    for number, (box, score, label) in enumerate(
        zip(*(p.tolist() for p in blocks), strict=True), 1
    ):
        colour = f"hsl({label * 137 % 360}, 85%, 36%)"
        pen.rectangle(box, outline=colour, width=max(picture.height // 600, 1))
        text = f" {number} {classes[label]} {score:.2f} "
        font = _font_for(classes[label], size)
        corner = max(box[2], font.getlength(text)), max(box[1], picture.height / 80)
        pen.rectangle(pen.textbbox(corner, text, font, anchor="rd"), colour)
        pen.text(corner, text, "white", font, anchor="rd")
    return picture


@lru_cache(maxsize=256)
def _font_for(name: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The first font that has all of a name's letters. Pillow's own has little more than ASCII."""
    spec = find_spec("layoutparser")  # ships a font for Western Europe, Russian and East Asia
    shipped = Path(spec.origin).parent.glob("misc/*.otf") if spec and spec.origin else ()
    for file in () if name.isascii() else ("DejaVuSans.ttf", "Arial.ttf", *shipped):
        with suppress(OSError):
            font = ImageFont.truetype(file, size)
            missing = bytes(font.getmask("\uffff"))
            if all(bytes(font.getmask(letter)) != missing for letter in name):
                return font
    return ImageFont.load_default(size)
