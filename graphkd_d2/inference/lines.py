"""What the pixels alone say about a page's lines of text: their direction, size and way up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.boxes import connected, enclosing, intersections

_STRIPS, _SAMPLES = 14, 12  # upright strips of the page, and columns of pixels read in each
_INK = 48  # in grey levels
_BODY = 1.7  # the size of type over the height at which its ink is dense


class Lines(NamedTuple):
    """The level lines of text in an image.

    Attributes:
        strength: About 0.7 for level text, and 0.15 for text on its side.
        pieces: How many pieces of lines were seen, each as wide as a strip.
        type_size: In pixels.
        lean: Evidence, in standard errors, that they are upright. Latin letters reach up more
            often than down, so the weight of a line lies below its middle.
    """

    strength: float
    pieces: int = 0
    type_size: float = 0
    lean: float = 0


def level_lines(page: Image.Image, sideways: bool = False) -> Lines:
    """Measure the lines of a page, or of the page as it is after a quarter turn anticlockwise."""
    size = (page.width, _STRIPS * _SAMPLES) if sideways else (_STRIPS * _SAMPLES, page.height)
    grey = np.asarray(page.resize(size, Image.Resampling.NEAREST).convert("L"))
    strips = (grey[:, ::-1] if sideways else grey.T).astype(np.int16, order="C")
    # Contrast along a row shows text on any background, and is blind to level rules.
    steps = abs(np.diff(strips.reshape(_STRIPS, _SAMPLES, -1), axis=1))
    halves = [half.sum(axis=1, dtype=np.int16) for half in np.array_split(steps, 2, axis=1)]
    # A level line begins and ends at the same rows in both halves of a strip.
    left, right = (root[:, 4:] - root[:, :-4] for root in np.sqrt(halves))
    strength = float(2 * np.vdot(left, right) / (np.vdot(left, left) + np.vdot(right, right) + 1))

    contrast = halves[0] + halves[1]
    contrast -= np.partition(contrast, low := contrast.shape[1] // 8, axis=1)[:, [low]]
    contrast[:, [0, -1]] = 0
    contrast *= contrast > np.maximum(contrast.max(axis=1, keepdims=True) // 8, _INK)
    weight = contrast.ravel().astype(float)
    starts, ends = _runs(weight > 0).T
    heights = ends - starts
    if not len(heights):
        return Lines(strength)
    masses = np.add.reduceat(weight, starts)
    # The median by contrast, so that dotted leaders and specks do not pass for small type.
    shares = np.bincount(heights, masses / np.sqrt(heights)).cumsum()
    height = float(np.searchsorted(shares, shares[-1] / 2))
    middles = np.add.reduceat(weight * np.arange(len(weight)), starts) / masses
    offsets = (middles - (starts + ends - 1) / 2) / heights
    offsets = offsets[(heights > 0.6 * height) & (heights < 1.6 * height)]
    lean = float(offsets.sum() / np.sqrt(np.square(offsets).sum() + 1e-9))
    return Lines(strength, len(offsets), _BODY * height, lean)


def short_last_lines(page: Image.Image, boxes: NDArray, type_size: float) -> int:
    """How many more paragraphs end with a short line than begin with one.

    That is positive on an upright page in any script, and negative on one that is upside down.

    Args:
        boxes: Of the page's text. Those that all but touch are taken for one paragraph.
    """
    grown = boxes + np.array([0, -1, 0, 1]) * type_size / 4
    votes = 0
    for group in connected(len(boxes), np.argwhere(intersections(grown, grown) > 0)):
        grey = np.asarray(page.crop(tuple(enclosing(grown[group]))).convert("L"), np.int16)
        if not grey.size:
            continue
        ink = abs(grey - np.median(grey)) > _INK
        rows = _runs(ink.mean(axis=1) > 0.01)
        rows = rows[rows[:, 1] - rows[:, 0] > type_size / 3]
        if len(rows) >= 3:
            first, last = (np.ptp(ink[a:b].any(axis=0).nonzero()) for a, b in rows[[0, -1]])
            votes += int(last < 0.85 * first) - int(first < 0.85 * last)
    return votes


def _runs(flags: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(n, 2): where each run of true flags starts and ends."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
