"""Regions cut from the user's own pages, for any class list and script."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw

from read_d2.pages.images import read_page, require_labelled_size
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.nesting import INSIDE
from read_d2.render.style import Colour

_MAX_PAGES = 750  # more are sampled, to bound the memory
_SCALES, _STRETCH, _CANDIDATES = (0.75, 1.2), 1.1, 4


class Patch(NamedTuple):
    """A region's image, with outlines as (n, 2) points in its own pixels.

    Attributes:
        outline: None for the whole rectangle.
        inner: The label and the outline of each block that lies inside the region.
    """

    image: Image.Image
    outline: NDArray[np.float64] | None = None
    inner: tuple[tuple[int, NDArray[np.float64]], ...] = ()


class RegionBank:
    """Cuts every region once, at the scale of the painted pages and on white paper."""

    def __init__(self, pages: Collection, classes: Sequence[str], size: int) -> None:
        self.pages, self.classes, self.size = pages, classes, size

    @cached_property
    def _stock(self) -> dict[int, tuple[list[Patch], NDArray[np.float64]]]:
        """For each label, its regions and their (n, 2) sizes."""
        pages, cut = self.pages.with_classes_first(self.classes).pages, defaultdict(list)
        for index in sorted(Random(0).sample(range(len(pages)), min(len(pages), _MAX_PAGES))):
            for label, patch in _cut(pages[index], self.size):
                if all(inner < len(self.classes) for inner, _ in patch.inner):
                    cut[label].append(patch)
        return {k: (v, np.array([patch.image.size for patch in v], float)) for k, v in cut.items()}

    def fit(
        self, label: int, width: int, height: int, paper: Colour, rng: Random, strict: bool
    ) -> Patch | None:
        """One of the regions of a class that best fill a box, without visible distortion.

        Args:
            strict: Give none rather than one that must shrink much, or leaves half of it empty.
        """
        if label not in self._stock:
            return None
        patches, sizes = self._stock[label]
        scales = (width, height) / sizes
        scales = np.minimum(scales, np.minimum(scales.min(axis=1) * _STRETCH, _SCALES[1])[:, None])
        filled = (scales * sizes).prod(axis=1) / (width * height)
        cost = np.abs(np.log(scales)).sum(axis=1) - np.log(filled)
        if strict:
            cost[(scales.min(axis=1) < _SCALES[0]) | (filled < 0.5)] = np.inf
        best = [
            i for i in np.argsort(cost, kind="stable")[:_CANDIDATES] if cost[i] < cost.min() + 0.5
        ]
        if not best:
            return None
        choice = rng.choice(best)
        source, outline, inner = patches[choice]
        new_width, new_height = (scales[choice] * sizes[choice]).round().clip(min=1).astype(int)
        image = source.resize((new_width, new_height), Image.Resampling.BICUBIC).convert("RGB")
        if paper != (255, 255, 255):
            image = ImageChops.multiply(image, Image.new("RGB", image.size, paper))
        stretch = image.size / sizes[choice]
        inner = tuple((inner_label, points * stretch) for inner_label, points in inner)
        return Patch(image, None if outline is None else outline * stretch, inner)


def _cut(page: Layout, size: int) -> list[tuple[int, Patch]]:
    """The label and the image of each region that can be used by itself."""
    file = Path(page.file_name)
    image = read_page(file)
    require_labelled_size(file, image.size, (page.width, page.height))
    scale = size / max(image.size)
    image = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
    paper = np.median(np.asarray(image)[::8, ::8].reshape(-1, 3), axis=0)
    if 150 < paper.min() < 250:  # dark pages keep their colour
        image = image.point(
            (np.arange(256) * 255 / paper[:, None]).clip(0, 255).astype(int).ravel().tolist()
        )
    boxes = (page.boxes * scale).round().clip(0, image.size * 2).astype(int)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(min=1)
    patches = []
    for index, box in enumerate(boxes):
        if (box[2:] - box[:2]).min() < 3 or (page.crowd is not None and page.crowd[index]):
            continue
        crop, outline = image.crop(tuple(box.tolist())), _outline(page, index, scale, box)
        if np.ptp(np.asarray(crop.convert("L"))) < 40:  # labelled, but nothing to see
            continue
        mask = Image.new("1", crop.size, outline is None)
        if outline is not None:
            ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), 1)
            crop = Image.composite(crop, Image.new("RGB", crop.size, "white"), mask)
        near = (boxes[:, :2] < box[2:]).all(axis=1) & (boxes[:, 2:] > box[:2]).all(axis=1)
        others = np.flatnonzero(near & (np.arange(len(boxes)) != index))
        places, within = (
            (boxes[others] - np.tile(box[:2], 2)).clip(0, crop.size * 2),
            np.asarray(mask),
        )
        shares = np.array([within[y0:y1, x0:x1].sum() for x0, y0, x1, y1 in places]) / areas[others]
        held = (shares >= INSIDE) & (areas[others] < areas[index])
        if page.crowd is not None:
            held &= ~page.crowd[others]
        if (shares[~held] > 0.3).any():  # much of another block would be painted without its label
            continue
        inner = tuple(
            zip(page.labels[others[held]].tolist(), map(corners, places[held]), strict=True)
        )
        is_grey = np.ptp(np.asarray(crop)[::3, ::3], axis=2).max() < 12
        patch = Patch(crop.convert("L") if is_grey else crop, outline, inner)
        patches.append((int(page.labels[index]), patch))
    return patches


def corners(box: NDArray) -> NDArray[np.float64]:
    """The (4, 2) outline of a box, clockwise from its top left."""
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float)


def _outline(page: Layout, index: int, scale: float, box: NDArray) -> NDArray[np.float64] | None:
    """A region's one polygon inside its box, unless that is the box itself."""
    polygons = page.segmentations[index] if page.segmentations else None
    if not isinstance(polygons, list) or len(polygons) != 1 or len(polygons[0]) <= 8:
        return None
    return (np.reshape(polygons[0], (-1, 2)) * scale - box[:2]).clip(0, box[2:] - box[:2])
