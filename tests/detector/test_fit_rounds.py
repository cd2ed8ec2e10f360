"""Rounds of labelling and fitting, and the pages that must stay out of validation in each."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from PIL import Image, ImageDraw

import graphkd_d2
from graphkd_d2.cli import build_parser, main
from graphkd_d2.fit import history, training
from graphkd_d2.fit.inputs import Inputs, Request
from read_d2.formats.coco import write_coco
from read_d2.pages.errors import InputError
from read_d2.pages.files import file_digest
from read_d2.pages.layout import Collection, Layout

STORED = Path(__file__).parents[1] / "stored_fit"
CLASSES = ("Title", "Text")


def draw(file, number):
    """A page like those of the stored fit. No two numbers under 40 give pages that look alike."""
    boxes = np.array([[20, 15, 140, 32 + 4 * (number % 5)], [20, 60, 140, 114 + 9 * (number // 5)]])
    pen = ImageDraw.Draw(image := Image.new("L", (160, 200), 255))
    pen.rectangle(boxes[0].tolist(), 0)
    for top in range(60, boxes[1, 3], 6):
        pen.rectangle([20, top, 140, top + 2], 60)
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file, quality=95)
    return Layout(boxes.astype(float), np.array([0, 1]), 160, 200, str(file))


def labels(file, pages, classes=CLASSES):
    write_coco(Collection(pages, classes), file)
    return file


def numbers(part):
    return {int(Path(page.file_name).stem.rpartition("_")[2]) for page in part.pages}


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copytree(STORED / "fit/model", tmp_path / "earlier/model"))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_copies_of_an_image_stay_on_one_side(tmp_path, suffix):
    pages = [draw(tmp_path / f"batch/p_{n}.png", n) for n in range(10)]
    pages += [draw(tmp_path / f"batch - Copy/scan_{n}.{suffix}", n) for n in range(10)]
    split = Inputs(Request([labels(tmp_path / "all.json", pages)], tmp_path / "out")).split()
    assert len(numbers(split.val)) == 2
    assert not numbers(split.val) & numbers(split.train)
    assert split.how == "held out by page"


def test_a_later_source_corrects_an_image_under_any_name(tmp_path):
    old = labels(tmp_path / "a.json", [draw(tmp_path / f"a/p_{n}.png", n) for n in (0, 1)])
    new = labels(tmp_path / "b.json", [draw(tmp_path / "b/upload_1.png", 1).take([1])])
    pages = Inputs(Request([old, new], tmp_path / "out")).pages.pages
    assert [(Path(page.file_name).stem, len(page)) for page in pages] == [
        ("p_0", 2),
        ("upload_1", 1),
    ]


def test_a_page_of_val_that_was_saved_again_is_left_out(tmp_path):
    train = labels(tmp_path / "a.json", [draw(tmp_path / f"a/p_{n}.png", n) for n in (0, 1)])
    val = labels(tmp_path / "b.json", [draw(tmp_path / f"b/q_{n}.jpg", n) for n in (1, 2)])
    split = Inputs(Request([train], tmp_path / "out", val=val)).split()
    assert numbers(split.val) == {2}
    assert "1 pages of --val are left out" in split.notes[0]


def test_what_a_moved_model_was_trained_on_is_not_held_out(tmp_path, model):
    pages = [draw(tmp_path / f"p_{n}.png", n) for n in range(10)]
    request = Request([labels(tmp_path / "all.json", pages)], tmp_path / "out", str(model))
    assert "does not list the pages" in Inputs(request).split().notes[0]
    history.write_digests(model, [*(file_digest(page.file_name) for page in pages[2:]), "older"])
    split = Inputs(request).split()
    assert (numbers(split.val), split.notes) == ({0, 1}, [])
    assert "older" in split.trained
    history.write_digests(model, (file_digest(page.file_name) for page in pages))
    with pytest.raises(InputError, match="trained on 10 of them"):
        Inputs(request).split()


def test_a_first_release_fit_is_known_by_its_small_copies(tmp_path, model):
    pages = [draw(tmp_path / f"p_{n}.png", n) for n in range(10)]
    copies = [draw(model.parent / f"data/images/{n}.jpg", n) for n in range(2, 10)]
    labels(
        model.parent / "data/train.json",
        [replace(p, file_name=f"images/{Path(p.file_name).name}") for p in copies],
    )
    shutil.copy(STORED / "fit/fit.json", model.parent)
    request = Request([labels(tmp_path / "all.json", pages)], tmp_path / "out", str(model.parent))
    assert numbers(Inputs(request).split().val) == {0, 1}


@pytest.mark.parametrize(
    ("labelled", "classes"),
    [(("Seal", "text"), ("Title", "text", "Seal")), (("Seal", "Gloss"), ("Seal", "Gloss"))],
)
def test_the_classes_of_the_start_are_kept_unless_the_scheme_is_another(
    tmp_path, model, labelled, classes
):
    file = labels(tmp_path / "a.json", [draw(tmp_path / f"{n}.png", n) for n in range(3)], labelled)
    train = Inputs(Request([file], tmp_path / "out", str(model))).split().train
    assert train.classes == classes
    assert tuple(classes[label] for label in train.pages[0].labels) == labelled


def test_the_loop_from_detect_to_eval(tmp_path, model, capsys, monkeypatch):
    """With a slow first few steps too, after which the fit must plan again."""
    monkeypatch.chdir(tmp_path)
    first = labels(tmp_path / "first.json", [draw(tmp_path / f"old/{n}.png", n) for n in (5, 16)])
    history.write_digests(model, map(file_digest, Path("old").iterdir()))
    for number in range(6):
        draw(tmp_path / f"books/book {number % 3}/f{number // 3}.png", 10 + number)
    assert main(["detect", "books", "--model", str(model), "--out", "corrected"]) == 0

    monkeypatch.setattr(training, "measure_step", lambda cfg, seconds: 100.0)
    monkeypatch.setattr(training, "is_outdated", lambda planned, *_: planned == 100)
    monkeypatch.setattr(training, "PACE_STEPS", 1)
    command = ["fit", str(first), "corrected", "--from", str(model), "--out", "round 2"]
    assert main([*command, "--minutes", "0.01", "--size", "128"]) == 0
    printed, results = capsys.readouterr(), json.loads(Path("round 2/results.json").read_text())
    assert "planning again" in printed.err
    assert results["plan"]["step_seconds"] < 50
    assert results["pages"] == {"training": 6, "validation": 2}
    assert results["split"] == "held out by document"
    advised = build_parser().parse_args(shlex.split(printed.out.splitlines()[-1])[1:])
    assert (advised.start, advised.size, len(advised.annotations)) == ("round 2/model", 128, 2)

    report = lxml.html.parse("round 2/report.html").getroot().text_content()
    assert "far too short" in report
    assert "book " in report.partition("/f0.png: your labels")[0][-7:]
    assert str(tmp_path) not in report and "student" not in report.lower()

    assert main(["eval", "round 2", "corrected", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["pages"], figures["pages_trained_on"]) == (6, 4)
    assert figures["ap50"] > 50
    assert graphkd_d2.find_model("round 2/model").classes == CLASSES
