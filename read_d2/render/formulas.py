"""The painter of displayed formulas, from terms that matplotlib sets once."""

from functools import cache
from random import Random

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from PIL import Image

from read_d2.render.typeset import Brush, face

_SIZE, _TERMS = 36, 120
_LETTERS = [*"abfghknpqrstuvxyzAEFHLMRSTV", r"\alpha", r"\beta", r"\lambda", r"\mu", r"\phi"]
_FLAT = ["#_{#}", "#^{2}", "#(#)", "#_{#}(#,#)", "2 # #", "#^{#} #_{0}", r"\log #", "|#|^{2}"]
_TALL = [
    r"\dfrac{#_{#}}{2 #}",
    r"\dfrac{\partial #}{\partial #}",
    r"\sum_{#=1}^{N} #_{#}",
    r"\int_{0}^{\infty} #(#) d #",
    r"\left( 1 + \dfrac{#}{#^{2}} \right)",
    r"\sqrt{#^{2} + #}",
]


def paint_formula(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    scale = min(style.size * 1.05, brush.height / 1.3) / _SIZE
    tall = brush.height > 2.5 * style.size
    rows = max(round(brush.height / (style.size * 3.6)), 1)
    pitch, right = brush.height / rows, brush.width
    if brush.width > 22 * style.size and rng.random() < 0.85:
        font = face(style.body.regular, style.size)
        number = font.word(f"({rng.randint(1, 40)})")
        brush.put(number, right - number.width, (brush.height - font.height) / 2)
        right = int(right * rng.uniform(0.3 if style.ornate else 0.55, 0.9))
    for row in range(rows):
        x, axis = 0 if row == 0 else rng.uniform(0, 3) * style.size, (row + 0.5) * pitch
        for place in range(40):
            mask, depth = _term(rng.randrange(_TERMS), tall and place > 0 and rng.random() < 0.55)
            parts = [(mask, depth)]
            if place or row:
                parts.insert(0, _set("=" if place == (row == 0) else rng.choice("+-")))
            if place and x + sum(part.width * scale + 4 for part, _ in parts) > right:
                break
            for part, below in parts:
                size = [max(round(side * scale), 1) for side in part.size]
                y = axis + (0.25 * _SIZE + below) * scale - size[1]
                y = min(max(y, 0), max(brush.height - size[1], 0))
                x = brush.put(part.resize((size[0], size[1])), x, y) + 4


@cache
def _term(index: int, tall: bool) -> tuple[Image.Image, float]:
    rng = Random(index)
    first, *rest = rng.choice(_TALL if tall else _FLAT).split("#")
    return _set(first + "".join(f" {rng.choice(_LETTERS)} {part}" for part in rest))


@cache
def _set(formula: str) -> tuple[Image.Image, float]:
    """The ink, and how far it reaches below the baseline."""
    font = FontProperties(size=_SIZE, math_fontfamily="cm")
    parsed = MathTextParser("agg").parse(f"${formula}$", dpi=72, prop=font)
    mask = Image.fromarray(np.asarray(parsed.image))
    # Computer Modern is thin at text sizes.
    return mask.point(lambda value: min(2 * value, 255)), parsed.depth
