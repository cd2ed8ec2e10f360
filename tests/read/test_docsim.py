import math
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from read_pages import CLASSES, articles, layouts, page, quick, random_page, random_pages

from read_d2.metrics import (
    PageIndex,
    cluster,
    docsim,
    docsim_matrix,
    normalised_docsim,
    score_sets,
    search,
    spatial_metrics,
)
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

SQUARE = (0, 0, 0.5, 0.5, 0)


@pytest.mark.parametrize(
    ("other", "expected", "normalised"),
    [
        ([SQUARE], 0.5, 1),
        ([(0, 0, 0.5, 0.5, 1)], 0, 0),
        ([], 0, 0),
        ([(0.3, 0.4, 0.8, 0.9, 0)], 0.5 * 2**-0.5, 2**-0.5),
        ([(0.125, 0.125, 0.375, 0.375, 0)], 0.25 * 2**-1, 0.25),
        ([SQUARE, (0.5, 0.5, 1, 1, 1)], 0.5, 0.5),
        ([(1, 0, 1.5, 0.5, 0)], 0.25, 0.5),
    ],
)
def test_worked_values(other, expected, normalised):
    assert docsim(page(SQUARE), page(*other)) == pytest.approx(expected)
    assert normalised_docsim(page(SQUARE), page(*other)) == pytest.approx(normalised)


def brute_force(a, b):
    def weight(i, j):
        p, q = a.unit_boxes[i], b.unit_boxes[j]
        size_p, size_q = p[2:] - p[:2], q[2:] - q[:2]
        penalty = math.dist(p[:2] + p[2:], q[:2] + q[2:]) / 2 + 2 * abs(size_p - size_q).sum()
        return (a.labels[i] == b.labels[j]) * min(size_p.prod(), size_q.prod()) ** 0.5 / 2**penalty

    choices = permutations(range(len(b)), len(a))
    return max(sum(weight(i, j) for i, j in enumerate(choice)) for choice in choices) / len(a)


@quick
@given(layouts(1, 4), layouts(1, 4))
def test_equals_brute_force_both_ways(a, b):
    expected = brute_force(*sorted([a, b], key=len))
    assert docsim(a, b) == pytest.approx(expected)
    assert docsim(b, a) == pytest.approx(expected)
    assert 0 <= normalised_docsim(a, b) <= 1 + 1e-12


def test_a_matrix_of_one_set_equals_that_of_two():
    pages = random_pages(12)
    for normalised in (False, True):
        full = docsim_matrix(pages, pages, normalised)
        assert docsim_matrix(pages, normalised=normalised) == pytest.approx(full)
    assert docsim_matrix([], pages).shape == (0, 12)


def test_large_pages_score_and_larger_ones_are_refused():
    rng = np.random.default_rng(0)
    large = random_page(rng, 500)
    assert normalised_docsim(large, large) == pytest.approx(1)
    assert PageIndex([page(SQUARE), large]).nearest(large) == [(1, pytest.approx(1))]
    with pytest.raises(InputError, match="more than 2000 boxes"):
        docsim(large, random_page(rng, 2001))


@pytest.mark.parametrize("box", [(0.5, 0, 0.2, 1, 0), (0, 0, math.nan, 1, 0)])
def test_a_broken_box_is_refused(box):
    with pytest.raises(InputError, match="negative or non-finite"):
        docsim(page(box), page(SQUARE))


def within_three(a, b):
    counts = [np.bincount(p.labels, minlength=3) for p in (a, b)]
    return len(a) and len(b) and abs(counts[0] - counts[1]).max() <= 3


@pytest.mark.parametrize("normalised", [False, True])
def test_search_equals_the_full_matrix(normalised, monkeypatch):
    monkeypatch.setattr(search, "_BLOCK_WEIGHTS", 200)
    queries, pages = random_pages(15, 1), random_pages(120, 2)
    index = PageIndex(pages)
    for query, row in zip(queries, docsim_matrix(queries, pages, normalised), strict=True):
        allowed = [score for score, p in zip(row, pages, strict=True) if within_three(query, p)]
        found = index.nearest(query, 3, normalised, count_gap=3)
        assert [n.score for n in found] == pytest.approx(sorted(allowed, reverse=True)[:3])
        assert [n.score for n in found] == pytest.approx([row[n.page] for n in found])


def test_set_score_counts_unmatched_pages_as_zero():
    real = Collection([page(SQUARE), page(), page(SQUARE, *[(0, 0, 1, 1, 2)] * 4)], CLASSES)
    report = score_sets(real, Collection([page(SQUARE), page()], CLASSES))
    assert report["docsim"] == pytest.approx(0.5 / 3)
    assert report["docsim_normalised"] == pytest.approx(1 / 3)
    assert report["unmatched_pages"] == 2
    assert report["generated"]["boxes_per_page"] == 0.5
    assert report["real"]["class_shares"] == pytest.approx(
        {"text": 1 / 3, "heading": 0, "figure": 2 / 3}
    )


def test_parts_score_like_the_whole_and_classes_match_by_name():
    real, pages = articles(6), articles(20, seed=1).pages
    parts = [
        Collection(pages[:7], CLASSES).with_classes_first(["figure", "stamp"]),
        Collection(pages[7:], CLASSES),
    ]
    whole, split = score_sets(real, Collection(pages, CLASSES)), score_sets(real, parts)
    for name in ("docsim", "docsim_normalised"):
        assert split[name] == pytest.approx(whole[name])
    assert split["generated"]["alignment_read"] == pytest.approx(
        whole["generated"]["alignment_read"]
    )


def test_unusable_sets_are_refused():
    some, none = articles(2), Collection([], CLASSES)
    for real, generated, cause in [
        (none, some, "real set has no pages"),
        (some, none, "generated set has no pages"),
        (some, Collection(some.pages, ("a", "b", "c")), "share no class name"),
    ]:
        with pytest.raises(InputError, match=cause):
            score_sets(real, generated)


def test_a_moved_and_scaled_page_is_a_near_copy():
    rng = np.random.default_rng(0)
    original, other, small = (random_page(rng, boxes) for boxes in (9, 9, 7))
    moved = page(*np.column_stack([original.boxes * 0.5 + 0.3, original.labels]))
    train = Collection([original, small], CLASSES)
    generated = Collection([moved, other, small], CLASSES)
    assert score_sets(train, generated, train)["near_copies"] == 0.5


def test_overlap_and_alignment_worked_values():
    crossing = page((0, 0, 0.4, 0.4, 0), (0.2, 0.3, 1, 0.8, 1))
    values = spatial_metrics([page(), crossing, page(SQUARE)])
    assert values["overlap_read"] == pytest.approx([0, 0.02, 0])
    assert values["overlap_layoutgan"] == pytest.approx([0, (0.02 / 0.16 + 0.02 / 0.4) / 2, 0])
    assert values["alignment_read"] == pytest.approx([0, 0.1, 0])
    assert values["alignment_layoutgan"] == pytest.approx([0, -math.log(0.8), 0])


@quick
@given(layouts())
def test_overlap_and_alignment_are_finite(layout):
    assert all(0 <= value[0] < np.inf for value in spatial_metrics([layout]).values())


def test_clustering_parts_one_column_from_two():
    pages = articles(16).pages
    groups = cluster(pages, 2)
    assert len(set(groups[::2])) == len(set(groups[1::2])) == 1
    assert groups[0] != groups[1]
    assert cluster(pages[:1], 1).tolist() == [0]
    with pytest.raises(InputError, match="0 pages into 2"):
        cluster([], 2)


def test_metrics_import_neither_torch_nor_detectron2():
    code = "import sys, read_d2.metrics; sys.exit(bool({'torch', 'detectron2'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
