"""Which classes the labels put inside which: such overlaps are meant, and are left alone."""

from collections.abc import Sequence

import numpy as np

from read_d2.pages.boxes import areas, intersections
from read_d2.pages.layout import Layout

INSIDE = 0.8
"""A block with this share of its area in another lies inside it."""
_MIN_SHARE, _MAX_PAGES = 0.1, 5000


def nested_classes(pages: Sequence[Layout], classes: Sequence[str]) -> list[list[str]]:
    """Outer and inner class, where a tenth of the blocks of either have such a partner."""
    kinds = np.eye(len(classes))
    holding, held, totals = np.zeros_like(kinds), np.zeros_like(kinds), np.zeros(len(classes))
    for page in map(Layout.without_crowds, pages[:: max(len(pages) // _MAX_PAGES, 1)]):
        inside = intersections(page.boxes, page.boxes) >= INSIDE * areas(page.boxes)
        np.fill_diagonal(inside, False)
        labels = kinds[page.labels]
        holding += labels.T @ (inside @ labels > 0)
        held += (labels.T @ inside > 0) @ labels
        totals += labels.sum(axis=0)
    often = (holding > _MIN_SHARE * totals[:, None]) | (held > _MIN_SHARE * totals)
    return [[classes[outer], classes[inner]] for outer, inner in np.argwhere(often)]
