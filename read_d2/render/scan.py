"""What a scanner does to a page."""

import io
import math
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from read_d2.render.canvas import Canvas

MAX_SKEW = 0.6  # degrees; more would make the box of a long line much taller than the line
_GRAIN = 256


def skew(canvas: Canvas, degrees: float) -> None:
    """Turn the page a little anticlockwise about its centre. The outlines turn with it."""
    page, cos, sin = canvas.page, math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centre, turn = np.array(page.size) / 2, np.array([[cos, -sin], [sin, cos]])
    turned = page.rotate(degrees, Image.Resampling.BILINEAR, fillcolor=page.getpixel((0, 0)))
    canvas.warp(turned, lambda points: ((points - centre) @ turn + centre).clip(0, page.size))


def scan(canvas: Canvas, max_skew: float = MAX_SKEW) -> None:
    """Add skew, blur, noise, paper tone and compression."""
    rng = canvas.rng
    if rng.random() < 0.7:
        canvas.page = canvas.page.convert("L")
    if rng.random() < 0.6 or max_skew > MAX_SKEW:
        skew(canvas, rng.uniform(-max_skew, max_skew))
    page = canvas.page
    if rng.random() < 0.5:
        page = page.filter(ImageFilter.BoxBlur(rng.uniform(0.1, 0.6) * max(page.size) / 1025))
    grain = _grain(rng.randint(1, 8))
    noise = Image.fromarray(np.tile(grain, [-(-side // _GRAIN) for side in page.size[::-1]]))
    page = ImageChops.subtract(page, noise.crop((0, 0, *page.size)).convert(page.mode))

    ink, white, warmth = rng.uniform(0, 55), rng.uniform(222, 262), rng.choice([0, rng.random()])
    gamma = rng.uniform(0.8, 1.7)
    papers = np.array([white, white - 10 * warmth, white - 32 * warmth])[:, None]
    tones = (ink + (papers - ink) * np.linspace(0, 1, 256) ** gamma).clip(0, 255).astype(int)
    page = page.convert("RGB").point(tones.ravel().tolist())
    if rng.random() < 0.5:
        file = io.BytesIO()
        page.save(file, "JPEG", quality=rng.randint(25, 70))
        page = Image.open(file)
        page.load()
    canvas.page = page


@cache
def _grain(strength: int) -> NDArray[np.uint8]:
    return np.abs(
        np.random.default_rng(strength).normal(0, 1.5 * strength, (_GRAIN, _GRAIN))
    ).astype(np.uint8)
