"""Changes to a training page that leave its labels true."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F


def resize(image: Tensor, height: int, width: int) -> Tensor:
    """Resize (3, H, W) bytes with the filter that Pillow, and so inference, uses."""
    batch = image[None].contiguous(memory_format=torch.channels_last)
    return F.interpolate(batch, (height, width), mode="bilinear", antialias=True)[0]


@dataclass(frozen=True)
class Placement:
    """Where a page lies on the training canvas: x, y pairs in units of the canvas."""

    scale: NDArray[np.float64]
    offset: NDArray[np.float64]

    @classmethod
    def draw(cls, unit_boxes: NDArray[np.float64], scale: float, stretch: float) -> "Placement":
        """Scale, stretch and shift at random, but never so far that a block is cut."""
        low, high = np.zeros(2), np.ones(2)
        if len(unit_boxes):
            low, high = unit_boxes[:, :2].min(axis=0), unit_boxes[:, 2:].max(axis=0)
        zoom, skew = (np.random.uniform(-1, 1) * math.log(limit) for limit in (scale, stretch))
        factors = np.minimum(np.exp([zoom + skew / 2, zoom - skew / 2]), 1 / (high - low + 1e-9))
        # Between the two ways of lining up a page edge with the canvas, where the blocks allow.
        offset = np.random.uniform(size=2) * (1 - factors)
        return cls(factors, offset.clip(-low * factors, 1 - high * factors))

    def pixels(self, height: int, width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The page's width and height, and its left and top, on a canvas of this size."""
        canvas = np.array([width, height])
        size = (self.scale * canvas).round().astype(np.int64).clip(min=1)
        return size, (self.offset * canvas).round().astype(np.int64)

    def paint(self, image: Tensor, height: int, width: int) -> Tensor:
        """The canvas, filled out with the page's median colour."""
        (page_width, page_height), (left, top) = (x.tolist() for x in self.pixels(height, width))
        page = resize(image, page_height, page_width).permute(1, 2, 0)
        page = page[max(-top, 0) : height - top, max(-left, 0) : width - left]
        paper = image[:, ::16, ::16].flatten(1).median(dim=1).values
        canvas = paper.repeat(width).repeat(height, 1).view(height, width, 3)
        top, left = max(top, 0), max(left, 0)
        canvas[top : top + page.shape[0], left : left + page.shape[1]] = page
        return canvas.permute(2, 0, 1)


def retone(image: Tensor) -> Tensor:
    """Other ink and paper, and sometimes the blur and noise of a scan. (3, H, W) bytes."""
    _, height, width = image.shape
    if np.random.uniform() < 0.25:
        factor = np.random.uniform(0.55, 0.9)
        small = resize(image, math.ceil(height * factor), math.ceil(width * factor))
        image = resize(small, height, width)
    ink = np.random.uniform(-60, 60) + np.random.normal(0, 8, (3, 1, 1))
    paper = np.random.uniform(200, 270) + np.random.normal(0, 6, (3, 1, 1))
    toned = image.contiguous() * torch.tensor((paper - ink) / 255).float()
    toned += torch.tensor(ink).float()
    if np.random.uniform() < 0.25:
        toned += torch.randn(height, width) * np.random.uniform(1, 7)
    return toned.clamp_(0, 255).to(torch.uint8)
