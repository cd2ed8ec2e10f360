"""Reading order, from true boxes."""

import json
from pathlib import Path

import numpy as np
import pytest

from read_d2.pages.boxes import turned
from read_d2.pages.order import reading_order
from read_d2.pages.roles import class_roles

HARD = json.loads((Path(__file__).parent / "hard/truth.json").read_text())
ROLES = class_roles(["Text", "Page-header", "Page-footer", "Picture"])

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
PICTURES_WITH_THEIR_TEXT = [
    block for y in (0, 110, 220) for block in [(0, y, 200, y + 100, 3), (220, y, 420, y + 60, 0)]
]
GRID = np.array([(0, 0, 90, 40), (100, 0, 190, 40), (0, 45, 90, 85), (100, 45, 190, 85)], float)


def order_after_shuffling(boxes, roles, right_to_left=False):
    shuffle = np.random.default_rng(0).permutation(len(boxes))
    return shuffle[reading_order(boxes[shuffle], roles[shuffle], right_to_left)].tolist()


@pytest.mark.parametrize(
    "page",
    [TWO_COLUMNS_ENDING_LEVEL, THREE_COLUMNS_AND_A_FIGURE, A_LETTER, PICTURES_WITH_THEIR_TEXT],
)
def test_common_layouts(page):
    rows = np.array(page)
    assert order_after_shuffling(rows[:, :4] * 1.0, ROLES[rows[:, 4]]) == list(range(len(page)))


@pytest.mark.parametrize("name", HARD)
def test_hard_pages(name):
    blocks, turns = HARD[name]["blocks"], {"sideways.png": 3, "vertical.png": 1}.get(name, 0)
    boxes = turned(np.array([block[1:] for block in blocks], float), turns, HARD[name]["size"])
    roles = class_roles([block[0] for block in blocks])
    assert order_after_shuffling(boxes, roles, name == "hebrew.png") == list(range(len(blocks)))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([(0, 9), (10, 19), (20, 29), (30, 39)], [0, 1, 2, 3]),  # by rows
        ([(0, 9), (20, 29), (10, 19), (30, 39)], [0, 2, 1, 3]),  # by columns
        ([(0, 15), (5, 19), (20, 35), (25, 39)], [0, 2, 1, 3]),  # line by line, across the gutter
        ([(30, 39), (20, 29), (10, 19), (0, 9)], [0, 2, 1, 3]),  # backwards
    ],
)
def test_the_stored_order_decides_where_it_is_a_way_to_read_the_page(stored, expected):
    assert reading_order(GRID, ROLES[[0] * 4], stored=np.array(stored, float)).tolist() == expected


def test_the_pages_of_a_sheet_are_read_in_rows_each_with_its_own_running_foot():
    assert reading_order(GRID, ROLES[[2, 0, 0, 0]], sheets=GRID[::-1]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 40])
def test_ordering_loses_no_block(count):
    boxes = np.random.default_rng(count).uniform(0, (500, 500, 90, 90), (count, 4))
    boxes[:, 2:] += boxes[:, :2]
    assert sorted(order_after_shuffling(boxes, ROLES[np.arange(count) % 4])) == list(range(count))
