"""``graphkd fit``, from its command line."""

import json
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import lxml.html
import pytest
from filelock import FileLock
from PIL import Image, ImageChops
from support import CLASSES, run_here, small_config
from warm import Python

import graphkd_d2
from graphkd_d2.cli import main
from graphkd_d2.engine import script
from read_d2.formats.coco import read_coco, write_coco
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

HOSTILE = '<script>alert("x")</script> & 表: {{ 1 }}'
OUR_LINES = r"\[\d\d:\d\d left\]|AP|Report|Model|The time was far too short|  graphkd fit"
# No checkpoint fits.
ON_A_FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10 << 20,) * 2)"
# The command, in a zoo of the first DocLayNet models alone, whose teacher is the quickest.
WITH_FIRST_VERSIONS = """
from graphkd_d2 import zoo
first = [name for name in zoo.names() if name.startswith("doclaynet") and name.endswith("_v1")]
zoo.names = lambda: first
import graphkd_d2.__main__
"""


@pytest.fixture(scope="module")
def arguments(pages, tmp_path_factory):
    """A fit with every stage, into a folder among its annotations whose name needs quoting."""
    root, source = tmp_path_factory.mktemp("fit"), read_coco(pages)
    shutil.copytree(pages.parent / "images", root / "images")
    (root / "pile").mkdir()
    ImageChops.offset(Image.open(root / "images/0.png"), 0, 30).save(
        root / "pile/book.pdf", quality=95
    )
    classes = tuple(HOSTILE if name == "Table" else name for name in CLASSES)
    documents = [replace(page, document=f"book {n}") for n, page in enumerate(source.pages)]
    write_coco(Collection(documents, classes), root / "labels.json")
    flags = "--minutes 0.2 --size 256 --synthetic --text-classes Text Title --rename Picture=Figure"
    paths = [root, "--out", root / "it's a: fit", "--unlabelled", root / "pile"]
    return ["fit", *map(str, paths), *flags.split()]


def kill_at(arguments, line, file=None):
    """Kill a fit once it has printed a line, and written a file."""
    process = Python(WITH_FIRST_VERSIONS, *arguments)
    while line not in process.output or (file and not file.exists()):
        assert process.is_running, process.output
        time.sleep(0.02)
    process.kill()
    return process.output


def stamps(out):
    parts = ("data/**/*.j*", "generator/*", "teacher/*", "unlabelled/ann*", "model/*", "configs/*")
    return {file: file.stat().st_mtime_ns for part in parts for file in out.glob(part)}


@pytest.fixture(scope="module")
def out(arguments):
    """The fit's folder, after a full disk and kills along the way; none may lose finished work."""
    out, finished = Path(arguments[3]), {}

    def nothing_was_redone():
        assert stamps(out).items() >= finished.items()
        finished.update(stamps(out))

    process = Python(ON_A_FULL_DISK + WITH_FIRST_VERSIONS, *arguments)
    assert re.search(r"File too large: .*model_\w+\.pth", process.finish(1))
    nothing_was_redone()
    kill_at(arguments, "Training the student", out / "runs/student/last_checkpoint")
    nothing_was_redone()
    assert "Training the teacher" not in kill_at(arguments, "Exporting")
    trained = (out / "runs/student/model_final.pth").stat().st_mtime_ns
    nothing_was_redone()
    printed = Python(WITH_FIRST_VERSIONS, *arguments).finish()
    nothing_was_redone()
    assert (out / "runs/student/model_final.pth").stat().st_mtime_ns == trained
    assert all(re.match(OUR_LINES, x) for x in printed.splitlines())
    return out


def test_the_model_detects_with_the_users_classes(out, pages):
    assert set(graphkd_d2.label_map(out / "model").values()) == {
        HOSTILE, "Figure", "Section-header", "Text", "Title",
    }  # fmt: skip
    found = graphkd_d2.load(out / "model", score_threshold=0.05).detect(
        pages.parent / "images/0.png"
    )
    assert "Text" in {block.type for block in found}
    assert not list(out.rglob("*.partial")) + list(out.glob(".export-*"))


def test_the_results_cover_every_stage(out):
    results = json.loads((out / "results.json").read_text())
    assert results["pages"] == {"training": 3, "validation": 1, "unlabelled": 1}
    assert results["split"] == "held out by document"
    assert results["teacher"]["parameters"] > results["student"]["parameters"] > 2.5e6
    assert "loss_kd_edge" in (out / "runs/student/metrics.json").read_text()


def test_the_report_stands_alone_and_keeps_names_as_text(out, monkeypatch):
    page = lxml.html.parse(out / "report.html").getroot()
    assert not page.xpath("//script | //link")
    assert all(link.startswith(("data:", "#")) for link in page.xpath("//@src | //@href"))
    assert any(HOSTILE in cell.text_content() for cell in page.xpath("//th"))
    assert len(page.xpath("//figure")) == 2 + 4
    code = page.xpath("//pre")[0].text_content()
    assert str(out.parent) not in page.text_content()
    monkeypatch.chdir(out.parent)
    scope = {}
    exec(code.replace("page.png", str(out.parent / "images/0.png")), scope)
    assert type(scope["layout"]).__name__ == "Layout"


def test_a_stage_reruns_from_its_config(out, tmp_path, monkeypatch):
    monkeypatch.setattr(script, "default_setup", lambda *args: None)  # It would take over the log.
    pairs = ["OUTPUT_DIR", str(tmp_path), "GRAPHKD.SOLVER.MINUTES", "0.001"]
    run_here([], pairs, out / "configs/student.yaml")
    assert (tmp_path / "model_best.pth").exists()


def test_a_finished_fit_is_left_as_it_is(out, arguments, capsys):
    before = {file: file.stat().st_mtime_ns for file in out.rglob("*")}
    assert main(arguments) == 0
    assert "AP" in capsys.readouterr().out
    assert main([*arguments, "--minutes", "2"]) == 1
    assert "its minutes is 0.2" in capsys.readouterr().err
    assert main([*arguments, "--drop", "Section-header"]) == 1
    assert "labels differ" in capsys.readouterr().err
    assert {file: file.stat().st_mtime_ns for file in out.rglob("*")} == before


def test_a_folder_in_use_is_refused(arguments, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert main([*arguments, "--out", str(tmp_path)]) == 1
    assert "another graphkd fit is running" in capsys.readouterr().err
    (tmp_path / "thesis.txt").touch()
    assert main([*arguments, "--out", str(tmp_path)]) == 1
    assert "holds no fit" in capsys.readouterr().err
    (tmp_path / "fit.json").write_text('{"format_version": 99}')
    assert main([*arguments, "--out", str(tmp_path)]) == 1
    assert "newer release" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--minutes 0", "--minutes"),
        ("--minutes nan", "--minutes"),
        ("--size 5", "--size"),
        ("--no-distil", "--unlabelled"),
        ("--text-classes Prose", "Prose"),
        ("--unlabelled nowhere", "nowhere"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(
    arguments, tmp_path, capsys, flags, message
):
    assert main([*arguments, "--out", str(tmp_path / "new"), *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_pages_without_boxes_are_refused(pages, tmp_path, capsys):
    data = json.loads(pages.read_text())
    shutil.copytree(pages.parent / "images", tmp_path / "images")
    (tmp_path / "bare.json").write_text(json.dumps({**data, "annotations": []}))
    assert main(["fit", str(tmp_path / "bare.json"), "--out", str(tmp_path / "new")]) == 1
    assert "none of its pages has a region" in capsys.readouterr().err


def test_a_page_too_dense_to_score_is_refused_before_training(pages, tmp_path, capsys):
    data = json.loads(pages.read_text())
    shutil.copytree(pages.parent / "images", tmp_path / "images")
    owner = {key: data["annotations"][0][key] for key in ("image_id", "category_id")}
    words = [{**owner, "id": n, "bbox": [n % 50, n // 50, 2, 2]} for n in range(2001)]
    (dense := tmp_path / "dense.json").write_text(json.dumps({**data, "annotations": words}))
    assert main(["fit", str(dense), "--out", str(tmp_path / "new")]) == 1
    assert "has 2001 boxes" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
    with pytest.raises(InputError, match="has 2001 boxes"):
        small_config(pages, tmp_path, {"DATASETS.TEST": [str(dense)]})
