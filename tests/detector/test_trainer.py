"""The trainer, in this process."""

import gzip
import shutil
from itertools import islice
from pathlib import Path

import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.modeling import build_model
from support import STOCK, small_config, train

from graphkd_d2.config import default_config
from graphkd_d2.engine import checkpoint
from graphkd_d2.engine.setup import complete_config
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.modeling.weights import read_checkpoint, stored_config
from read_d2.pages.errors import InputError

NAME = "proposal_generator.sides.weight"


def test_device_classes_and_optimiser_are_chosen(pages, tmp_path):
    cfg = small_config(pages, tmp_path, {"MODEL.DEVICE": "cuda", "MODEL.ROI_HEADS.NUM_CLASSES": 2})
    assert ("cuda" if torch.cuda.is_available() else "cpu") == cfg.MODEL.DEVICE
    assert cfg.MODEL.ROI_HEADS.NUM_CLASSES == 11
    assert isinstance(Trainer(cfg).optimizer, torch.optim.AdamW)


def test_it_learns_its_pages(pages, tmp_path):
    longer = {
        "GRAPHKD.BACKBONE.TIMM_NAME": "test_resnet",
        "GRAPHKD.SOLVER.MUON": True,
        "SOLVER.MAX_ITER": 60,
        "SOLVER.BASE_LR": 0.005,
        "INPUT.MIN_SIZE_TRAIN": [192],
        "INPUT.MIN_SIZE_TEST": 192,
        "GRAPHKD.INPUT.SCALE_JITTER": 1.0,
        "GRAPHKD.INPUT.STRETCH_JITTER": 1.0,
        "GRAPHKD.INPUT.TONE_PROBABILITY": 0.0,
    }
    assert train(small_config(pages, tmp_path, longer)).results["bbox"]["AP50"] > 50


def test_checkpoints_hold_the_average_and_resume_with_the_live_weights(pages, tmp_path):
    changes = {"SOLVER.MAX_ITER": 2, "SOLVER.CHECKPOINT_PERIOD": 1, "DATASETS.TEST": []}
    cfg = small_config(pages, tmp_path, changes)
    live = train(cfg).model.state_dict()[NAME]
    first, last = (
        read_checkpoint(tmp_path / f"model_000000{i}.pth")["model"][NAME] for i in (0, 1)
    )
    torch.testing.assert_close(last, first / 11 + live * 10 / 11)
    assert not torch.equal(last, live)

    resumed = Trainer(cfg)
    resumed.resume_or_load()
    assert resumed.start_iter == 2
    assert torch.equal(resumed.model.state_dict()[NAME], live)
    assert torch.equal(resumed.average.spare[NAME], last)
    assert resumed.optimizer.state


def test_the_best_checkpoint_outlives_a_restart(pages, tmp_path):
    cfg = small_config(pages, tmp_path)
    for iteration, score in enumerate([10.0, 30.0, 20.0, float("nan")]):
        checkpoint.Checkpointer(torch.nn.Linear(1, 1), cfg).save_if_best(score, iteration=iteration)
    best = read_checkpoint(checkpoint.chosen_checkpoint(tmp_path))
    assert (best["score"], best["iteration"]) == (30, 1)


def test_a_write_that_fails_halfway_harms_nothing(pages, tmp_path, monkeypatch):
    saver = checkpoint.Checkpointer(torch.nn.Linear(1, 1), small_config(pages, tmp_path))
    saver.save("model_final", iteration=1)

    def disk_full(state, file):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(torch, "save", disk_full)
    for name in ("model_final", "model_next"):
        with pytest.raises(OSError, match="No space"):
            saver.save(name, iteration=2)
    assert read_checkpoint(checkpoint.last_checkpoint(tmp_path))["iteration"] == 1
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "last_checkpoint",
        "model_final.pth",
    ]


@pytest.mark.parametrize(
    ("layer", "loss"),
    [
        ("distiller.node_adapter.weight", "^loss_kd_node_text"),
        ("proposal_generator.sides.weight", "loss_rpn_loc"),
        ("roi_heads.box_predictor.1.bbox_pred.weight", "^loss_box_reg_stage1 turned"),
        ("backbone.body.conv_stem.weight", "loss_rpn_cls"),
    ],
)
def test_a_non_finite_loss_is_named(pages, teacher, tmp_path, layer, loss):
    trainer = Trainer(small_config(pages, tmp_path, {"GRAPHKD.TEACHER.MODEL": teacher}))
    trainer.model.state_dict()[layer].fill_(float("nan"))
    with pytest.raises(FloatingPointError, match=loss):
        trainer.train()


def test_resuming_with_another_architecture_is_refused(pages, teacher_run):
    with pytest.raises(InputError, match="does not fit the config"):
        Trainer(small_config(pages, teacher_run)).resume_or_load()


def test_resuming_with_another_optimiser_is_refused(pages, teacher_run):
    changes = {"MODEL.FPN.OUT_CHANNELS": 24, "GRAPHKD.SOLVER.MUON": True}
    with pytest.raises(InputError, match=r"resume with GRAPHKD\.SOLVER\.MUON False"):
        Trainer(small_config(pages, teacher_run, changes)).resume_or_load()


def test_starting_weights_must_be_for_this_backbone(pages, teacher, tmp_path):
    trainer = Trainer(small_config(pages, tmp_path, {"MODEL.WEIGHTS": teacher}))
    trainer.resume_or_load(False)
    name = "backbone.body.conv_stem.weight"
    saved = read_checkpoint(teacher / "model.pth")["model"][name]
    assert torch.equal(trainer.model.state_dict()[name], saved.float())
    with pytest.raises(InputError, match="no weights for this backbone"):
        train(small_config(pages, tmp_path, {"MODEL.WEIGHTS": teacher}, STOCK))


def test_starting_weights_keep_the_classes_that_they_know(pages, teacher, tmp_path):
    cfg = small_config(pages, tmp_path, {"MODEL.WEIGHTS": teacher, "MODEL.FPN.OUT_CHANNELS": 24})
    cfg.GRAPHKD.CLASS_NAMES, cfg.MODEL.ROI_HEADS.NUM_CLASSES = ["title", "Stamp", "Caption"], 3
    model, old = build_model(cfg), torch.load(teacher / "model.pth")["model"]
    layer = model.roi_heads.box_predictor[0].cls_score
    fresh = layer.weight[1].clone()
    checkpoint.Checkpointer(model, cfg).resume_or_load(cfg.MODEL.WEIGHTS, resume=False)
    stored = old["roi_heads.box_predictor.0.cls_score.weight"].float()
    assert torch.equal(layer.weight, torch.stack([stored[10], fresh, stored[0], stored[11]]))
    dense = model.proposal_generator.classes.bias
    assert torch.equal(dense[[0, 2]], old["proposal_generator.classes.bias"][[10, 0]])


def test_a_run_of_the_other_detectron2_resumes_with_its_optimiser(pages, tmp_path):
    train(cfg := small_config(pages, tmp_path, {"DATASETS.TEST": []}))
    state = torch.load(tmp_path / "model_final.pth")
    if "optimizer" in state:  # where 0.6 keeps it
        state["trainer"]["_trainer"] = {"optimizer": state.pop("optimizer")}
    else:
        state["optimizer"] = state["trainer"].pop("_trainer")["optimizer"]
    torch.save(state, tmp_path / "model_final.pth")
    assert train(cfg, resume=True).optimizer.state_dict()["state"][0]["step"] == 3


def test_a_checkpoint_of_a_newer_release_is_refused(pages, teacher_run, tmp_path):
    state = torch.load(teacher_run / "model_best.pth")
    state["format_version"] += 1
    torch.save(state, tmp_path / "new.pth")
    with pytest.raises(InputError, match="newer release"):
        small_config(pages, tmp_path, {"MODEL.WEIGHTS": tmp_path / "new.pth"})


def test_a_checkpoint_of_the_first_release_opens_whole_and_resumes(pages, tmp_path):
    # Two steps of a distilled student, with Muon. Most of its backbone is zeros, to keep it small.
    packed = Path(__file__).with_name("stored") / "checkpoint_0.1.0.pth.gz"
    (file := tmp_path / "old.pth").write_bytes(gzip.decompress(packed.read_bytes()))
    (tmp_path / "last_checkpoint").write_text(file.name)
    stored = read_checkpoint(file)
    cfg = stored_config(stored)
    cfg.DATASETS.TRAIN, cfg.OUTPUT_DIR, cfg.SOLVER.MAX_ITER = [str(pages)], str(tmp_path), 3
    trainer = Trainer(cfg)
    trainer.resume_or_load()

    live, average = stored["trainer"]["hooks"]["WeightAverage"], stored["model"]
    torch.testing.assert_close(trainer.model.state_dict(), average | live, rtol=0, atol=0)
    torch.testing.assert_close(trainer.average.spare, {k: average[k] for k in live}, rtol=0, atol=0)
    moments = stored["optimizer"]["state"]
    assert any("momentum" in state for state in moments.values())
    torch.testing.assert_close(trainer.optimizer.state_dict()["state"], moments, rtol=0, atol=0)
    trainer.train()
    assert trainer.optimizer.state_dict()["state"][0]["step"] == 3


def test_completing_a_config_touches_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELF", str(tmp_path))
    cfg, registered = default_config(), DatasetCatalog.list()
    cfg.DATASETS.TRAIN, cfg.GRAPHKD.UNLABELLED.PAGES = ["$SHELF/absent.json"], ["absent"]
    complete_config(cfg)
    assert list(cfg.DATASETS.TRAIN) == [f"{tmp_path}/absent.json"]
    assert DatasetCatalog.list() == registered


def test_a_dataset_listed_three_times_is_shown_three_times_as_often(pages, tmp_path, monkeypatch):
    monkeypatch.setenv("SHELF", str(shutil.copytree(pages.parent, tmp_path / "copy")))
    names = [str(pages), *[f"$SHELF/{pages.name}"] * 3]
    loader = Trainer.build_train_loader(small_config(pages, tmp_path, {"DATASETS.TRAIN": names}))
    epoch = [page["file_name"] for batch in islice(loader, 8) for page in batch]
    assert sum(file.startswith(str(tmp_path)) for file in epoch) == 12
