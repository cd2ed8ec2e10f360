"""The size at which a model sees a page."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Detectron2's rule: this short side, unless the long side would pass this limit.
SizeRule = tuple[int, int]


def input_size(height: int, width: int, rule: SizeRule) -> tuple[int, int]:
    """The resized height and width. A short side of 0 means no resizing."""
    if rule[0] == 0:
        return height, width
    scale = min(rule[0] / min(height, width), rule[1] / max(height, width))
    return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)


def resized(page: Image.Image, width: int, height: int, threads: int) -> NDArray[np.uint8]:
    """Pillow's bilinear filter, as in training, on each half of the page.

    One thread does both halves too: they round a few pixels differently from the whole.
    """

    def band(top: int, bottom: int) -> NDArray[np.uint8]:
        source = 0, top * page.height / height, page.width, bottom * page.height / height
        return np.asarray(page.resize((width, bottom - top), Image.Resampling.BILINEAR, source))

    if height < 2:
        return band(0, height)
    if threads < 2:
        return np.concatenate([band(0, height // 2), band(height // 2, height)])
    with ThreadPoolExecutor(1) as helper:
        lower = helper.submit(band, height // 2, height)
        return np.concatenate([band(0, height // 2), lower.result()])
