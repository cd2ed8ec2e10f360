"""``graphkd eval``, ``graphkd pick`` and the choice of the threshold, none of which needs torch."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from PIL import Image

import graphkd_d2
from graphkd_d2.cli import main
from graphkd_d2.evaluation.report import page_names
from graphkd_d2.evaluation.threshold import (
    ScoredPages,
    choose_fill,
    choose_threshold,
    loss,
    scored_pages,
)
from graphkd_d2.fit import picking
from graphkd_d2.fit.picking import Candidate, choose
from graphkd_d2.zoo.folder import Settings
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.pages.documents import pages_of
from read_d2.pages.layout import Collection, Layout

STORED = Path(__file__).with_name("stored_fit")
MODEL = str(STORED / "fit")
PLAIN_INSTALL = """
import sys
sys.modules.update(dict.fromkeys(["torch", "detectron2", "matplotlib", "sklearn"]))
from graphkd_d2.cli import main
model, labels, images = sys.argv[1:]
assert main(["pick", images, "--count", "2", "--out", "picked", "--model", model]) == 0
assert main(["eval", model, labels, "--report", "report.html"]) == 0
"""


@pytest.fixture
def labels(tmp_path):
    """Three pages of which the stored model finds both blocks."""
    (pages,) = read_checked([STORED / "labels.json"])
    write_coco(Collection(pages.pages[:3], pages.classes), tmp_path / "labels.json")
    return str(tmp_path / "labels.json")


def scored(labels, capsys, *flags):
    assert main(["eval", MODEL, labels, "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_both_commands_work_in_the_plain_install(labels, tmp_path):
    command = [sys.executable, "-c", PLAIN_INSTALL, MODEL, labels, STORED / "images"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "too few boxes to judge" in done.stdout
    (picked,) = read_checked([tmp_path / "picked"])
    assert len(picked.pages) == 2 and picked.counts().all()
    report = lxml.html.parse(tmp_path / "report.html").getroot()
    row = report.xpath("//tr[contains(th, 'Title *')]/td/text()")
    assert row[:4] == ["3", "3", "0", "0"]
    assert str(STORED) not in report.text_content()


def test_eval_counts_each_class(labels, capsys):
    figures = scored(labels, capsys)
    assert figures["ap50"] == pytest.approx(100)
    assert 50 < figures["ap"] < 100
    assert figures["counts_by_class"]["Text"] == {"found": 3, "missed": 0, "false": 0, "few": True}


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ("--drop Title", {"Text": (3, 0, 0)}),
        ("--rename Title=Text", {"Text": (6, 0, 0)}),
        ("--rename Title=title", {"title": (3, 0, 0), "Text": (3, 0, 0)}),
        ("--rename Title=Text --rename Text=Title", {"Title": (0, 3, 3), "Text": (0, 3, 3)}),
    ],
)
def test_a_class_that_leaves_the_annotations_leaves_the_model_too(labels, capsys, flags, counts):
    rows = scored(labels, capsys, *flags.split())["counts_by_class"]
    assert {name: tuple(row.values())[:3] for name, row in rows.items()} == counts


def test_annotations_with_other_classes_are_named_or_refused(labels, tmp_path, capsys):
    text, other = Path(labels).read_text().replace("Title", "Rubric"), tmp_path / "other.json"
    other.write_text(text)
    assert main(["eval", MODEL, str(other)]) == 0
    assert "The model lacks Rubric" in capsys.readouterr().err
    other.write_text(text.replace("Text", "Body"))
    assert main(["eval", MODEL, str(other)]) == 1
    assert "--rename" in capsys.readouterr().err


@pytest.fixture
def zones(labels, tmp_path):
    """The stored model and its pages, with SegmOnto's names: the pages' are the narrower."""
    model = Path(shutil.copytree(STORED / "fit/model", tmp_path / "model"))
    for file, title, text in (
        (model / "model.json", "StampZone", "MainZone"),
        (Path(labels), "SealZone", "MainZone:column#1"),
    ):
        file.write_text(file.read_text().replace("Title", title).replace("Text", text))
    return str(model), labels


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("", {"StampZone": 3, "MainZone": 3}),
        ("--drop SealZone", {"StampZone": 0, "MainZone": 3}),
        ("--drop MainZone", {"StampZone": 3}),
    ],
)
def test_a_zone_that_the_model_lacks_counts_as_the_class_that_covers_it(
    zones, capsys, flags, found
):
    assert main(["eval", *zones, "--json", *flags.split()]) == 0
    rows = json.loads(capsys.readouterr().out)["counts_by_class"]
    assert {name: row["found"] for name, row in rows.items()} == found


def test_pick_knows_a_labelled_layout_under_narrower_zones(zones, monkeypatch):
    candidates = []
    monkeypatch.setattr(picking, "choose", lambda found, _: candidates.extend(found) or [])
    (labelled,) = read_checked([zones[1]])
    pages = list(pages_of([STORED / "images/3.png"]))
    picking.pick_pages(graphkd_d2.load(zones[0]), pages, 1, labelled, print)
    assert candidates[0].likeness > 0.5


def test_pages_are_named_with_as_few_folders_as_tell_them_apart():
    def names(*files):
        return page_names([Layout(np.empty((0, 4)), np.empty(0), file_name=f) for f in files])

    assert names("/home/me/a/f6.jpg", "/mnt/b/f7.jpg") == ["f6.jpg", "f7.jpg"]
    assert names("/home/me/a/f6.jpg", "/mnt/b/f6.jpg") == ["a/f6.jpg", "b/f6.jpg"]


def test_pick_leaves_out_labelled_and_blank_pages_and_names_broken_ones(labels, tmp_path, capsys):
    (pile := tmp_path / "pile").mkdir()
    with Image.open(STORED / "images/0.png") as labelled:
        labelled.save(pile / "copy.jpg", quality=95)
        labelled.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(pile / "new.png")
    Image.new("L", (160, 200), "white").save(pile / "blank.png")
    (pile / "broken.png").write_text("no image")
    command = ["pick", str(pile), "--count", "3", "--out", str(tmp_path / "next"), "--model", MODEL]
    assert main([*command, "--labelled", labels]) == 1
    assert "broken.png" in capsys.readouterr().err
    assert sorted(file.name for file in (tmp_path / "next").glob("[!.]*")) == ["new.png", "new.xml"]
    assert main(command) == 1
    assert "already exists" in capsys.readouterr().err


def test_pick_prefers_doubt_but_not_the_same_layout_twice():
    def candidate(label, score, likeness=0):
        blocks = Layout(np.array([[0.0, 0, 1, 1]]), np.array([label]), scores=np.array([score]))
        return Candidate(blocks, likeness)

    sure, unsure, its_twin, other = (
        candidate(*x) for x in ((0, 0.95), (1, 0.5), (1, 0.6), (2, 0.8))
    )
    like_a_labelled_one = candidate(3, 0.5, likeness=0.9)
    assert choose([sure, unsure, its_twin, other, like_a_labelled_one], 9) == [1, 3, 0, 4, 2]


@pytest.mark.parametrize(
    ("counts", "value"),
    [
        ([[10, 0, 0]], 0),
        ([[10, 10, 0]], 4 / 9),
        ([[10, 0, 10]], 1 / 6),
        ([[1000, 0, 0], [0, 10, 0]], 1 / 2),
        ([[1000, 0, 0], [0, 1, 0], [0, 0, 0]], 1 / 11),
    ],
)
def test_a_lost_block_costs_more_than_a_false_one_and_each_class_alike(counts, value):
    assert loss(np.array(counts)) == pytest.approx(value)


def test_the_threshold_keeps_a_rare_faint_class_that_the_best_f1_would_lose():
    boxes = np.array([[[8 * n, 0, 8 * n + 6, 6]] for n in range(19)], float)
    # Sixteen sure paragraphs, a faint page number, and two false paragraphs that score above it.
    scores = np.array([[0.9, 0]] * 16 + [[0, 0.22]] + [[0.4, 0]] * 2)
    page = Layout(boxes[:17, 0], np.array([0] * 16 + [1]), 160, 200, str(STORED / "images/0.png"))
    settings = Settings(("Text", "Number"), (160, 200), 0.5, 0.6, 300, ())
    truth = Collection([page] * 10, settings.classes)
    pages = scored_pages(lambda pixels: (boxes, scores), settings, truth)
    assert choose_threshold(pages, settings) == 0.15


@pytest.mark.parametrize(("true_boxes", "fill"), [(10, 0.1), (5, 0.3)])
def test_faint_guesses_fill_the_gaps_only_if_they_are_right(true_boxes, fill):
    boxes = np.array([[[8 * n, 0, 8 * n + 6, 6]] for n in range(10)], float)
    scores = np.array([[0.9]] * 5 + [[0.12]] * 5)
    truth = Collection([Layout(boxes[:true_boxes, 0], np.zeros(true_boxes, int))], ("Text",))
    settings = Settings(truth.classes, (160, 200), 0.5, 0.6, 300, ())
    assert choose_fill(ScoredPages(truth, [(boxes, scores)]), settings) == fill
