"""The family that a fit starts from, in a zoo of two stand-ins."""

import json
import shutil
from pathlib import Path

import pytest
from support import small_config, train

from graphkd_d2 import zoo
from graphkd_d2.cli import main
from graphkd_d2.config_files import read_config
from graphkd_d2.export.folder import export_run
from graphkd_d2.fit import pipeline, training
from graphkd_d2.fit.family import rank_families
from graphkd_d2.fit.plan import Plan
from read_d2.formats import read_checked
from read_d2.pages.layout import Collection

STORED = Path(__file__).parents[1] / "stored_fit"
OTHER_NETWORK = {
    "GRAPHKD.BACKBONE.TIMM_NAME": "test_efficientnet",
    "MODEL.FPN.OUT_CHANNELS": 24,
    "INPUT.MIN_SIZE_TEST": 800,
    "INPUT.MAX_SIZE_TEST": 1050,
}


@pytest.fixture(scope="module")
def two_families(pages, tmp_path_factory):
    """The default family knows only the stored fit's pages, and "modern" the painted ones too."""
    root, run = tmp_path_factory.mktemp("zoo"), tmp_path_factory.mktemp("run")
    shutil.copytree(zoo.ROOT / "doclaynet_tiny_v1", root / "modern_tiny_v1")
    shutil.copytree(STORED / "fit/model", root / "doclaynet_tiny_v1")
    train(small_config(pages, run, {**OTHER_NETWORK, "DATASETS.TEST": []}))
    export_run(run, root / "modern_teacher_v1", score_threshold=0.5, onnx=None)
    return root


@pytest.fixture(autouse=True)
def _in_that_zoo(two_families, monkeypatch):
    monkeypatch.setattr(zoo, "ROOT", two_families)


def test_families_are_ranked_whatever_the_classes_and_the_default_wins_a_tie(pages):
    def ranked(labels):
        (read,) = read_checked([labels])
        classes = tuple(f"class {n}" for n in range(len(read.classes)))
        return list(rank_families(Collection(read.pages, classes)).items())

    (best, score), (_, other) = ranked(pages)
    assert best == "modern" and score > 80 > other
    assert ranked(STORED / "labels.json") == [("doclaynet", 100), ("modern", 100)]


class Stopped(Exception):
    pass


def stop(*_):
    raise Stopped


def test_a_fit_keeps_its_choice_and_distils_from_another_network(
    pages, tmp_path, capsys, monkeypatch
):
    command = ["fit", str(pages), f"--out={tmp_path}", "--minutes=0.01", "--size=128", "--distil"]
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(training, "measure_step", stop)
        main(command)
    assert "Starting from modern_tiny_v1" in capsys.readouterr().err

    seconds = {"modern_tiny_v1": 2.0, "modern_teacher_v1": 10.0}
    monkeypatch.setattr(pipeline, "rank_families", stop)
    monkeypatch.setattr(training, "measure_step", lambda cfg, _: seconds[cfg.MODEL.WEIGHTS])
    monkeypatch.setattr(pipeline, "export_run", lambda *paths, onnx: export_run(*paths, onnx=None))
    assert main(command) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    plan = Plan(**results["plan"])
    assert (plan.run_step_seconds("teacher"), plan.run_step_seconds("student")) == (10, 7)
    teacher, student = (read_config(tmp_path / f"{n}/config.yaml") for n in ("teacher", "model"))
    assert teacher.GRAPHKD.BACKBONE.TIMM_NAME == "test_efficientnet"
    assert (teacher.MODEL.FPN.OUT_CHANNELS, teacher.INPUT.MAX_SIZE_TEST) == (24, 192)
    assert (student.MODEL.FPN.OUT_CHANNELS, student.INPUT.MAX_SIZE_TEST) == (64, 128)
    assert training.curve(tmp_path / "runs/student", "loss_kd_feature")


def test_a_model_without_a_teacher_gets_that_of_the_family_that_suits(pages, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "train", stop)
    monkeypatch.setattr(training, "measure_step", lambda *_: 1.0)
    start = ["--from", str(STORED / "fit/model"), "--distil"]
    with pytest.raises(Stopped):
        main(["fit", str(pages), "--out", str(tmp_path), *start])
    assert read_config(tmp_path / "configs/teacher.yaml").MODEL.WEIGHTS == "modern_teacher_v1"
