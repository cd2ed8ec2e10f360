"""DocSim between two pages (Patil et al. 2020, section 4), and its normalised form."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout

Floats = NDArray[np.float64]

MAX_BOXES = 2000
"""The most boxes a page may have: a matching takes cubic time."""
SHAPE_CONSTANT = 2.0
"""The paper's C_S."""
ROOT_AREA, LABEL = 4, 5
"""Rows of :func:`box_features`."""


def stack_boxes(pages: Sequence[Layout]) -> tuple[Floats, NDArray[np.int64]]:
    """Return the (boxes, 4) unit boxes of all pages in a row, and each page's number of boxes.

    Raises:
        InputError: A page has too many boxes, or one that is not a box.
    """
    counts = np.array([len(page) for page in pages], np.int64)
    sizes = np.array([(page.width, page.height) * 2 for page in pages], float).reshape(-1, 4)
    boxes = np.concatenate([np.empty((0, 4)), *(page.boxes.reshape(-1, 4) for page in pages)])
    with np.errstate(divide="ignore", invalid="ignore"):
        boxes /= sizes.repeat(counts, 0)
    broken = ~np.isfinite(boxes).all(1) | (boxes[:, 2:] < boxes[:, :2]).any(1)
    for faulty, cause in (
        (np.flatnonzero(counts > MAX_BOXES), f"more than {MAX_BOXES} boxes"),
        (np.arange(len(pages)).repeat(counts)[broken], "a box of negative or non-finite size"),
    ):
        if len(faulty):
            raise InputError(f"page {pages[faulty[0]].file_name or faulty[0]} has {cause}")
    return boxes, counts


def box_features(pages: Sequence[Layout]) -> Floats:
    """Return (6, boxes): centre x, centre y, width, height, sqrt(area) and label."""
    x0, y0, x1, y1 = stack_boxes(pages)[0].T
    labels = np.concatenate([np.empty(0), *(page.labels for page in pages)])
    width, height = x1 - x0, y1 - y0
    return np.stack([(x0 + x1) / 2, (y0 + y1) / 2, width, height, np.sqrt(width * height), labels])


def box_weights(a: Floats, b: Floats) -> Floats:
    """Return the paper's (n, m) weights between two sets of :func:`box_features`."""
    cells = np.flatnonzero(a[LABEL, :, None] == b[LABEL])
    rows = cells // b.shape[1]
    first: Floats = np.take(a[:LABEL], rows, axis=1)
    second: Floats = np.take(b[:LABEL], cells - rows * b.shape[1], axis=1)
    dx, dy, dw, dh = np.abs(first[:ROOT_AREA] - second[:ROOT_AREA])
    penalty = np.sqrt(dx * dx + dy * dy) + SHAPE_CONSTANT * (dw + dh)
    weights = np.zeros(a.shape[1] * b.shape[1])
    weights[cells] = np.minimum(first[ROOT_AREA], second[ROOT_AREA]) * np.exp2(-penalty)
    return weights.reshape(a.shape[1], b.shape[1])


def matched_weight(weights: Floats) -> float:
    """Return the weight of a maximum matching."""
    return float(weights[linear_sum_assignment(weights, maximize=True)].sum())


def divisors(a: Floats, counts: NDArray[np.int64], masses: Floats, normalised: bool) -> Floats:
    """Return what turns the matched weights of page ``a`` and other pages into scores.

    ``counts`` and ``masses`` are the other pages' numbers of boxes and sums of sqrt(area).
    A divisor of 0 is replaced by infinity, so that empty pages score 0.
    """
    value = np.maximum(a[ROOT_AREA].sum(), masses) if normalised else np.minimum(a.shape[1], counts)
    return np.where(value > 0, value, np.inf)


def docsim_matrix(
    rows: Sequence[Layout], columns: Sequence[Layout] | None = None, normalised: bool = False
) -> Floats:
    """Score every page of ``rows`` against every page of ``columns`` (default: ``rows``)."""
    first = [box_features([page]) for page in rows]
    second = first if columns is None else [box_features([page]) for page in columns]
    counts = np.array([b.shape[1] for b in second], np.int64)
    masses = np.array([b[ROOT_AREA].sum() for b in second])
    scores = np.zeros((len(first), len(second)))
    for i, a in enumerate(first):
        start = i if columns is None else 0
        scores[i, start:] = [matched_weight(box_weights(a, b)) for b in second[start:]]
        scores[i] /= divisors(a, counts, masses, normalised)
    return np.maximum(scores, scores.T) if columns is None else scores


def docsim(a: Layout, b: Layout) -> float:
    """Return the matched weight over the smaller number of boxes; 0 if a page is empty."""
    return float(docsim_matrix([a], [b])[0, 0])


def normalised_docsim(a: Layout, b: Layout) -> float:
    """Return the matched weight over the larger sum of sqrt(area); 1 only for equal pages."""
    return float(docsim_matrix([a], [b], normalised=True)[0, 0])
