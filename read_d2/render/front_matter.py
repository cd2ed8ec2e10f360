"""What an ornate page adds to its layout: a title that looks like one, and a logo."""

from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

Boxes = tuple[NDArray[np.int64], NDArray[np.int64]]


def add_front_matter(
    page: Boxes, kinds: Sequence[str | None], size: tuple[int, int], em: int, rng: Random
) -> Boxes:
    """The boxes and labels of the changed page.

    Args:
        kinds: The painter of each label.
        em: The size of the body type.
    """
    if any(kinds[label] == "title" for label in page[1]):
        page = _title_block(page, kinds, size, em, rng)
    if "picture" in kinds and rng.random() < 0.35:
        page = _logo(page, kinds.index("picture"), size, rng)
    return page


def _title_block(
    page: Boxes, kinds: Sequence[str | None], size: tuple[int, int], em: int, rng: Random
) -> Boxes:
    """A generated title box is often as low as a heading's, so that no painter can part them."""
    (boxes, labels), (width, height) = page, size
    own = np.array([str(kinds[label]) for label in labels])
    top, centred = height * rng.uniform(0.08, 0.24), rng.random() < 0.75
    added, y = [], top

    def add(label: int, share: float, tall: float) -> None:
        nonlocal y
        left = width * ((1 - share) / 2 if centred else 0.11)
        added.append([left, y, left + width * share, y + tall, label])
        y += tall + em * rng.uniform(0.7, 3)

    lines = rng.choice([1, 1, 2, 2, 3])
    tall = em * rng.uniform(1.35, 2.3) * (lines * 1.25 - 0.15)
    add(kinds.index("title"), rng.uniform(0.25 if lines == 1 else 0.45, 0.78), tall)
    for _ in range(rng.randint(0, 3) if "text" in kinds else 0):  # authors, a date
        add(kinds.index("text"), rng.uniform(0.15, 0.6), em * rng.choice([1.1, 1.1, 2.4]))
    clear = (boxes[:, 1] > y) | ((own == "running") & (boxes[:, 3] < top - em))
    kept, new = clear & (own != "title"), np.array(added).round().astype(np.int64)
    if y > height:
        return page
    return np.vstack([new[:, :4], boxes[kept]]), np.concatenate([new[:, 4], labels[kept]])


def _logo(page: Boxes, label: int, size: tuple[int, int], rng: Random) -> Boxes:
    (boxes, labels), (width, height) = page, size
    tall = height * rng.uniform(0.025, 0.06)
    wide = min(tall * rng.choice([1, 1.3, 2.5, 3.5, 4.5]), width / 3)
    left = rng.choice([0.09 * width, 0.09 * width, (width - wide) / 2, 0.92 * width - wide])
    top = rng.choice([0.025 * height, 0.025 * height, 0.045 * height, 0.97 * height - tall])
    box = np.array([left, top, left + wide, top + tall]).round().astype(np.int64)
    if ((boxes[:, :2] < box[2:] + 3) & (boxes[:, 2:] > box[:2] - 3)).all(axis=1).any():
        return page
    return np.vstack([boxes, box]), np.append(labels, label)
