"""Teachers from elsewhere: every kind loads whole, or is refused with its cause."""

import os
import pickle
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
import yaml
from detectron2.modeling import build_model
from detectron2.structures import Boxes
from support import CLASSES, GRAPH_LOSSES, small_config, step, train

from graphkd_d2.config_files import merged_config
from graphkd_d2.distill import teacher as teacher_module
from graphkd_d2.distill.teacher import Teacher
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.modeling.weights import read_checkpoint, stored_config
from read_d2.pages.errors import InputError

# As PrimaLayout's: class 0 is unused. The order is not the data's.
LABEL_MAP = ["", *reversed(CLASSES)]
LEVELS = ["p2", "p3", "p4", "p5"]
RESNET = {"WIDTH_PER_GROUP": 4, "RES2_OUT_CHANNELS": 16, "STEM_OUT_CHANNELS": 8}
C4 = {"RESNETS": RESNET, "ROI_HEADS": {"NUM_CLASSES": 12}}
FPN = {
    "BACKBONE": {"NAME": "build_resnet_fpn_backbone"},
    "RESNETS": {**RESNET, "OUT_FEATURES": ["res2", "res3", "res4", "res5"]},
    "FPN": {"IN_FEATURES": ["res2", "res3", "res4", "res5"], "OUT_CHANNELS": 20},
    "RPN": {"IN_FEATURES": LEVELS},
    "ROI_HEADS": {"NAME": "StandardROIHeads", "IN_FEATURES": LEVELS, "NUM_CLASSES": 12},
    "ROI_BOX_HEAD": {
        "NAME": "FastRCNNConvFCHead",
        "NUM_FC": 1,
        "FC_DIM": 16,
        "POOLER_RESOLUTION": 7,
        "CLS_AGNOSTIC_BBOX_REG": True,
    },
}
CASCADE = {**FPN, "ROI_HEADS": {**FPN["ROI_HEADS"], "NAME": "CascadeROIHeads"}}


class RunsCode:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def write_foreign(folder, model=FPN):
    """A stock BGR model on disk, as LayoutParser keeps them."""
    model = {**model, "PIXEL_STD": [60.0, 50.0, 40.0]}
    values = {"VERSION": 2, "MODEL": model, "INPUT": {"MIN_SIZE_TEST": 192}}
    (folder / "config.yml").write_text(yaml.safe_dump(values))
    cfg = merged_config(values)
    cfg.MODEL.DEVICE = "cpu"
    weights = build_model(cfg).state_dict()
    torch.save({"model": weights, "best": np.float64(0.5)}, folder / "model_final.pth")
    return weights


@pytest.fixture
def student(pages, tmp_path):
    def configure(changes=()):
        foreign = {
            "GRAPHKD.TEACHER.CONFIG": tmp_path / "config.yml",
            "GRAPHKD.TEACHER.WEIGHTS": tmp_path / "model_final.pth",
            "GRAPHKD.TEACHER.LABEL_MAP": LABEL_MAP,
        }
        return small_config(pages, tmp_path / "run", {**foreign, **dict(changes)})

    return configure


@pytest.mark.parametrize("model", [FPN, CASCADE, C4])
def test_stock_rcnns_teach(student, tmp_path, model):
    write_foreign(tmp_path, model)
    _, losses = step(student())
    assert all(losses[name] > 0 for name in GRAPH_LOSSES - {"loss_kd_node_nontext"})
    assert losses["loss_kd_feature"] > 0


def test_a_teacher_sees_its_own_channel_order_size_and_classes(tmp_path):
    write_foreign(tmp_path)
    teacher = Teacher(tmp_path / "config.yml", str(tmp_path / "model_final.pth"), LABEL_MAP)
    large = torch.randint(256, (3, 128, 64), dtype=torch.uint8)
    page = {"image": large[:, ::2, ::2], "teacher_image": large}
    outputs = teacher.teach([page], "RGB", [Boxes(torch.tensor([[4.0, 8, 20, 30]]))], CLASSES)

    model, heads = teacher.model, teacher.model.roi_heads
    features = model.backbone(model.preprocess_image([{"image": large.flip(0)}]).tensor)
    box = Boxes(torch.tensor([[8.0, 16, 40, 60]]))
    pooled = heads.box_pooler([features[name] for name in LEVELS], [box])
    own = heads.box_predictor(heads.box_head(pooled))[0].softmax(1)[0]
    torch.testing.assert_close(outputs.features["p2"], features["p2"], atol=1e-4, rtol=1e-3)
    expected = torch.cat([own[1:12].flip(0), own[:1] + own[12:]])
    torch.testing.assert_close(outputs.logits.softmax(1)[0], expected)


def test_a_checkpoint_of_ours_brings_its_class_names(student, teacher_run, tmp_path):
    cfg = stored_config(read_checkpoint(teacher_run / "model_best.pth"))
    cfg.MODEL.ROI_HEADS.NUM_CLASSES, cfg.GRAPHKD.CLASS_NAMES = 80, []
    (tmp_path / "config.yml").write_text(cfg.dump())
    own = {
        "GRAPHKD.TEACHER.WEIGHTS": teacher_run / "model_best.pth",
        "GRAPHKD.TEACHER.LABEL_MAP": [],
    }
    assert step(student(own))[1]["loss_kd_logit"] > 0


def test_old_tuples_and_newer_keys_in_a_config_are_read(student, tmp_path):
    write_foreign(tmp_path)
    with (tmp_path / "config.yml").open("a") as file:
        file.write("SOLVER:\n  STEPS: !!python/tuple [1, 2]\n  KEY_OF_THE_FUTURE: 3\n")
    assert tuple(Teacher.from_config(student()).cfg.SOLVER.STEPS) == (1, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda w: w.pop("backbone.fpn_output3.weight"), "fpn_output3.weight is missing"),
        (lambda w: w.update({"backbone.fpn_output3.bias": torch.ones(3)}), r"shape \(3,\)"),
        (lambda w: w.update({"backbone.bottom_up.res4.9.conv1.weight": torch.ones(1)}), "no layer"),
        (lambda w: w.clear(), "no tensors"),
    ],
)
def test_weights_that_do_not_fit_stop_the_trainer(student, tmp_path, damage, message):
    weights = write_foreign(tmp_path)
    damage(weights)
    torch.save({"model": weights}, tmp_path / "model_final.pth")
    with pytest.raises(InputError, match=f"model_final.pth.*{message}"):
        Trainer(student())


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"PK\x03\x04 cut short", None])
def test_unreadable_weights_are_named(student, tmp_path, content):
    write_foreign(tmp_path)
    (tmp_path / "model_final.pth").unlink()
    if content is not None:
        (tmp_path / "model_final.pth").write_bytes(content)
    with pytest.raises(InputError, match=r"model_final\.pth"):
        Trainer(student())


def test_weights_and_configs_run_no_code(student, tmp_path):
    write_foreign(tmp_path)
    trace = tmp_path / "trace"
    torch.save({"model": RunsCode(trace)}, tmp_path / "model_final.pth")
    with pytest.raises(InputError, match="more than tensors"):
        Trainer(student())
    (tmp_path / "config.yml").write_text(f"SEED: !!python/object/apply:os.mkdir ['{trace}']")
    with pytest.raises(InputError, match="not plain YAML"):
        Trainer(student())
    assert not trace.exists()


def test_a_pickle_needs_the_opt_in(student, tmp_path):
    weights = {name: value.numpy() for name, value in write_foreign(tmp_path).items()}
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"model": weights, "__author__": "a test"}))
    pickled = {"GRAPHKD.TEACHER.WEIGHTS": tmp_path / "model.pkl"}
    with pytest.raises(InputError, match="ALLOW_PICKLE"):
        Trainer(student(pickled))
    assert step(student({**pickled, "GRAPHKD.ALLOW_PICKLE": True}))[1]["loss_kd_logit"] > 0


def test_a_nameless_teacher_needs_a_label_map_unless_only_features_are_taught(student, tmp_path):
    write_foreign(tmp_path)
    nameless = {"GRAPHKD.TEACHER.LABEL_MAP": []}
    with pytest.raises(InputError, match="LABEL_MAP to 12 names"):
        Trainer(student(nameless))
    features = {"GRAPHKD.LOSS.LOGIT_WEIGHT": 0.0, "GRAPHKD.GRAPH.INDEXING": False}
    assert step(student({**nameless, **features}))[1]["loss_kd_edge"] > 0


def test_a_teacher_must_be_an_rcnn(student, tmp_path):
    write_foreign(tmp_path)
    (tmp_path / "config.yml").write_text("MODEL:\n  META_ARCHITECTURE: RetinaNet\n")
    with pytest.raises(InputError, match="must be an R-CNN"):
        Trainer(student())


def test_class_matching(tmp_path):
    write_foreign(tmp_path, {**FPN, "ROI_HEADS": {**FPN["ROI_HEADS"], "NUM_CLASSES": 4}})
    files = tmp_path / "config.yml", str(tmp_path / "model_final.pth")
    teacher = Teacher(*files, ["", "TEXT", "list item", "text"])
    assert teacher.labels_in(["List-item", "text"]).tolist() == [2, 1, 0, 1, 2]
    with pytest.raises(InputError, match=r"data has no classes named \['list item'\]"):
        teacher.labels_in(["text"])
    with pytest.raises(InputError, match=r"it has no classes named \['map'\]"):
        teacher.labels_in(["List-item", "text", "map"])


def test_a_run_reads_and_builds_its_teacher_once(student, tmp_path, monkeypatch):
    write_foreign(tmp_path)
    calls = []
    for owner, name in [
        (teacher_module, "read_config"),
        (teacher_module, "read_checkpoint"),
        (Teacher, "_build"),
    ]:
        calls.append(create_autospec(getattr(owner, name), side_effect=getattr(owner, name)))
        monkeypatch.setattr(owner, name, calls[-1])
    train(student({"SOLVER.MAX_ITER": 1, "DATASETS.TEST": []}))
    assert [call.call_count for call in calls] == [1, 1, 1]
