import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from read_pages import layouts, page, quick

from read_d2.generator.hierarchy import Hierarchy, Relation, column_order, place, relate, row_order
from read_d2.generator.network import Drafts
from read_d2.generator.postprocess import clean_up
from read_d2.metrics import spatial_metrics

NO_NESTS = np.zeros((3, 3), bool)
orders, references = st.sampled_from(["rows", "columns"]), st.sampled_from(["union", "previous"])


@pytest.mark.parametrize(
    ("box", "relation"),
    [
        ((0.7, 0.3, 0.9, 0.5), Relation.RIGHT),
        ((0.7, 0.0, 0.9, 0.1), Relation.RIGHT),
        ((0.0, 0.3, 0.2, 0.5), Relation.LEFT),
        ((0.295, 0.6, 0.5, 0.7), Relation.BOTTOM),
        ((0.1, 0.6, 0.5, 0.7), Relation.BOTTOM_LEFT),
        ((0.4, 0.6, 0.9, 0.7), Relation.BOTTOM_RIGHT),
        ((0.1, 0.6, 0.9, 0.7), Relation.WIDE_BOTTOM),
        ((0.4, 0.35, 0.61, 0.45), Relation.ENCLOSED),
        ((0.4, 0.35, 0.7, 0.45), Relation.RIGHT),
    ],
)
def test_relations(box, relation):
    assert relate(np.array([[0.3, 0.3, 0.6, 0.5]]), np.array([box])) == [relation]


@quick
@given(layouts(most=12), orders, references)
def test_sizes_relations_and_offsets_give_the_page_back(layout, order, reference):
    boxes, labels, relations, offsets = Hierarchy.from_layout(layout, order, reference)
    sizes = boxes[:, 2:] - boxes[:, :2]
    back = place(sizes[None], relations[None], offsets[None], reference)[0]
    assert sorted(np.c_[back, labels].tolist()) == sorted(
        np.c_[layout.unit_boxes, layout.labels].tolist()
    )


def test_orders_of_a_two_column_page():
    title, foot = (0.1, 0.1, 0.9, 0.15), (0.1, 0.95, 0.15, 0.97)
    left = [(0.1, 0.205, 0.48, 0.5), (0.1, 0.52, 0.48, 0.9)]
    right = [(0.52, 0.2, 0.9, 0.5), (0.52, 0.52, 0.9, 0.9)]
    boxes = np.array([foot, *right, *left, title])
    assert row_order(boxes).tolist() == [5, 3, 1, 4, 2, 0]
    assert column_order(boxes).tolist() == [5, 3, 4, 1, 2, 0]


def cleaned(layout, least=0.01, nests=NO_NESTS):
    drafts = Drafts(layout.unit_boxes[None], layout.labels[None], np.ones((1, len(layout)), bool))
    boxes, labels, mask = clean_up(drafts, np.full((3, 2), least), nests)
    return page(*np.column_stack([boxes[mask], labels[mask]]))


def test_cleaning_clips_snaps_trims_and_drops():
    layout = page(
        (0.1, -0.1, 0.9, 0.3, 0),
        (0.102, 0.25, 0.5, 0.6, 1),
        (0.2, 0.1, 0.3, 0.2, 2),
        (0.6, 0.7, 0.605, 0.9, 2),
    )
    assert cleaned(layout).boxes.tolist() == [[0.1, 0, 0.9, 0.3], [0.1, 0.3, 0.5, 0.6]]


@quick
@given(layouts(most=12))
def test_cleaned_boxes_are_on_the_page_and_apart(layout):
    result = cleaned(layout)
    assert ((result.boxes >= 0) & (result.boxes <= 1)).all()
    assert (result.boxes[:, 2:] - result.boxes[:, :2] >= 0.01).all()
    assert spatial_metrics([result])["overlap_read"] == 0


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 0, 2, 3]])
def test_only_a_nested_class_stays_inside_its_outer_class(order):
    outer, inner = [0.1, 0.1, 0.9, 0.6], [0.2, 0.2, 0.3, 0.3]
    stray, straddling = (0.5, 0.2, 0.6, 0.3, 2), (0.5, 0.55, 0.6, 0.8, 1)
    nests = NO_NESTS.copy()
    nests[0, 1] = True
    result = cleaned(page((*outer, 0), (*inner, 1), stray, straddling).take(order), nests=nests)
    assert sorted(result.boxes.tolist()) == [outer, inner, [0.5, 0.6, 0.6, 0.8]]
