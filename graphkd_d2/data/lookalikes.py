"""Recognising a page in another file format or resolution."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.images import read_page

_SIDE, _ALIKE = 64, 0.97
# Saving or resizing moves a thumbnail's cells by under 10 grey levels, and a filled-in word by 40.
_MARK, _MARK_OVER_MEAN = 20, 30
_MOST_COMPARED = 3000  # each is compared with each


class Lookalikes:
    """``page in lookalikes`` says whether a page is one of some image files' to the eye."""

    def __init__(self, files: Iterable[str | Path]) -> None:
        thumbnails = [_thumbnail(read_page(file)) for file in files]
        self.thumbnails = np.array(thumbnails, np.float32).reshape(-1, _SIDE**2)
        self._norms = np.linalg.norm(self.thumbnails, axis=1).clip(min=1)

    def __contains__(self, page: Image.Image) -> bool:
        return len(_alike(_thumbnail(page), self.thumbnails, self._norms)) > 0


def lookalike_pairs(
    files: Sequence[str], seconds: float, threads: int
) -> tuple[list[tuple[int, int]], int]:
    """The pairs of indices of files that show the same page, and how many were not looked at.

    Only the first 3,000 are, and only those that can be decoded in so many ``seconds``.
    """
    deadline = time.monotonic() + seconds

    def in_time(file: str) -> NDArray[np.float32] | None:
        return _thumbnail(read_page(file)) if time.monotonic() < deadline else None

    with ThreadPoolExecutor(threads) as pool:
        decoded = enumerate(pool.map(in_time, files[:_MOST_COMPARED]))
        seen = {index: cells for index, cells in decoded if cells is not None}
    indices, thumbnails = list(seen), np.reshape(list(seen.values()), (-1, _SIDE**2))
    norms = np.linalg.norm(thumbnails, axis=1).clip(min=1)
    pairs = [
        (indices[row], indices[other])
        for row, cells in enumerate(thumbnails)
        for other in _alike(cells, thumbnails[:row], norms[:row])
    ]
    return pairs, len(files) - len(seen)


def _alike(cells: NDArray, thumbnails: NDArray, norms: NDArray) -> NDArray[np.intp]:
    """The rows of (n, cells) ``thumbnails``, with their ``norms``, that match one thumbnail."""
    rows = np.flatnonzero(thumbnails @ cells > _ALIKE * norms * max(np.linalg.norm(cells), 1))
    # Two fillings of one form are alike too, but differ strongly in a few places.
    gaps = np.abs(thumbnails[rows] - cells)
    return rows[gaps.max(axis=1) < np.maximum(_MARK, _MARK_OVER_MEAN * gaps.mean(1))]


def _thumbnail(page: Image.Image) -> NDArray[np.float32]:
    """Grey levels around their mean."""
    small = page.convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    values = np.asarray(small, np.float32).ravel()
    return values - values.mean()
