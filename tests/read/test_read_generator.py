import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from read_pages import CLASSES, articles, page, random_page

from read_d2.generator import (
    Config,
    ModelConfig,
    TrainingConfig,
    load,
    read_config,
    sample_columns,
    save,
    train,
)
from read_d2.generator.anchors import Anchors, EdgeMixture
from read_d2.generator.batch import Batch
from read_d2.generator.sampling import build_network
from read_d2.metrics import score_sets, spatial_metrics
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.nesting import nested_classes

FORMS = ["anchored", "paper"]
CONFIGS = Path(__file__).parents[2] / "configs/read"


def small(form="anchored", steps=2):
    model = ModelConfig(form, code_size=32, hidden_size=32, latent_size=4)
    training = TrainingConfig(max_steps=steps, batch_boxes=100, learning_rate=0.01, dropout=0)
    return Config(model, training)


def same(a, b):
    pairs = zip(a.pages, b.pages, strict=True)
    return all(
        np.array_equal(p.boxes, q.boxes) and np.array_equal(p.labels, q.labels) for p, q in pairs
    )


@pytest.fixture(scope="module", params=FORMS)
def trained(request):
    return train(articles(60), small(request.param, 150))


def test_training_learns_the_pages(trained):
    held_out, untrained = articles(20, seed=1), train(articles(60), small(trained.config.form))
    before, after = (score_sets(held_out, g.sample(100)) for g in (untrained, trained))
    assert after["docsim_normalised"] > before["docsim_normalised"] + 0.15
    assert after["generated"]["boxes_per_page"] == pytest.approx(
        after["real"]["boxes_per_page"], 0.3
    )
    assert set(trained.notes["losses_per_box"]) == {"leaf", "position", "classifier", "kl"}


def test_sampling_is_seeded_and_survives_saving(trained, tmp_path):
    save(trained, tmp_path / "generator")
    samples = trained.sample(20, seed=3)
    assert same(samples, load(tmp_path / "generator").sample(20, seed=3))
    assert not same(samples, trained.sample(20, seed=4))
    assert {(p.width, p.height) for p in samples.pages} == {(600, 800)}
    assert trained.sample(0).pages == []


def test_training_is_seeded_and_leaves_the_global_seed_alone():
    state = torch.get_rng_state()
    first, second = (train(articles(5), small(), seed=1).sample(5) for _ in range(2))
    assert same(first, second)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_loses_what_its_pages_lose_alone(form):
    network = build_network(small(form).model, 3).eval()
    rng = np.random.default_rng(0)
    pages = [random_page(rng, boxes) for boxes in (1, 40, 5)]

    def losses(pages):
        batch = Batch.from_pages(pages, "columns", network.reference)
        values = network.reconstruction_losses(batch, network.encode(batch)[0])
        return torch.stack(list(values.values()))

    torch.testing.assert_close(losses(pages), sum(losses([p]) for p in pages), rtol=1e-4, atol=0)


def test_an_edge_is_sampled_from_its_density():
    count = 20_000
    least = torch.full((count, 1), 0.2)
    anchors = Anchors(torch.tensor([[0.2, 0.9]]), torch.tensor([0.05, 0.15]), least, least)
    mixture = EdgeMixture(torch.zeros(count, 6), anchors)
    grid = torch.linspace(0.2, 1, count)
    density = mixture.log_density(grid).exp()
    samples = mixture.sample(1.0, torch.Generator().manual_seed(0))
    assert float(density.mean()) * 0.8 == pytest.approx(1, abs=0.01)
    assert float(samples.mean()) == pytest.approx(float((density * grid).mean()) * 0.8, abs=0.01)
    assert 0.2 <= samples.min() <= samples.max() <= 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "pages",
    [
        [page((0.1, 0.1, 0.9, 0.9, 1))],
        [page(), page((-0.2, 0.1, 0.6, 1.3, 1), (0.3, 0.3, 0.8, 0.5, 1), (2, 2, 3, 3, 0))],
        [random_page(np.random.default_rng(0), 500, classes=2)],
    ],
    ids=["one box", "empty, overlapping and off the page", "500 boxes"],
)
def test_odd_collections_train_and_give_valid_pages(form, pages):
    samples = replace(train(Collection(pages, CLASSES), small(form, 1)), nested=[]).sample(3).pages
    assert len(samples) == 3
    assert not spatial_metrics(samples)["overlap_read"].any()
    for sample in samples:
        assert 0 <= sample.unit_boxes.min() < sample.unit_boxes.max() <= 1
        assert 2 not in sample.labels


@pytest.mark.parametrize(
    ("pages", "cause"),
    [
        ([], "no page has a box"),
        ([page(), page((2, 2, 3, 3, 0))], "no page has a box"),
        ([random_page(np.random.default_rng(0), 501)], "501 boxes"),
        ([page((0, 0, np.nan, 1, 0))], "non-finite"),
    ],
)
def test_unusable_collections_are_refused(pages, cause):
    with pytest.raises(InputError, match=cause):
        train(Collection(pages, CLASSES))


def test_the_column_baseline_fills_one_to_three_columns():
    samples = sample_columns(articles(10), 30)
    assert {len(set(p.boxes[:, 0])) for p in samples.pages} == {1, 2, 3}
    assert not spatial_metrics(samples.pages)["overlap_read"].any()
    assert all(0 < p.unit_boxes.min() < p.unit_boxes.max() < 1 for p in samples.pages)
    assert same(samples, sample_columns(articles(10), 30))


def test_the_config_files_are_the_default_and_the_paper():
    assert read_config(CONFIGS / "anchored.yaml") == Config()
    assert read_config(CONFIGS / "paper.yaml").model.form == "paper"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: {form: big}", "form must be anchored or paper"),
        ("training: {epochs: 1.5}", "epochs must be a whole number from 1"),
        ("training: {epoch: 3}", "epoch"),
        ("solver: {}", "unknown section 'solver'"),
        ("model: [", "not a generator config"),
    ],
)
def test_a_bad_config_names_its_file_and_cause(text, cause, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml.*{cause}"):
        read_config(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "format 3.*upgrade"),
        ({"weights_sha256": "0"}, "does not match its checksum"),
        ({"classes": ["one"]}, "not a valid generator"),
        ({"max_boxes": 10**9}, "max_boxes"),
    ],
)
def test_a_newer_or_damaged_generator_is_refused(change, cause, tmp_path):
    save(train(articles(2), small(steps=1)), tmp_path)
    manifest = tmp_path / "generator.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        load(tmp_path)


def test_saving_overwrites_nothing(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        save(trained, tmp_path)


def test_sampling_gives_up_when_nothing_is_usable(trained):
    with pytest.raises(InputError, match="train for longer"):
        replace(trained, min_sizes=trained.min_sizes + 2, max_boxes=1).sample(1)


def test_nested_classes_are_learnt_stored_and_sampled(tmp_path):
    boxes = np.array([[10.0, 10, 90, 90], [20, 20, 40, 40]])
    books = Collection([Layout(boxes, np.array([0, 1]), 100, 100)] * 4, ("column", "initial"))
    save(train(books, small(steps=60)), tmp_path)
    stored = load(tmp_path)
    assert stored.nested == [["column", "initial"]]
    for model, nests in ((stored, True), (replace(stored, nested=[]), False)):
        assert bool(nested_classes(model.sample(50).pages, model.classes)) == nests
