"""The edge refiner, on pages of grey bars whose labels leave a known margin."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.evaluation.threshold import ScoredPages
from graphkd_d2.export import edges
from graphkd_d2.inference.edges import EdgeRefiner
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

SETTINGS = Settings(("Tight", "Loose"), (500, 500), 0.5, 0.6, 300, ())
MARGINS = np.array([0, 4])  # of each class, in pixels


def bars(seed):
    rng, image = np.random.default_rng(seed), Image.new("L", (600, 1000), 240)
    corners = np.array([(x, y) for x in (40, 320) for y in range(40, 940, 60)])
    corners += rng.integers(10, size=corners.shape)
    ink = np.hstack([corners, corners + rng.integers((60, 12), (200, 25), corners.shape)])
    for x0, y0, x1, y1 in ink.tolist():
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), 60)
    labels = rng.integers(2, size=len(ink))
    return image, Layout(ink + MARGINS[labels, None] * (-1.0, -1, 1, 1), labels, *image.size)


def displaced(page):
    return replace(page, boxes=page.boxes + np.random.default_rng(0).uniform(-2, 2, (len(page), 4)))


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder, pages = tmp_path_factory.mktemp("bars"), []
    for seed in range(8):
        image, page = bars(seed)
        image.save(file := folder / f"{seed}.png")
        pages.append(replace(page, file_name=str(file)))
    return Collection(pages, SETTINGS.classes)


@pytest.fixture(scope="module")
def refiner(labelled):
    return edges.train_refiner(labelled, 500)


@pytest.mark.parametrize(("zoom", "negative"), [(1, False), (3, False), (1, True)])
def test_edges_go_back_to_the_margin_of_their_class(refiner, zoom, negative):
    image, page = bars(99)
    image = (ImageOps.invert(image) if negative else image).resize((600 * zoom, 1000 * zoom))
    given = replace(page, boxes=displaced(page).boxes * zoom)
    before, after = (
        abs(x.boxes / zoom - page.boxes).mean() for x in (given, refiner(image, given, 2))
    )
    assert before > 0.9 and after < 0.5


def test_boxes_keep_an_area_and_edges_at_the_pages_border_stay(refiner):
    image, _ = bars(99)
    boxes = np.array(
        [[0, 0, 600, 1000], [300, 500, 300.5, 500.5], [45, 45, 47, 46], [5, 5, 5, 9.0]]
    )
    moved = refiner(image, Layout(boxes, np.zeros(4, int)), 2).boxes
    assert moved[0].tolist() == [0, 0, 600, 1000]
    assert (moved[:3, 2:] > moved[:3, :2]).all() and np.isfinite(moved).all()
    assert not len(refiner(image, Layout(boxes[:0], np.zeros(0, int)), 2))


@pytest.mark.parametrize(("found", "kept"), [(displaced, True), (lambda page: page, False)])
def test_a_refiner_is_kept_only_if_it_helps(labelled, refiner, monkeypatch, found, kept):
    monkeypatch.setattr(edges, "train_refiner", lambda *_: refiner)
    outputs = [(found(page).boxes[:, None], np.eye(2)[page.labels]) for page in labelled.pages]
    result, verdict = edges.refiner_if_helpful(labelled, ScoredPages(labelled, outputs), SETTINGS)
    assert result is (refiner if kept else None)
    assert verdict.endswith("kept" if kept else "left out")


def test_a_few_boxes_train_no_refiner(labelled):
    result, verdict = edges.refiner_if_helpful(labelled.spaced(2), None, SETTINGS)
    assert result is None and "there are 60" in verdict


def test_a_models_refiner_is_used_pickled_and_checked(tmp_path):
    page = sorted((zoo.ROOT.parents[2] / "tests/inference/hard").glob("*.pdf"))[0]
    model = graphkd_d2.load("doclaynet_nano_v1", text_layer=False)
    refined = pickle.loads(pickle.dumps(model)).find(page).boxes
    assert np.array_equal(refined, model.find(page).boxes)
    model.refiner = None
    assert 0.05 < abs(np.sort(refined, 0) - np.sort(model.find(page).boxes, 0)).mean() < 5

    folder = shutil.copytree(zoo.ROOT / "doclaynet_nano_v1", tmp_path / "model")
    (folder / "edges.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"edges\.npz is damaged"):
        EdgeRefiner.of(zoo.find_model(folder))
