"""Recognising a page in another file format or resolution."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.images import read_page

_SIDE, _ALIKE = 64, 0.97
# Saving or resizing moves a thumbnail's cells by under 10 grey levels, and a filled-in word by 40.
_MARK, _MARK_OVER_MEAN = 20, 30


class Lookalikes:
    """``page in lookalikes`` says whether a page is one of some image files' to the eye."""

    def __init__(self, files: Iterable[str | Path]) -> None:
        thumbnails = [_thumbnail(read_page(file)) for file in files]
        self.thumbnails = np.array(thumbnails, np.float32).reshape(-1, _SIDE**2)
        self._norms = np.linalg.norm(self.thumbnails, axis=1).clip(min=1)

    def __contains__(self, page: Image.Image) -> bool:
        cells = _thumbnail(page)
        alike = self.thumbnails @ cells > _ALIKE * self._norms * max(np.linalg.norm(cells), 1)
        # Two fillings of one form are alike too, but differ strongly in a few places.
        gaps = np.abs(self.thumbnails[alike] - cells)
        return bool((gaps.max(axis=1) < np.maximum(_MARK, _MARK_OVER_MEAN * gaps.mean(1))).any())


def _thumbnail(page: Image.Image) -> NDArray[np.float32]:
    """Grey levels around their mean."""
    small = page.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    values = np.asarray(small, np.float32).ravel()
    return values - values.mean()
