"""Selection, tidying and reading order."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from graphkd_d2.inference.selection import select, tidy
from read_d2.pages.layout import Layout
from read_d2.pages.order import class_ranks, reading_order

seeded = settings(max_examples=25, derandomize=True, deadline=None)
RANKS = class_ranks(["Text", "Page-header", "Page-footer"])


def random_boxes(count, seed):
    corners = np.random.default_rng(seed).uniform(1, 60, (count, 2, 2))
    return corners.cumsum(axis=1).reshape(-1, 4)


@seeded
@given(st.integers(0, 60), st.integers(0, 99))
def test_selection_is_torchvisions_nms(count, seed):
    boxes, scores = random_boxes(count, seed), np.random.default_rng(seed).random((count, 3))
    rows, labels = np.nonzero(scores > 0.2)
    kept = batched_nms(*map(torch.tensor, (boxes[rows], scores[rows, labels], labels)), 0.5)[:20]
    found = select(boxes[:, None], scores, 0.2, 0.5, 20)
    assert found.scores.tolist() == scores[rows, labels][kept.numpy()].tolist()
    assert found.labels.tolist() == labels[kept.numpy()].tolist()


def test_duplicates_and_swallowed_blocks_fall_below_the_threshold():
    boxes = [[0, 0, 100, 100], [2, 0, 100, 104], [10, 10, 30, 20], [0, 98, 100, 150], [5, 5, 9, 9]]
    scores, labels = np.array([0.9, 0.8, 0.7, 0.6, 0.2]), np.array([0, 1, 2, 0, 1])
    blocks = Layout(np.array(boxes, float), labels, scores=scores)
    assert tidy(blocks, 0.5, []).scores.tolist() == pytest.approx([0.9, 0.28, 0.245, 0.6, 0.2])
    assert tidy(blocks, 0.5, [(0, 2)]).scores.tolist() == pytest.approx([0.9, 0.28, 0.7, 0.6, 0.2])
    assert 0.099 < tidy(blocks, 0.1, []).scores[1] < 0.1


# Each page's blocks in the order in which they are read, with their labels.
TWO_COLUMNS_ENDING_LEVEL = [
    (50, 10, 200, 20, 1),
    (520, 10, 550, 20, 1),
    (100, 40, 500, 70, 0),
    (50, 100, 290, 200, 0),
    (50, 210, 290, 300, 0),
    (50, 299, 290, 380, 0),
    (310, 100, 550, 200, 0),
    (310, 210, 550, 280, 0),
    (50, 395, 150, 405, 0),
    (50, 410, 550, 500, 0),
    (50, 520, 290, 700, 0),
    (310, 520, 550, 600, 0),
    (310, 610, 550, 700, 0),
    (50, 760, 80, 770, 2),
]
THREE_COLUMNS_AND_A_FIGURE = [
    (0, 0, 90, 300, 0),
    (100, 0, 290, 100, 0),
    (100, 110, 190, 200, 0),
    (100, 210, 190, 300, 0),
    (200, 110, 290, 300, 0),
]
A_LETTER = [(400, 50, 550, 90, 0), (50, 120, 200, 140, 0), (50, 160, 550, 400, 0)]


@pytest.mark.parametrize("page", [TWO_COLUMNS_ENDING_LEVEL, THREE_COLUMNS_AND_A_FIGURE, A_LETTER])
def test_reading_order(page):
    shuffled = np.random.default_rng(0).permutation(np.array(page))
    blocks = Layout(shuffled[:, :4].astype(float), shuffled[:, 4])
    assert np.array_equal(shuffled[reading_order(blocks, RANKS)], page)


@seeded
@given(st.integers(0, 40), st.integers(0, 99))
def test_ordering_loses_no_block(count, seed):
    boxes = random_boxes(count, seed) + np.tile(random_boxes(count, seed + 1)[:, :2] * 9, 2)
    blocks = Layout(boxes, np.arange(count) % 3)
    assert sorted(reading_order(blocks, RANKS)) == list(range(count))
