"""The plugin in a user's own Detectron2 script."""

import json
import logging
import shutil
import subprocess
import sys
from argparse import Namespace

import layoutparser
import numpy as np
import pytest
import torch
import train_net
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog, build_detection_train_loader
from detectron2.data.datasets import coco, register_coco_instances
from detectron2.engine import DefaultPredictor, DefaultTrainer, defaults, hooks
from detectron2.evaluation import COCOEvaluator
from filelock import FileLock
from PIL import Image
from support import CLASSES, INSTANT, ROOT, metrics, settings, small_config, train

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.config_files import read_config
from graphkd_d2.data import builtin
from graphkd_d2.engine import script
from graphkd_d2.engine.checkpoint import Checkpointer
from graphkd_d2.export.folder import export_run
from graphkd_d2.modeling.weights import read_checkpoint, stored_config
from read_d2.pages.errors import InputError

TINY = "doclaynet_tiny_v1"
TAUGHT = {"MODEL.WEIGHTS": TINY, "GRAPHKD.TEACHER.MODEL": "doclaynet_tiny"}


@pytest.fixture
def own_config(pages, tmp_path):
    """A config on a set of the user's that has never been read, made as their script would."""
    register_coco_instances("mine", {}, str(pages), str(pages.parent / "images"))
    cfg = get_cfg()
    cfg.merge_from_file(str(graphkd_d2.CONFIGS / INSTANT))
    cfg.merge_from_list(settings("mine", tmp_path, {**TAUGHT, "SOLVER.MAX_ITER": 2}))
    yield cfg
    DatasetCatalog.remove("mine")
    MetadataCatalog.remove("mine")


def copied(pages, folder, edit=lambda data: None):
    shutil.copytree(pages.parent, folder)
    data = json.loads(pages.read_text())
    edit(data)
    (folder / pages.name).write_text(json.dumps(data))
    return str(folder / pages.name)


def test_hooks_overridden_builders_and_the_predictor(own_config, pages, tmp_path):
    class Mine(graphkd_d2.Trainer):
        @classmethod
        def build_optimizer(cls, cfg, model):
            return torch.optim.SGD(model.parameters(), lr=1e-4)

        @classmethod
        def build_train_loader(cls, cfg):
            return build_detection_train_loader(cfg)

        @classmethod
        def build_evaluator(cls, cfg, dataset_name):
            return COCOEvaluator(dataset_name, output_dir=cfg.OUTPUT_DIR)

    trainer, steps = Mine(own_config), []
    trainer.register_hooks([hooks.CallbackHook(after_step=lambda t: steps.append(t.iter))])
    trainer.resume_or_load(resume=False)
    assert set(trainer.train()) == {"bbox"}
    assert steps == [0, 1] and isinstance(trainer.optimizer, torch.optim.SGD)
    assert metrics(tmp_path)["loss_kd_feature"] > 0

    newest = zoo.full_name("doclaynet_tiny")
    stored = stored_config(read_checkpoint(tmp_path / "model_best.pth"))
    for cfg in (stored, read_config(tmp_path / "config.yaml", skip_unknown=True)):
        assert newest == cfg.GRAPHKD.TEACHER.MODEL != "doclaynet_tiny"
    own_config.MODEL.WEIGHTS = str(tmp_path / "model_final.pth")
    predictor = DefaultPredictor(own_config)
    with trainer.average.applied():
        torch.testing.assert_close(predictor.model.state_dict(), trainer.model.state_dict())
    found = predictor(np.array(Image.open(pages.parent / "images/0.png")))["instances"]
    assert found.image_size == (800, 620)


def test_default_trainer_distils_unless_it_would_ignore_the_config(own_config, tmp_path):
    own_config.MODEL.ROI_HEADS.NUM_CLASSES, own_config.GRAPHKD.SOLVER.MUON = len(CLASSES), True
    with pytest.raises(InputError, match=r"GRAPHKD.SOLVER.MUON.*use graphkd_d2.Trainer"):
        DefaultTrainer(own_config).train()
    own_config.GRAPHKD.SOLVER.MUON, own_config.DATASETS.TEST = False, ()
    del MetadataCatalog.get("mine").thing_classes
    trainer = DefaultTrainer(own_config)
    trainer.resume_or_load(resume=False)
    name = "backbone.body.conv_stem.weight"
    released = read_checkpoint(zoo.find_model(TINY).verified())["model"][name]
    assert torch.equal(trainer.model.state_dict()[name], released.float())
    trainer.train()
    assert metrics(tmp_path)["loss_kd_logit"] > 0
    export_run(tmp_path, tmp_path / "model", onnx=None)
    assert zoo.find_model(tmp_path / "model").classes == CLASSES


def test_the_users_own_best_checkpoint_is_left_alone(pages, tmp_path):
    saver = Checkpointer(torch.nn.Linear(1, 1), small_config(pages, tmp_path))
    saver.save("model_best", iteration=1)  # as Detectron2's BestCheckpointer does
    saver.save_if_best(99.0, iteration=2)
    assert read_checkpoint(tmp_path / "model_best.pth")["iteration"] == 1


@pytest.mark.parametrize("name", ["publaynet_train", "read_doclaynet_train"])
@pytest.mark.parametrize("theirs_first", [True, False])
def test_the_users_dataset_takes_the_name_of_ours(name, theirs_first, pages, monkeypatch):
    monkeypatch.setattr(DatasetCatalog, "data", {})
    monkeypatch.setattr(MetadataCatalog, "data", {})
    monkeypatch.delattr(DatasetCatalog, "register")
    monkeypatch.setattr(coco, "DatasetCatalog", DatasetCatalog)
    steps = [
        builtin.register_named_sets,
        lambda: register_coco_instances(name, {}, str(pages), str(pages.parent / "images")),
    ]
    for register in reversed(steps) if theirs_first else steps:
        register()
    assert len(DatasetCatalog.get(name)) == 4
    assert MetadataCatalog.get(name).thing_classes == list(CLASSES)
    with pytest.raises(AssertionError, match="already registered"):
        DatasetCatalog.register(name, list)


def test_a_test_page_or_its_copy_is_not_trained_on(pages, tmp_path):
    def first_page(data):
        data["images"] = data["images"][:1]
        data["annotations"] = [a for a in data["annotations"] if a["image_id"] == 1]

    test = {"DATASETS.TEST": [copied(pages, tmp_path / "copy", first_page)]}
    with pytest.raises(InputError, match=r"copy/images/0.png is also in .*as .*pages0/images/0"):
        small_config(pages, tmp_path, test)
    Image.new("RGB", (620, 800)).save(tmp_path / "copy/images/0.png")
    small_config(pages, tmp_path, test)


def test_a_run_resumes_on_moved_data_but_not_on_other_data(pages, tmp_path):
    once = {"SOLVER.MAX_ITER": 1, "DATASETS.TEST": []}
    train(small_config(pages, tmp_path, once))
    with pytest.raises(InputError, match="holds a run"):
        train(small_config(pages, tmp_path, once))
    other = copied(pages, tmp_path / "other", lambda data: data["annotations"].pop())
    with pytest.raises(InputError, match="run on other pages"):
        train(small_config(other, tmp_path, once), resume=True)
    moved = copied(pages, tmp_path / "moved")
    assert train(small_config(moved, tmp_path, once), resume=True).start_iter == 1


def test_a_resumption_that_is_refused_leaves_the_runs_config(pages, tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "setup_logger", lambda *args, **kwargs: logging.getLogger())
    monkeypatch.setattr(defaults, "collect_env_info", str)
    train(cfg := small_config(pages, tmp_path, {"SOLVER.MAX_ITER": 1, "DATASETS.TEST": []}))
    config = (tmp_path / "config.yaml").read_text()
    cfg.GRAPHKD.SOLVER.MUON = True
    with pytest.raises(InputError, match="another optimiser"):
        train_net.train(cfg, Namespace(resume=True))
    assert (tmp_path / "config.yaml").read_text() == config


def test_a_folder_has_one_run_at_a_time(pages, tmp_path):
    cfg = small_config(pages, tmp_path, {"DATASETS.TEST": []})
    other_run = FileLock(tmp_path / ".lock")
    with other_run, pytest.raises(InputError, match="another run is using"):
        graphkd_d2.Trainer(cfg)
    trainer = graphkd_d2.Trainer(cfg)
    with pytest.raises(TimeoutError):
        other_run.acquire(timeout=0)
    trainer.train()
    with other_run.acquire(timeout=0):
        assert other_run.is_locked


def test_the_limits_follow_dense_pages(pages, tmp_path):
    def fill(data):
        corners = [(x * 15, y * 30) for x in range(40) for y in range(25)]
        data["annotations"] = [
            {"id": i, "image_id": 1, "category_id": 1, "bbox": [x, y, 10, 20]}
            for i, (x, y) in enumerate(corners)
        ]

    cfg = small_config(copied(pages, tmp_path / "dense", fill), tmp_path)
    assert (cfg.TEST.DETECTIONS_PER_IMAGE, cfg.MODEL.RPN.POST_NMS_TOPK_TEST) == (2000, 3000)


def test_an_exported_config_is_scored_with_its_weak_boxes(pages, tmp_path, monkeypatch):
    monkeypatch.setattr(script, "default_setup", lambda *args: None)
    folder = graphkd_d2.find_model(TINY)
    pairs = ["DATASETS.TEST", f"['{pages}']", "OUTPUT_DIR", str(tmp_path)]
    pairs += ["DATALOADER.NUM_WORKERS", "0"]
    args = Namespace(config_file=str(folder.config), opts=pairs, resume=False)
    train_net.evaluate(train_net.command_config(args), args)
    boxes = json.loads((tmp_path / "inference/coco_instances_results.json").read_text())
    assert 0.01 < min(box["score"] for box in boxes) < 0.05 < folder.settings.score_threshold


@pytest.mark.parametrize(
    "load",
    [
        lambda: layoutparser.AutoLayoutModel(f"lp://GraphKD/{TINY}/config"),
        lambda: layoutparser.Detectron2LayoutModel(graphkd_d2.find_model(TINY).config),
    ],
)
def test_layoutparser_finds_the_weights_and_the_class_names(load, pages):
    types = {block.type for block in load().detect(Image.open(pages.parent / "images/0.png"))}
    assert "Text" in types <= set(CLASSES)


def test_the_built_package_holds_the_configs(tmp_path):
    command = [sys.executable, "setup.py", "--quiet", "build_py", "--build-lib", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    built, ours = (
        {file.relative_to(root) for file in root.glob("configs/**/*.yaml")}
        for root in (tmp_path / "graphkd_d2", ROOT)
    )
    assert built == ours != set()
