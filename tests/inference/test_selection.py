"""From scored regions to blocks."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from graphkd_d2.inference.selection import second_guesses, select, select_blocks
from graphkd_d2.zoo.folder import Settings

seeded = settings(max_examples=25, derandomize=True, deadline=None)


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


CLASSES = ("Text", "Table", "Picture", "Page-header")
SETTINGS = Settings(CLASSES, (608, 700), 0.55, 0.6, 300, ())


def regions(*rows):
    """A backend's output, from rows of a box and its class scores."""
    boxes = np.array([box for box, _ in rows], float)[:, None]
    return boxes, np.array([[scores.get(name, 0) for name in CLASSES] for _, scores in rows])


def chosen(*rows, settings=SETTINGS):
    boxes, scores, labels = select_blocks(*regions(*rows), settings)
    names = [CLASSES[label] for label in labels]
    return list(zip(names, boxes.tolist(), scores.round(3).tolist(), strict=True))


def test_a_block_torn_between_classes_is_one_block_of_the_likeliest():
    box = [0, 0, 100, 100]
    assert chosen((box, {"Table": 0.45, "Picture": 0.42}), (box, {"Picture": 0.51})) == [
        ("Table", box, 0.45)
    ]
    # Neither class reaches a tenth of the threshold, but together they do.
    ((name, _, score),) = chosen((box, {"Table": 0.04, "Picture": 0.03}))
    assert name == "Table" and score > SETTINGS.score_threshold / 10


def test_guesses_fill_only_what_the_confident_blocks_leave():
    assert chosen(
        ([0, 0, 100, 100], {"Text": 0.9}),
        ([40, 40, 60, 60], {"Table": 0.8}),  # inside it
        ([0, 50, 100, 150], {"Text": 0.4}),  # half over it
        ([0, 98, 100, 150], {"Text": 0.06}),
        ([0, 200, 100, 250], {"Text": 0.05}),  # under a tenth of the threshold
    ) == [("Text", [0, 0, 100, 100], 0.9), ("Text", [0, 98, 100, 150], 0.06)]


def test_classes_that_nest_in_the_labels_stay_nested():
    rows = ([0, 0, 100, 100], {"Text": 0.9}), ([10, 40, 30, 60], {"Picture": 0.1})
    assert len(chosen(*rows)) == 1
    assert len(chosen(*rows, settings=replace(SETTINGS, nested=(("Text", "Picture"),)))) == 2


def test_a_box_that_reaches_over_a_running_title_gives_way_unless_it_is_a_table():
    title = [30, 2, 70, 10], {"Page-header": 0.3}
    assert chosen(([0, 0, 100, 200], {"Text": 0.9}), title) == [
        ("Text", [0, 10, 100, 200], 0.9),
        ("Page-header", [30, 2, 70, 10], 0.3),
    ]
    assert chosen(([0, 0, 100, 200], {"Table": 0.9}), title) == [("Table", [0, 0, 100, 200], 0.9)]


def test_second_guesses_repeat_no_block_and_score_below_the_default_threshold():
    found = regions(
        ([0, 0, 99, 99], {"Table": 0.6, "Picture": 0.4}), ([9, 9, 40, 40], {"Text": 0.9})
    )
    guesses = second_guesses(*found, select_blocks(*found, SETTINGS), SETTINGS)
    assert [CLASSES[label] for label in guesses.labels] == ["Text", "Picture"]
    assert 0.01 < guesses.scores[1] < guesses.scores[0] < 0.055
