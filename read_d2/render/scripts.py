"""Made-up words in scripts other than the Latin one, from fonts that are always installed."""

from functools import cache, lru_cache
from random import Random

from PIL import Image, ImageDraw

ALPHABETS = {
    "hebrew": [chr(code) for code in range(0x5D0, 0x5EB)],
    "arabic": [chr(code) for code in (*range(0x627, 0x63B), *range(0x641, 0x64B))],
}
"""The letters of the scripts that run from right to left."""
IDEOGRAPHIC = ("han", "vertical")
_SIDE, _GLYPHS = 48, 200


@cache
def spelt_word(script: str, index: int) -> str:
    """Word number ``index`` of a script in ``ALPHABETS``."""
    rng = Random(index)
    return "".join(rng.choices(ALPHABETS[script], k=rng.randint(2, 7)))


@lru_cache(maxsize=8192)
def ideographs(index: int, side: int, bold: bool, vertical: bool) -> Image.Image:
    """The mask of a few square characters that look Chinese or Japanese from afar.

    Args:
        side: The height of a character, in pixels.
        vertical: Lay each character on its side, for a line that will be turned clockwise.
    """
    rng = Random(index)
    count = rng.randint(1, 4)
    mask = Image.new("L", (count * _SIDE, _SIDE))
    for place in range(count):
        glyph = _glyph(rng.randrange(_GLYPHS), bold)
        mask.paste(glyph.rotate(90 * vertical), (place * _SIDE, 0))
    return mask.resize((count * side, side), Image.Resampling.HAMMING)


@cache
def _glyph(index: int, bold: bool) -> Image.Image:
    """One or two parts side by side, each of level, upright and slanting strokes."""
    rng, mask = Random(index), Image.new("L", (_SIDE, _SIDE))
    pen, weight = ImageDraw.Draw(mask), 5 if bold else 3
    if index % 14 == 0:  # a full stop
        pen.ellipse((6, 32, 17, 43), outline=255, width=weight)
        return mask
    for left, right in rng.choice([[(4, 44)], [(3, 18), (22, 45)]]):
        for y in rng.sample(range(5, 45, 8), rng.randint(1, 4)):
            pen.line((left + rng.randint(0, 5), y, right - rng.randint(0, 5), y), 255, weight)
        for x in rng.sample(range(left + 2, right, 8), rng.randint(1, 2)):
            pen.line((x, rng.randint(2, 16), x, rng.randint(30, 46)), 255, weight)
        for end in rng.sample([left, right], rng.randint(0, 2)):
            pen.line(((left + right) / 2, rng.randint(10, 30), end, 44), 255, weight)
    return mask
