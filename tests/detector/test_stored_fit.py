"""The folder of a fit that the first release made, with a network cut down to keep it small."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

import graphkd_d2
from graphkd_d2.cli import main
from read_d2.formats.coco import read_coco

MADE_IN = "/tmp/stored-fit"


def first_digest(labels, root):
    """What the first release noted of its pages. It covers their paths."""
    pages = read_coco(labels)
    digest = hashlib.sha256(json.dumps(pages.classes).encode())
    for page in pages.pages:
        digest.update(json.dumps([f"{root}/images/{page.file_name}", page.document]).encode())
        digest.update(page.boxes.tobytes() + page.labels.tobytes())
    return digest.hexdigest()


@pytest.fixture
def stored(tmp_path):
    """The folder as if it had been made in ``tmp_path``, and the command that made it."""
    shutil.copytree(Path(__file__).parents[1] / "stored_fit", tmp_path, dirs_exist_ok=True)
    out, labels = tmp_path / "fit", tmp_path / "labels.json"
    old, new = first_digest(labels, MADE_IN), first_digest(labels, tmp_path)
    assert old in (out / "fit.json").read_text()
    for file in (*out.glob("*.json"), *out.glob("data/*"), *out.glob("configs/*")):
        file.write_text(file.read_text().replace(MADE_IN, str(tmp_path)).replace(old, new))
    return out, ["fit", str(labels), "--out", str(out), "--minutes", "0.3", "--size", "128"]


def test_a_finished_fit_opens_unchanged(stored, capsys):
    out, command = stored
    before = {file: file.read_bytes() for file in out.rglob("*.*")}
    assert main(command) == 0
    assert "AP 90.0 and AP50 100.0 on 1 validation pages" in capsys.readouterr().out
    assert {file: file.read_bytes() for file in out.rglob("*.*")} == before
    found = graphkd_d2.load(out / "model").detect(out.parent / "images/2.png")
    assert [block.type for block in found] == ["Title", "Text"]


def test_an_unfinished_fit_continues_with_its_split_plan_and_config(stored):
    out, command = stored
    # As a kill before the first checkpoint leaves it, but with a moment's training to do.
    shutil.rmtree(out / "model")
    for name in ("results.json", "report.html"):
        (out / name).unlink()
    config = out / "configs/student.yaml"
    config.write_text(re.sub(r"MINUTES: [\d.]+", "MINUTES: 0.001", config.read_text()))
    kept = {file: file.read_bytes() for file in (config, *out.glob("data/*"))}
    plan = json.loads((out / "fit.json").read_text())["plan"]
    assert main(command) == 0
    results = json.loads((out / "results.json").read_text())
    assert results["plan"] == {"long_budget": plan.pop("ample"), **plan}
    assert results["student"]["parameters"] == 139012
    assert {file: file.read_bytes() for file in kept} == kept
