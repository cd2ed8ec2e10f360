"""Painted pages, and that their labels are true."""

import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.render.canvas import Block, Canvas
from read_d2.render.materials import Materials
from read_d2.render.painters import KINDS, kinds_of
from read_d2.render.renderer import Renderer
from read_d2.render.scan import MAX_SKEW, scan
from read_d2.render.settings import RenderSettings

CLEAN = RenderSettings(size=800, scan_share=0)
DRAWN = Renderer(list(KINDS), CLEAN)


def one_box(box, label=0):
    return Layout(np.array([box], float), np.array([label]), 600, 800)


def ink_box(image):
    pixels = np.asarray(image).astype(int)
    ys, xs = (pixels != pixels[0, 0]).any(axis=2).nonzero()
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12, derandomize=True, deadline=None)
@given(width=st.integers(1, 560), height=st.integers(1, 400), seed=st.integers(0, 999))
def test_every_painter_stays_in_any_box_and_its_label_hugs_the_ink(kind, width, height, seed):
    asked = [20, 100, 20 + width, 100 + height]
    image, painted = DRAWN.render(one_box(asked, list(KINDS).index(kind)), seed)
    assert len(painted) == 1 or min(width, height) < 12
    for box in painted.boxes:
        assert (box[:2] >= (20, 99)).all() and (box[2:] <= (20 + width, 101 + height)).all()
        # Without the rule that may stand above a footnote or beside a running head.
        paper = Image.new("RGB", image.size, image.getpixel((0, 0)))
        paper.paste(image.crop(asked), (20, 100))
        slack = (ink_box(paper) - box) * (1, 1, -1, -1)
        assert slack[0] == slack[2] == 0
        assert 0 <= slack[1] <= 25 and 0 <= slack[3] <= 25


def test_a_seed_fixes_the_page_whatever_was_painted_before():
    layout = one_box([50, 50, 550, 400], list(KINDS).index("table"))
    first = DRAWN.render(layout, 1)[0].tobytes()
    assert DRAWN.render(layout, 2)[0].tobytes() != first
    assert Renderer(list(KINDS), CLEAN).render(layout, 1)[0].tobytes() == first


def test_an_empty_layout_and_a_box_off_the_page():
    image, painted = DRAWN.render(Layout(np.empty((0, 4)), np.empty(0, int), 3, 4), 0)
    assert image.size == (600, 800) and painted.boxes.shape == (0, 4)
    _, painted = DRAWN.render(one_box([400, 700, 900, 1200]), 0)
    assert len(painted) == 1 and (painted.boxes[0, 2:] <= (600, 800)).all()


@pytest.mark.parametrize("seed", range(12))
def test_outlines_follow_the_ink_through_a_scan(seed):
    page = Image.new("RGB", (900, 900), "white")
    page.paste("black", (50, 60, 850, 100))
    outline = np.array([(50.0, 60), (850, 60), (850, 100), (50, 100)])
    canvas = Canvas(page, None, Random(seed), [], [], None, None, [Block(0, outline)])
    scan(canvas, 4 if seed % 2 else MAX_SKEW)
    scanned, ((_, outline),) = canvas.page, canvas.blocks
    labelled = Image.new("1", page.size)
    ImageDraw.Draw(labelled).polygon((outline - 0.5).round().ravel().tolist(), 1)
    ink, labelled = np.asarray(scanned.convert("L")) < 110, np.asarray(labelled)
    assert (ink & labelled).sum() / (ink | labelled).sum() > 0.93


@pytest.fixture
def stamps(tmp_path):
    """A tinted page with a red square, a blue triangle, and a frame around a second square."""
    page = Image.new("RGB", (600, 800), (230, 220, 200))
    pen = ImageDraw.Draw(page)
    for top in (110, 510):
        pen.rectangle((110, top, 189, top + 79), "red")
    triangle = [300, 100, 350, 100, 400, 100, 350, 150, 300, 200]
    pen.polygon([305, 105, 390, 105, 305, 190], "blue")
    pen.rectangle((55, 455, 245, 645), outline="black")
    page.save(tmp_path / "page.png")
    boxes = [[100, 100, 200, 200], [300, 100, 400, 200], [50, 450, 250, 650], [100, 500, 200, 600]]
    masks = (None, [triangle], None, None)
    layout = Layout(np.array(boxes, float), np.array([0, 1, 2, 0]), 600, 800, segmentations=masks)
    return Collection(
        [replace(layout, file_name=str(tmp_path / "page.png"))], ("印", "flag", "frame")
    )


def test_own_regions_keep_their_shape_and_polygon(stamps):
    renderer = Renderer(["flag", "印", "frame"], CLEAN, stamps)
    image, painted = renderer.render(one_box([40, 40, 500, 130], 1), 0)
    left, top, right, bottom = painted.boxes[0]
    assert (left, top, bottom) == (40, 40, 130) and 90 <= right - left <= 99
    assert image.getpixel((85, 85))[0] > 200 and image.getpixel((85, 85))[1] == 0
    assert image.getpixel((42, 42)) == image.getpixel((0, 0))  # the old paper is gone

    _, painted = renderer.render(one_box([40, 40, 140, 140], 0), 0)
    assert painted.segmentations == ([[40, 40, 90, 40, 140, 40, 90, 90, 40, 140]],)


def test_a_real_region_brings_the_blocks_inside_it_with_their_labels(stamps):
    renderer = Renderer(["flag", "印", "frame"], CLEAN, stamps)
    boxes = np.array([[40.0, 40, 240, 240], [50, 50, 100, 100]])
    image, painted = renderer.render(Layout(boxes, np.array([2, 0]), 600, 800), 0)
    assert painted.labels.tolist() == [2, 1]
    assert painted.boxes.tolist() == [[40, 40, 240, 240], [90, 90, 190, 190]]
    assert image.getpixel((140, 140))[1] == 0


def test_a_frame_that_no_region_can_paint_keeps_its_box_around_what_it_holds(stamps):
    renderer = Renderer(["flag", "frame"], CLEAN, stamps)  # the frame holds an unknown class
    boxes = np.array([[40.0, 40, 240, 240], [90, 90, 190, 190]])
    assert len(renderer.render(one_box(boxes[0], 1), 0)[1]) == 0
    _, painted = renderer.render(Layout(boxes, np.array([1, 0]), 600, 800), 0)
    assert painted.boxes.tolist() == boxes.tolist()


def test_classes_find_their_painters_by_name_or_by_choice():
    names = ["Section-header", "page_number", "Figure", "gloss", "seal"]
    assert kinds_of(names, {"gloss": "footnote"}) == [
        "heading",
        "running",
        "picture",
        "footnote",
        None,
    ]
    with pytest.raises(InputError, match=r"nothing can paint the classes \['seal'\]"):
        Renderer(["text", "seal"])
    with pytest.raises(InputError, match="no painter 'sonnet'"):
        kinds_of(names, {"gloss": "sonnet"})


def test_the_users_own_fonts_words_and_photographs(tmp_path):
    font = Materials(CLEAN).families[0].regular
    shutil.copy(font, tmp_path)
    (tmp_path / "words.txt").write_text("μῆνιν ἄειδε\r\nθεὰ", encoding="utf-8-sig")
    Image.new("RGB", (50, 50), "green").save(tmp_path / "photo.PNG")
    own = RenderSettings(800, 0, 0, tmp_path, tmp_path, tmp_path)
    renderer = Renderer(["text"], own)
    assert renderer.materials.words == ["μῆνιν", "ἄειδε", "θεὰ"]
    assert {file.name for file in renderer.materials.files} == {font.name, "words.txt", "photo.PNG"}
    assert len(renderer.render(one_box([40, 40, 400, 200]), 0)[1]) == 1
    (tmp_path / "broken.ttf").write_bytes(b"no font")
    with pytest.raises(InputError, match=r"broken\.ttf: not a font"):
        Renderer(["text"], own)
    with pytest.raises(InputError, match=r"no \.txt files"):
        Renderer(["text"], RenderSettings(texts=tmp_path / "absent"))


ORNATE = Renderer(list(KINDS), RenderSettings(size=800, scan_share=0, ornate_share=1))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.integers(0, len(KINDS) - 1), st.integers(1, 110)), max_size=6),
    width=st.integers(1, 600),
    seed=st.integers(0, 999),
)
def test_ornate_pages_keep_their_labels_on_the_page_and_on_ink(rows, width, seed):
    boxes = [[0, 125 * n, width, 125 * n + height] for n, (_, height) in enumerate(rows)]
    labels = np.array([label for label, _ in rows], np.int64)
    image, painted = ORNATE.render(Layout(np.reshape(boxes, (-1, 4)), labels, 600, 800), seed)
    assert (painted.boxes >= 0).all() and (painted.boxes[:, 2:] <= image.size).all()
    for box in painted.boxes.round().astype(int):
        if (box[2:] - box[:2]).min() > 12:
            assert np.ptp(np.asarray(image.crop(box.tolist()).convert("L"))) > 8


def test_an_ornate_title_is_larger_than_the_text_and_above_it():
    kinds, title = list(KINDS), list(KINDS).index("title")
    boxes = np.array([[50, 500, 550, 511], [50, 600, 550, 611]], float)
    layout = Layout(boxes, np.array([title, kinds.index("text")]), 600, 800)
    for seed in range(10):
        painted = ORNATE.render(layout, seed)[1]
        ((_, top, _, bottom),) = painted.boxes[painted.labels == title]
        assert top < 200 and bottom - top > 12
