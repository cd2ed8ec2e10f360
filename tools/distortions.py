"""Other forms in which the same page may arrive. None of this code is used in training."""

import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from read_d2.pages.layout import Layout

Find = Callable[[Image.Image], Layout]


def square(page: Image.Image) -> Image.Image:
    """As DocLayNet's own images are."""
    return page.resize((max(page.size),) * 2, Image.Resampling.LANCZOS)


def scanned(page: Image.Image) -> Image.Image:
    """Grey, soft, unevenly lit, grainy and compressed. Not skewed, which would move the boxes."""
    grey = np.asarray(page.convert("L").filter(ImageFilter.GaussianBlur(0.7)), np.float32)
    light = np.linspace(0.72, 0.84, page.width)
    noise = np.random.default_rng(0).normal(0, 6, grey.shape)
    file = io.BytesIO()
    Image.fromarray((25 + grey * light + noise).clip(0, 255).astype(np.uint8)).save(
        file, "JPEG", quality=50
    )
    return Image.open(file).convert("RGB")


def doubled(page: Image.Image) -> Image.Image:
    """Enlarged, so with no more detail."""
    return page.resize((2 * page.width, 2 * page.height), Image.Resampling.LANCZOS)


DISTORTIONS = square, scanned, doubled


def behind(distort: Callable[[Image.Image], Image.Image], find: Find) -> Find:
    """``find`` on the distorted page, with its boxes brought back to the clean one."""

    def found(page: Image.Image) -> Layout:
        other = distort(page)
        blocks = find(other)
        return replace(blocks, boxes=blocks.boxes * np.tile(np.divide(page.size, other.size), 2))

    return found
