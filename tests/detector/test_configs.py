"""Every shipped detector config."""

import re

import pytest
import timm
import torch
from detectron2.modeling import build_model
from support import ROOT, STOCK, assert_fits_its_starting_weights, small_config, step

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.distill.teacher import has_teacher
from graphkd_d2.modeling import backbone

FOLDERS = ("baselines", "graphkd", "quick_schedules", "teachers", "zoo")
ZOO_STUDENTS = r"zoo/((gpu/|segmonto/)?(nano|tiny|small)|v2/small)\.yaml"
FILES = (file for name in FOLDERS for file in (ROOT / "configs" / name).rglob("[a-z]*.yaml"))
LEAVES = sorted(file.relative_to(ROOT / "configs").as_posix() for file in FILES)


def architecture(name):
    """The kind of a config's backbone, such as resnet or vit, whatever its size."""
    cfg = read_config(ROOT / "configs" / name)
    return cfg.MODEL.BACKBONE.NAME, re.match(
        r"(mobilenetv.)?[a-z]*", cfg.GRAPHKD.BACKBONE.TIMM_NAME
    )[0]


@pytest.mark.parametrize("name", LEAVES)
def test_builds_away_from_the_clone(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    cfg = read_config(graphkd_d2.CONFIGS / name)
    cfg.MODEL.DEVICE, cfg.GRAPHKD.BACKBONE.PRETRAINED = "meta", False
    cfg.GRAPHKD.BACKBONE.FROM_TEACHER = False
    with torch.device("meta"):
        model = build_model(cfg)
    assert_fits_its_starting_weights(cfg)
    taught = name.startswith(("graphkd", "quick")) or bool(re.match(ZOO_STUDENTS, name))
    assert has_teacher(cfg) == taught
    assert (model.distiller is not None) == (taught and "unlabelled" not in name)
    assert f"output/{name.removesuffix('.yaml')}" == cfg.OUTPUT_DIR
    if has_teacher(cfg) and (teacher := cfg.GRAPHKD.TEACHER).CONFIG:
        assert f"{read_config(ROOT / teacher.CONFIG).OUTPUT_DIR}/model_best.pth" == teacher.WEIGHTS


# The last of each kind is taken, which in this order is a small one.
ALONE = [name for name in reversed(LEAVES) if name.startswith(("baselines", "teachers"))]


@pytest.mark.parametrize("name", {architecture(name): name for name in ALONE}.values())
def test_each_architecture_takes_a_step(name, pages, teacher, tmp_path):
    changes = {"INPUT.MIN_SIZE_TRAIN": [80], "GRAPHKD.TEACHER.MODEL": teacher}
    model, _ = step(small_config(pages, tmp_path, changes, name))
    assert all(p.grad is not None for p in model.backbone.parameters())
    assert next(model.backbone.parameters()).grad.any()


def test_a_vit_teaches_a_cnn(pages, tmp_path):
    vit = {"GRAPHKD.BACKBONE.TIMM_NAME": "test_vit"}
    cfg = small_config(pages, tmp_path, vit, "teachers/vit_b.yaml")
    (tmp_path / "vit.yaml").write_text(cfg.dump())
    state = {"model": build_model(cfg).state_dict(), "graphkd_config": cfg.dump()}
    torch.save(state, tmp_path / "vit.pth")
    taught = {
        "GRAPHKD.TEACHER.CONFIG": tmp_path / "vit.yaml",
        "GRAPHKD.TEACHER.WEIGHTS": tmp_path / "vit.pth",
    }
    _, losses = step(small_config(pages, tmp_path, taught, "graphkd/vit_b_to_r50.yaml"))
    assert losses["loss_kd_feature"] > 0


def test_the_stock_resnet_computes_what_timms_does(pages, tmp_path, monkeypatch):
    theirs = timm.create_model("resnet18", features_only=True, zero_init_last=False).eval()
    monkeypatch.setattr(backbone, "_create", lambda *args, **kwargs: theirs)
    cfg = small_config(pages, tmp_path, {"GRAPHKD.BACKBONE.PRETRAINED": True}, STOCK)
    ours, image = build_model(cfg).eval().backbone.bottom_up, torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(ours(image)["res5"], theirs(image)[-1], atol=1e-3, rtol=1e-3)
