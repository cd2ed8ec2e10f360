"""The graph and its losses, against values worked by hand."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from graphkd_d2.distill import graph, losses
from graphkd_d2.distill.criterion import GraphCriterion, Regions
from read_d2.pages.errors import InputError

CRITERION = GraphCriterion(
    weights={"NONTEXT": 0.3, "TEXT": 1.0, "EDGE": 0.3, "LOGIT": 1.0},
    text_labels=(0,),
    covariance_threshold=0.8,
    indexing_threshold=0.6,
    merging_distance=0.1,
    node_distance="cosine",
    edge_distance="mahalanobis",
    adaptive_text_weight=True,
    temperature=2.0,
)
seeded = settings(max_examples=25, derandomize=True, deadline=None)
distances = st.sampled_from(list(losses.DISTANCES))


def t(values):
    return torch.tensor(values, dtype=torch.float64)


def at_angles(*degrees):
    return t([[math.cos(math.radians(d)), math.sin(math.radians(d))] for d in degrees])


def regions(features, logits):
    return Regions(features, features.flatten(1), logits)


def random_page(count, seed):
    """A student, a teacher whose nodes lie in clusters, and labels out of 0, 1 and background."""
    torch.manual_seed(seed)
    labels = torch.randint(3, (count,))
    clusters = torch.randn(3, 4, 5)[torch.randint(3, (count,))] + 0.2 * torch.randn(count, 4, 5)
    sure = 2 * torch.nn.functional.one_hot(labels, 3) + torch.randn(count, 3)
    student = regions(torch.randn(count, 4, 5).double(), torch.randn(count, 3).double())
    return student, regions(clusters.double(), sure.double()), labels


def scores(criterion, *pages):
    found, _ = criterion(*map(list, zip(*pages, strict=True)))
    return {name: value.item() for name, value in found.items()}


def test_edges_are_cosines_and_merged_edges_those_of_the_means():
    nodes = t([[2, 0], [0, 2], [3, 4]])
    expected = t([[1, 0, 0.6], [0, 1, 0.8], [0.6, 0.8, 1]])
    torch.testing.assert_close(graph.cosine_edges(nodes), expected)
    merged = graph.cosine_edges(nodes, t([[0.5, 0.5, 0], [0, 0, 1]]))
    assert merged[0, 1].item() == approx(7 / (5 * math.sqrt(2)))


def test_cell_correlation():
    alike, mixed = [[1, 2, 3], [2, 4, 6], [5, 6, 7]], [[1, 2, 3], [2, 4, 6], [3, 2, 1]]
    assert graph.cell_correlation(t([alike, mixed])).tolist() == approx([1, -1 / 3])


def test_indexing_flags_a_cross_entropy_above_the_threshold():
    logits = t([[0.9, 0.1], [0.56, 0.44], [0.54, 0.46]]).log()  # -log(0.549) is 0.6
    assert graph.index_nodes(logits, torch.zeros(3).long(), 0.6).tolist() == [False, False, True]


def test_merging_follows_chains_and_spares_other_nodes():
    # 1 - cos(20 degrees) is 0.06, and 1 - cos(40 degrees) is 0.23.
    mergeable = torch.tensor([True, True, True, True, False])
    groups = graph.group_nodes(at_angles(0, 40, 20, 90, 0), mergeable, 0.1)
    expected = t([[1 / 3, 1 / 3, 1 / 3, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
    torch.testing.assert_close(groups, expected)


@pytest.mark.parametrize(
    ("distance", "text", "nontext"),
    [
        ("l1", 3, 0.5),
        ("l2", 10, 0.5),
        ("cosine", 1 - 3 / 5, 1 - 29 / (5 * math.sqrt(34))),
        ("mahalanobis", math.sqrt((2**2 + 2**2) / 2), math.sqrt(0.5**2 / 2)),
    ],
)
def test_node_losses(distance, text, nontext):
    # The teacher's standard deviations are 1 and 2.
    student, teacher = t([[3, 4], [3, 5]]), t([[1, 0], [3, 4]])
    found = losses.node_losses(student, teacher, torch.tensor([True, False]), distance)
    assert [value.item() for value in found] == approx([text, nontext])


@pytest.mark.parametrize(
    ("distance", "expected"),
    [
        ("l1", 0.3 / 3),
        ("l2", 0.09 / 3),
        ("mahalanobis", 0.1 / math.sqrt(0.06)),
        # Rows (0, .3) (0, .6) (.3, .6) against (.3, .3) (.3, .6) (.3, .6).
        ("cosine", (2 - 1 / math.sqrt(2) - 2 / math.sqrt(5)) / 3),
    ],
)
def test_edge_losses(distance, expected):
    teacher = t([[1, 0, 0.3], [0, 1, 0.6], [0.3, 0.6, 1]])
    student = t([[7, 0.3, 0.3], [0.3, 7, 0.6], [0.3, 0.6, 7]])
    assert losses.edge_loss(student, teacher, distance).item() == approx(expected)


def test_equal_teacher_edges_use_the_floor_of_sigma():
    found = losses.edge_loss(t([[1, 0.4], [0.4, 1]]), t([[1, 0.5], [0.5, 1]]), "mahalanobis")
    assert found.item() == approx(0.1 / 0.05)


def test_logit_loss():
    student, teacher = t([[0, 0], [1, 2]]), t([[2 * math.log(3), 0], [1, 2]])
    divergence = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    assert losses.logit_loss(student, teacher, 2).item() == approx(4 * divergence / 2)


def test_feature_loss_is_one_minus_correlation():
    student, teacher = t([[1, 1], [2, 2], [3, 3]]), t([[10, 1], [30, 3], [50, 2]])
    assert losses.feature_loss(student, teacher).item() == approx((0 + 0.5) / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("flags", "ratio"), [([1, 1, 1, 1, 0], 0.25), ([1, 1], 0.1), ([0, 0, 1], 1), ([0], 1)]
)
def test_text_ratio(flags, ratio):
    assert losses.text_ratio(torch.tensor(flags).bool()).item() == approx(ratio)


def test_whole_criterion():
    """Two plain text nodes that merge, one hard text node, and one figure."""
    labels = torch.tensor([0, 0, 0, 1])
    logits = t([[9, 0, 0], [9, 0, 0], [0, 9, 0], [0, 9, 0]])
    teacher = regions(at_angles(0, 0, 0, 90)[:, None], logits)
    student = regions(at_angles(60, -60, 90, 0)[:, None], logits)
    criterion = replace(CRITERION, edge_distance="l1")
    # Vertices at 0, 0 and 90 degrees against 0, 90 and 0: edges 1, 0, 0 against 0, 1, 0.
    assert scores(criterion, (student, teacher, labels)) == approx(
        {
            "loss_kd_node_text": 1 / 3 * (0.5 + 0.5 + 1) / 3,
            "loss_kd_node_nontext": 0.3 * 1,
            "loss_kd_edge": 0.3 * 2 / 3,
            "loss_kd_logit": 0,
        }
    )
    for changes, vertices in [
        ({}, 3),
        ({"indexing_threshold": None}, 2),
        ({"merging_distance": None}, 2),
        ({"indexing_threshold": None, "merging_distance": None}, 4),
    ]:
        _, counts = replace(criterion, **changes)([student], [teacher], [labels])
        assert list(counts.values()) == [3, 1, vertices]


def test_edges_come_from_the_students_own_features_and_nodes_from_its_adapter():
    student, teacher, labels = random_page(8, 0)
    perfect_adapter = scores(CRITERION, (student._replace(nodes=teacher.nodes), teacher, labels))
    assert perfect_adapter["loss_kd_node_text"] == perfect_adapter["loss_kd_node_nontext"] == 0
    assert perfect_adapter["loss_kd_edge"] > 0.1


def test_both_splitters_count_the_background_as_text():
    alike, opposed = [[1, 2], [2, 5]], [[1, 2], [5, 2]]
    features, labels = t([opposed, alike, opposed]), torch.tensor([0, 1, 2])
    assert CRITERION.split([features], labels, 2).tolist() == [True, False, True]
    by_covariance = replace(CRITERION, text_labels=None)
    assert by_covariance.split([features], labels, 2).tolist() == [False, True, True]


@seeded
@given(st.integers(0, 20), st.integers(0, 99), distances, distances)
def test_a_student_equal_to_its_teacher_has_no_loss_or_gradient(count, seed, nodes, edges):
    _, teacher, labels = random_page(count, seed)
    student = Regions(*(part.clone().requires_grad_() for part in teacher))
    criterion = replace(CRITERION, node_distance=nodes, edge_distance=edges)
    found, _ = criterion([student], [teacher], [labels])
    sum(found.values()).backward()
    assert [loss.item() for loss in found.values()] == approx([0] * 4, abs=1e-9)
    assert all((part.grad.abs() < 1e-9).all() for part in student)


@seeded
@given(st.integers(2, 20), st.integers(0, 99), distances, st.sampled_from([(0,), None]))
def test_node_order_does_not_matter(count, seed, distance, text_labels):
    student, teacher, labels = page = random_page(count, seed)
    order = torch.randperm(count)
    shuffled = *(Regions(*(x[order] for x in side)) for side in (student, teacher)), labels[order]
    criterion = replace(
        CRITERION, node_distance=distance, edge_distance=distance, text_labels=text_labels
    )
    assert scores(criterion, shuffled) == approx(scores(criterion, page))


@seeded
@given(st.integers(0, 15), st.integers(1, 15), distances)
def test_a_page_scores_the_same_in_any_batch(first, second, distance):
    """But for the text weight, which equation 2 counts over the batch."""
    criterion = replace(CRITERION, adaptive_text_weight=False, node_distance=distance)
    pages = random_page(first, 1), random_page(second, 2)
    one, other = (scores(criterion, page) for page in pages)
    assert scores(criterion, *pages) == approx({k: (one[k] + other[k]) / 2 for k in one})


@pytest.mark.parametrize(("label", "empty"), [(0, "nontext"), (1, "text"), (2, "nontext")])
def test_pages_of_one_kind_still_teach(label, empty):
    student, teacher, labels = random_page(8, 0)
    found = scores(CRITERION, (student, teacher, torch.full_like(labels, label)))
    assert found.pop(f"loss_kd_node_{empty}") == 0
    assert all(0 < value < 100 for value in found.values())


def test_a_weight_of_zero_drops_its_loss():
    criterion = replace(CRITERION, weights=CRITERION.weights | {"TEXT": 0, "EDGE": 0})
    assert set(scores(criterion, random_page(5, 0))) == {"loss_kd_node_nontext", "loss_kd_logit"}


def test_an_unknown_distance_is_refused():
    with pytest.raises(InputError, match="manhattan"):
        replace(CRITERION, edge_distance="manhattan")
