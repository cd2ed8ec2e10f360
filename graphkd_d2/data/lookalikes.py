"""Recognising a page in another file format or resolution."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.images import read_page

_SIDE, _ALIKE = 64, 0.97


class Lookalikes:
    """``page in lookalikes`` says whether a page is one of some image files' to the eye."""

    def __init__(self, files: Iterable[str | Path]) -> None:
        prints = [_fingerprint(Image.fromarray(read_page(file))) for file in files]
        self.fingerprints = np.array(prints, np.float32).reshape(-1, _SIDE**2)

    def __contains__(self, page: Image.Image) -> bool:
        return bool((self.fingerprints @ _fingerprint(page) > _ALIKE).any())


def _fingerprint(page: Image.Image) -> NDArray[np.float32]:
    """A thumbnail, scaled so that the product of two is their correlation."""
    small = page.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    values = np.asarray(small, np.float32).ravel()
    values = values - values.mean()
    return values / max(float(np.linalg.norm(values)), 1)
