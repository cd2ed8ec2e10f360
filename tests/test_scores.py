"""AP, counts and F1 on layouts, against values worked out by hand."""

import numpy as np
import pytest

from graphkd_d2.evaluation.scores import Matches
from read_d2.pages.layout import Collection, Layout

A, B, C = [0, 0, 100, 100], [200, 0, 300, 100], [0, 200, 100, 300]


def page(*rows, **fields):
    """Rows of a box, its label and, for a detection, its score."""
    boxes = np.array([row[0] for row in rows], float).reshape(-1, 4)
    scores = np.array([row[2] for row in rows]) if all(row[2:] for row in rows) else None
    return Layout(boxes, np.array([row[1] for row in rows], int), 400, 400, scores=scores, **fields)


def matches(truth, found):
    return Matches(Collection([truth], ("a", "b")), [found])


@pytest.mark.parametrize(
    ("found", "ap", "ap50", "counts"),
    [
        (page(), 0, 0, [0, 1, 0]),
        (page((A, 0, 0.9)), 100, 100, [1, 0, 0]),
        (page(([0, 0, 100, 72], 0, 0.9)), 50, 100, [1, 0, 0]),  # right at five of the ten IoUs
        (page((B, 0, 0.9), (A, 0, 0.8)), 50, 50, [1, 0, 1]),
        (page((A, 0, 0.8), (A, 0, 0.9)), 100, 100, [1, 0, 1]),
        (page((A, 1, 0.9)), 0, 0, [0, 1, 0]),
    ],
)
def test_one_true_box(found, ap, ap50, counts):
    matched = matches(page((A, 0)), found)
    scores = matched.average_precision()
    assert (scores["AP"], scores["AP50"], scores["AP-a"]) == pytest.approx((ap, ap50, ap))
    assert scores["AP-b"] is None
    assert matched.counts()[0].tolist() == counts


def test_a_crowd_is_neither_missed_nor_makes_a_false_block():
    truth = page((A, 0), (B, 0), (C, 0), crowd=np.array([False, True, True]))
    found = page((A, 0, 0.9), ([200, 0, 220, 20], 0, 0.9))
    assert matches(truth, found).counts().tolist() == [[1, 0, 0], [0, 0, 0]]
