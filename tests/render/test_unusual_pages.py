"""Slides, forms, other scripts and the like, and that their labels are true."""

from random import Random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from read_d2.pages.boxes import areas, intersections
from read_d2.pages.layout import Layout
from read_d2.render import overprints, pictures
from read_d2.render import renderer as rendering
from read_d2.render.genres import GENRES
from read_d2.render.renderer import Renderer
from read_d2.render.settings import RenderSettings
from read_d2.render.twists import Twist

CLASSES = ["Text", "List-item", "Caption", "Footnote", "Section-header", "Title", "Page-footer"]
CLASSES += ["Page-header", "Table", "Formula", "Picture"]
RENDERER = Renderer(CLASSES, RenderSettings(size=600, scan_share=0))
BY_NAME = {genre.arrange.__name__: genre for genre in GENRES}
PARAGRAPH = Layout(np.array([[50.0, 100, 250, 300]]), np.array([0]), 450, 600)


@pytest.fixture
def paint(monkeypatch):
    """Paints a page with a given twist, with no ink outside its blocks but the twist's own."""
    monkeypatch.setattr(rendering, "add_ornaments", lambda page, *_: page)
    monkeypatch.setattr("read_d2.render.genres.add_backdrop", lambda canvas: None)
    monkeypatch.setattr(pictures, "_charts", pictures.paint_photograph)  # slow the first time

    def paint(twist, seed=0, renderer=RENDERER):
        monkeypatch.setattr(Twist, "draw", lambda *_: twist)
        return renderer.render(PARAGRAPH, seed)

    return paint


def ink(image):
    """Flags on the pixels that differ much from their neighbours: strokes, but not panels."""
    grey = np.asarray(image.convert("L"), int)
    return abs(np.diff(grey, axis=0, prepend=grey[:1])) > 60


def covered(image, layout):
    mask = Image.new("1", image.size)
    for box in (layout.boxes + (-1, -1, 1, 1)).tolist():  # noqa: RUF005
        ImageDraw.Draw(mask).rectangle(box, 1)
    return np.asarray(mask)


@pytest.mark.parametrize("name", BY_NAME)
@pytest.mark.parametrize(("script", "dark"), [("latin", False), ("hebrew", True)])
def test_a_genres_blocks_lie_apart_on_their_ink_and_cover_it(paint, name, script, dark):
    image, painted = paint(Twist(BY_NAME[name], script, dark), seed=f"{name} {script}")
    assert max(image.size) == 600 and len(painted)
    assert (painted.boxes >= 0).all() and (painted.boxes[:, 2:] <= image.size).all()
    shared = intersections(painted.boxes, painted.boxes) / areas(painted.boxes)
    assert (shared - np.eye(len(painted))).max() < 0.4
    for box in painted.boxes.round().astype(int).tolist():
        assert np.ptp(np.asarray(image.crop(box).convert("L"))) > 15
    strokes = ink(image)
    assert (strokes & covered(image, painted)).sum() > 0.85 * strokes.sum()


def test_hebrew_lines_start_at_the_right_of_a_mirrored_layout(paint):
    image, painted = paint(Twist(script="hebrew"))
    assert painted.boxes[0, 0] >= 200 and painted.boxes[0, 2] == pytest.approx(400, abs=2)
    assert not (ink(image) & ~covered(image, painted)).any()


def test_vertical_paragraphs_are_tall_and_follow_from_the_right(paint):
    _, painted = paint(Twist(BY_NAME["vertical"]))
    first, second, *_ = painted.boxes[painted.labels == 0]
    assert first[3] - first[1] > first[2] - first[0] and second[2] <= first[0] + 2


def test_line_numbers_and_watermarks_get_no_label(paint):
    image, painted = paint(Twist(BY_NAME["manuscript"]))
    left = painted.boxes[painted.labels == 0, 0].min()
    assert (ink(image) & ~covered(image, painted))[:, : int(left)].any()
    plain, marked = paint(Twist()), paint(Twist(overprints=(overprints.add_watermark,)))
    assert plain[0].tobytes() != marked[0].tobytes()
    assert plain[1].boxes.tolist() == marked[1].boxes.tolist()


def test_a_stamp_is_a_picture_only_on_clear_paper(paint):
    pages = [paint(Twist(overprints=(overprints.add_stamp,)), seed)[1] for seed in range(8)]
    assert {tuple(page.labels) for page in pages} == {(0,), (0, CLASSES.index("Picture"))}
    assert all(intersections(p.boxes[:1], p.boxes[1:]).sum() == 0 for p in pages)


def test_heads_and_feet_get_their_own_classes(paint):
    pages = [paint(Twist(BY_NAME["sideways"]), seed)[1] for seed in range(3)]
    tops = np.concatenate([page.boxes[:, 1] for page in pages])
    labels = np.concatenate([page.labels for page in pages])
    assert tops[labels == CLASSES.index("Page-header")].max() < 60
    assert tops[labels == CLASSES.index("Page-footer")].min() > 520


@pytest.mark.parametrize("genre", GENRES)
def test_the_smallest_pages_and_a_short_list_of_classes(paint, genre):
    renderer = Renderer(["figure", "text"], RenderSettings(size=128))
    assert set(paint(Twist(genre, "han"), renderer=renderer)[1].labels) <= {0, 1}


def test_the_share_decides_how_many_pages_are_unusual():
    def unusual(share):
        return np.mean([Twist.draw(Random(seed), share) != Twist() for seed in range(500)])

    assert (unusual(0), unusual(0.3), unusual(1)) == (0, pytest.approx(0.3, abs=0.05), 1)
