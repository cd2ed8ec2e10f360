"""From a page to LayoutParser's blocks."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from layoutparser.elements import Layout, Rectangle, TextBlock
from numpy.typing import NDArray
from PIL import Image

from read_d2.errors import InputError
from read_d2.images import page_pixels, read_page

# From (H, W, 3) bytes to boxes (n, 4) in the page's pixels, scores (n,) and labels (n,).
Predictor = Callable[[NDArray[np.uint8]], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Detector:
    """A loaded model. Get one from :func:`graphkd_d2.load`."""

    def __init__(self, predictor: Predictor, classes: Sequence[str]) -> None:
        self.predictor, self.classes = predictor, tuple(classes)

    def detect(self, image: str | Path | Image.Image | np.ndarray) -> Layout:
        """Find the blocks of a file, a PIL image, or an RGB, BGR or grey array; best first."""
        if isinstance(image, np.ndarray):
            if image.dtype.kind not in "ub":
                raise InputError(f"an array of {image.dtype} has no fixed white: pass uint8")
            image = Image.fromarray(image)
        pixels = page_pixels(image) if isinstance(image, Image.Image) else read_page(image)
        boxes, scores, labels = (part.tolist() for part in self.predictor(pixels))
        return Layout(
            [
                TextBlock(Rectangle(*box), type=self.classes[label], score=score)
                for box, score, label in zip(boxes, scores, labels, strict=True)
            ]
        )
