"""Which classes the labels put inside which, so that tidying leaves those alone."""

from collections.abc import Sequence

import numpy as np
from detectron2.data import DatasetCatalog

from graphkd_d2.inference.selection import INSIDE
from read_d2.pages.boxes import areas, intersections
from read_d2.pages.records import record_layout

_MIN_SHARE, _MAX_PAGES = 0.1, 5000


def nested_classes(dataset_names: Sequence[str], classes: Sequence[str]) -> list[list[str]]:
    """Outer and inner class, where a tenth of the blocks of either have such a partner."""
    records = [record for name in dataset_names for record in DatasetCatalog.get(name)]
    kinds = np.eye(len(classes))
    holding, held, totals = np.zeros_like(kinds), np.zeros_like(kinds), np.zeros(len(classes))
    for record in records[:: max(len(records) // _MAX_PAGES, 1)]:
        page = record_layout({"width": 1, "height": 1, **record})
        inside = intersections(page.boxes, page.boxes) >= INSIDE * areas(page.boxes)
        np.fill_diagonal(inside, False)
        labels = kinds[page.labels]
        holding += labels.T @ (inside @ labels > 0)
        held += (labels.T @ inside > 0) @ labels
        totals += labels.sum(axis=0)
    often = (holding > _MIN_SHARE * totals[:, None]) | (held > _MIN_SHARE * totals)
    return [[classes[outer], classes[inner]] for outer, inner in np.argwhere(often)]
