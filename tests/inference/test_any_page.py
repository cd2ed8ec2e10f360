"""Turned, long, dense and right-to-left pages, through the zoo's student."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from PIL import Image

import graphkd_d2
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.tiles import Tile, join_tiles
from read_d2.pages.boxes import areas, overlaps, turned
from read_d2.pages.documents import single_page
from read_d2.pages.errors import InputError
from read_d2.pages.images import resized
from read_d2.pages.layout import Layout

TINY, HARD = "doclaynet_tiny_v1", Path(__file__).parent / "hard"
TRUTH = json.loads((HARD / "truth.json").read_text())


@pytest.fixture(scope="module")
def model():
    return graphkd_d2.load(TINY)


def true_boxes(name, width):
    boxes = np.array([block[1:] for block in TRUTH[name]["blocks"]], float)
    return boxes * width / TRUTH[name]["size"][0]


def assert_found_in_order(found, boxes):
    places = [row.argmax() for row in overlaps(boxes, found.boxes) if row.max() > 0.5]
    assert len(places) >= 0.9 * len(boxes)
    assert places == sorted(places)


@pytest.mark.parametrize(
    "name",
    [
        "broadsheet.pdf",
        "long.pdf",
        "line_numbers.pdf",
        "sideways_table.pdf",
        "sideways.png",
        "vertical.png",
    ],
)
def test_hard_pages(model, name):
    found = model.find(HARD / name)
    assert_found_in_order(found, true_boxes(name, found.width))


def test_a_right_to_left_scan_is_not_taken_for_upside_down(model):
    boxes = true_boxes("hebrew.png", 1000)
    assert_found_in_order(graphkd_d2.load(TINY, direction="rtl").find(HARD / "hebrew.png"), boxes)
    assert model.find(HARD / "hebrew.png").boxes[0, 1] < 200
    with pytest.raises(InputError, match="'up'"):
        graphkd_d2.load(TINY, direction="up")


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_scan_gives_the_blocks_of_the_upright_one(model, turns):
    page = single_page(HARD / "authors.pdf").image
    expected, found = model.find(page), model.find(page.rotate(90 * turns, expand=True))
    assert np.allclose(found.boxes, turned(expected.boxes, turns, page.size), atol=0.01)
    assert found.texts is None


def test_a_turned_pdf_gives_the_same_text(model, tmp_path):
    with pypdfium2.PdfDocument(HARD / "authors.pdf") as document:
        document[0].set_rotation(90)
        document.save(tmp_path / "turned.pdf")
    texts = model.find(HARD / "authors.pdf").texts
    assert texts[0] == "Water Supply in the Northern District"
    assert model.find(tmp_path / "turned.pdf").texts == texts
    assert graphkd_d2.load(TINY, text_layer=False).find(HARD / "authors.pdf").texts is None


def test_a_sheet_of_pages_is_read_page_by_page(model):
    page = single_page(HARD / "authors.pdf").image
    sheet = Image.fromarray(np.tile(page, (2, 3, 1)))
    corners = [np.tile(np.multiply((x, y), page.size), 2) for y in range(2) for x in range(3)]
    boxes = true_boxes("authors.pdf", page.width)
    assert_found_in_order(model.find(sheet), np.vstack([boxes + corner for corner in corners]))


def test_an_ordinary_page_goes_through_the_network_once(model, monkeypatch):
    calls, backend = [], model.backend(1)
    monkeypatch.setattr(model, "backend", lambda _: lambda page: calls.append(1) or backend(page))
    pdf = single_page(HARD / "authors.pdf")
    model.find(pdf), model.find(pdf.image)
    assert len(calls) == 2


def test_a_block_that_a_cut_divides_is_joined():
    tiles = [
        Tile(np.array([0, 0, 99, 100]), np.array([0, 0, 99, 110]), 0),
        Tile(np.array([0, 100, 99, 200]), np.array([0, 90, 99, 200]), 0),
    ]
    upper = Layout(
        np.array([[0, 80, 40, 110], [50, 70, 90, 98]]), np.array([1, 0]), scores=np.ones(2)
    )
    lower = Layout(
        np.array([[0, 90, 42, 160], [50, 90, 90, 98]]), np.array([2, 3]), scores=np.ones(2)
    )
    joined = join_tiles(tiles, [upper, lower])
    assert joined.boxes.tolist() == [[0, 80, 42, 160], [50, 70, 90, 98]]
    assert joined.labels.tolist() == [2, 0]


@pytest.mark.parametrize("own", [0.1, 0.55])
def test_the_usual_threshold_for_ap_gives_every_guess_whatever_the_models_own(model, own):
    settings, page = replace(model.settings, score_threshold=own), single_page(HARD / "authors.pdf")
    default, low, every = (
        Detector(model.backend, 1, settings, threshold).find(page) for threshold in (None, 0.01, 0)
    )
    assert low.scores.tolist() == every.scores.tolist()
    assert low.scores[len(default) :].max() < default.scores.min()


@pytest.mark.parametrize(
    ("name", "turns"), [("sideways_table.pdf", 3), ("sideways.png", 3), ("vertical.png", 0)]
)
def test_crops_stand_upright(model, name, turns):
    (page,) = model.detect_all(HARD / name)
    largest = areas(page.blocks.boxes).argmax()
    crop, part = page.crop(largest, dpi=100), page.source.region(page.blocks.boxes[largest])
    small = [np.ravel(image.convert("L").resize((16, 16))) for image in (crop, part)]
    turnings = [np.rot90(small[1].reshape(16, 16), n).ravel() for n in range(4)]
    assert np.corrcoef(small[0], turnings)[0, 1:].argmax() == turns


@pytest.mark.parametrize("dot", [(9, 9, 9), (255, 0, 0)])
def test_the_quick_way_to_resize_grey_pages_changes_no_pixel(dot):
    page = Image.effect_noise((300, 400), 60).convert("RGB")
    page.putpixel((0, 0), dot)
    expected = page.resize((150, 200), Image.Resampling.BILINEAR)
    assert np.array_equal(resized(page, 150, 200, threads=1), expected)
