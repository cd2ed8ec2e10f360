"""GraphKDRCNN with real teachers."""

import pytest
import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from support import (
    CLASSES,
    GRAPH_LOSSES,
    INSTANT,
    STOCK,
    STOCK_CASCADE,
    batch_for,
    small_config,
    step,
    train,
)

from graphkd_d2.distill.distiller import Distiller
from graphkd_d2.modeling.backbone import STRIDES
from read_d2.pages.errors import InputError

ALL_LOSSES = GRAPH_LOSSES | {"loss_kd_feature"}


@pytest.fixture
def student(pages, teacher, tmp_path):
    def configure(changes=(), base=INSTANT):
        taught = {"GRAPHKD.TEACHER.MODEL": teacher}
        return small_config(pages, tmp_path, {**taught, **dict(changes)}, base)

    return configure


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        (INSTANT, {}),
        (INSTANT, {"GRAPHKD.HEADS.GCN": True, "MODEL.ROI_BOX_CASCADE_HEAD.IOUS": [0.5]}),
        (INSTANT, {"MODEL.MASK_ON": True, "GRAPHKD.SOLVER.BF16": False}),
        (INSTANT, {"MODEL.MASK_ON": True, "INPUT.MASK_FORMAT": "bitmask"}),
        (STOCK, {"MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 5}),
        (STOCK, {**STOCK_CASCADE, "MODEL.MASK_ON": True}),
    ],
)
def test_every_loss_teaches_each_kind_of_student(student, base, changes):
    model, losses = step(student(changes, base))
    assert all(losses[name] > 0 for name in ALL_LOSSES)
    assert ("loss_mask" in losses) == changes.get("MODEL.MASK_ON", False)
    assert all(p.grad.any() for name, p in model.distiller.named_parameters() if "weight" in name)


def test_the_distillation_losses_alone_reach_the_backbone(student):
    cfg = student()
    model = build_model(cfg)
    first = next(model.backbone.parameters())
    with EventStorage():
        losses = model(batch_for(cfg))
    for name in ALL_LOSSES:
        (gradient,) = torch.autograd.grad(losses[name], first, retain_graph=True)
        assert gradient.any(), name


@pytest.mark.parametrize("base", [INSTANT, STOCK])
@pytest.mark.parametrize("kept", [(), ("Text",), ("Picture", "Table", "Formula")])
def test_pages_with_no_boxes_only_text_or_no_text(student, records, kept, base):
    cfg = student({"GRAPHKD.GRAPH.TEXT_CLASSES": ["Text"], "MODEL.MASK_ON": True}, base)
    pages = [
        {**r, "annotations": [a for a in r["annotations"] if CLASSES[a["category_id"]] in kept]}
        for r in records[:2]
    ]
    _, losses = step(cfg, batch=batch_for(cfg, pages))
    assert (losses["loss_kd_node_nontext"] > 0) == ("Picture" in kept)
    assert losses["loss_kd_node_text"] > 0


ROI_ALIGN_HEADS = {
    "MODEL.ROI_HEADS.NAME": "StandardROIHeads",
    "MODEL.ROI_BOX_HEAD.NAME": "FastRCNNConvFCHead",
    "MODEL.ROI_BOX_HEAD.NUM_FC": 1,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 7,
}


@pytest.mark.parametrize(
    ("base", "changes", "other_heads"),
    [
        (INSTANT, {}, {}),
        (STOCK, {}, {}),
        (STOCK, STOCK_CASCADE, {}),
        (INSTANT, {}, ROI_ALIGN_HEADS),
    ],
)
def test_equal_maps_give_no_loss_whatever_the_poolers(
    pages, student, tmp_path, base, changes, other_heads
):
    changes = {**changes, "GRAPHKD.SOLVER.BF16": False}
    alone = small_config(pages, tmp_path, {**changes, **other_heads}, base)
    (tmp_path / "twin.yaml").write_text(alone.dump())
    weights = build_model(alone).state_dict()
    torch.save(weights, tmp_path / "twin.pth")
    twin = {
        "GRAPHKD.TEACHER.CONFIG": tmp_path / "twin.yaml",
        "GRAPHKD.TEACHER.WEIGHTS": tmp_path / "twin.pth",
        "GRAPHKD.TEACHER.LABEL_MAP": list(CLASSES),
    }
    cfg = student({**changes, **twin}, base)
    model = build_model(cfg)
    model.load_state_dict(weights, strict=False)
    model.backbone.eval()
    _, losses = step(cfg, model)
    assert {name for name in ALL_LOSSES if abs(losses[name]) > 1e-5} == (
        {"loss_kd_logit"} if other_heads else set()
    )


@pytest.mark.parametrize(
    ("classes", "changes", "text_labels"),
    [
        (["Picture", "List-item", "Formula", "Title"], {}, (1, 3)),
        (["Picture", "Title", "Gloss"], {"GRAPHKD.GRAPH.TEXT_CLASSES": ["Gloss"]}, (2,)),
        (["Gloss", "Stave"], {}, None),
        (["Picture", "Title"], {"GRAPHKD.GRAPH.SPLITTER": "covariance"}, None),
    ],
)
def test_nodes_are_split_by_label_where_text_classes_are_known(
    student, classes, changes, text_labels
):
    cfg = student({**changes, "GRAPHKD.LOSS.LOGIT_WEIGHT": 0.0, "GRAPHKD.GRAPH.INDEXING": False})
    cfg.GRAPHKD.CLASS_NAMES = classes
    levels = {name: ShapeSpec(8, stride=stride) for name, stride in STRIDES.items()}
    assert Distiller(cfg, levels).criterion.text_labels == text_labels


def test_training_leaves_the_teacher_alone_and_out_of_the_checkpoint(student, teacher, tmp_path):
    trainer = train(student())
    frozen = trainer.model.distiller.teacher.model
    saved = torch.load(teacher / "model.pth")["model"]
    assert all(torch.equal(value, saved[k].to(value)) for k, value in frozen.state_dict().items())
    assert not any(module.training for module in frozen.modules())
    assert all(p.grad is None and not p.requires_grad for p in frozen.parameters())
    optimised = {id(p) for group in trainer.optimizer.param_groups for p in group["params"]}
    assert optimised == {id(p) for p in trainer.model.parameters()}
    kept = torch.load(tmp_path / "model_final.pth")["model"]
    assert {k.split(".")[1] for k in kept if k.startswith("distiller")} == {
        "node_adapter",
        "level_adapters",
    }


def test_inference_loads_no_teacher_and_ignores_channel_order(student, teacher):
    files = {"CONFIG": teacher / "config.yaml", "WEIGHTS": "gone.pth"}
    cfg = student({f"GRAPHKD.TEACHER.{key}": file for key, file in files.items()})
    model = build_model(cfg).eval()
    (page, _) = batch_for(cfg)
    page["image"][0] //= 2
    turned = {**page, "image": page["image"].flip(0)}
    with torch.no_grad():
        one, other = (model([x])[0]["instances"] for x in (page, turned))
    assert len(one) and torch.equal(one.pred_boxes.tensor, other.pred_boxes.tensor)
    assert model.distiller.teacher.model is None


def test_a_teacher_does_not_change_the_starting_weights(student):
    states = []
    for cfg in (student(), student({"GRAPHKD.TEACHER.MODEL": ""})):
        torch.manual_seed(3)
        states.append(build_model(cfg).state_dict())
    assert all(torch.equal(value, states[0][name]) for name, value in states[1].items())


def test_a_student_can_start_from_its_teachers_body(student, teacher):
    inherit = {"GRAPHKD.BACKBONE.FROM_TEACHER": True}
    name = "backbone.body.conv_stem.weight"
    wanted = torch.load(teacher / "model.pth")["model"][name].float()
    assert torch.equal(build_model(student(inherit)).state_dict()[name], wanted)
    other = student({**inherit, "GRAPHKD.BACKBONE.TIMM_NAME": "mobilenetv2_100"})
    assert not torch.equal(build_model(other).state_dict()[name], wanted)


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (INSTANT, {"GRAPHKD.GRAPH.SPLITTER": "coin"}, "label or covariance"),
        (INSTANT, {"GRAPHKD.GRAPH.TEXT_CLASSES": ["Prose"]}, "Prose"),
        (INSTANT, {"GRAPHKD.BACKBONE.TIMM_NAME": "resnet19"}, "no model named 'resnet19'"),
        (INSTANT, {"GRAPHKD.TEACHER.WEIGHTS": "a.pth"}, "go together"),
        (STOCK, {"GRAPHKD.HEADS.GCN": True}, "PageROIHeads"),
    ],
)
def test_wrong_settings_are_named(student, base, changes, message):
    with pytest.raises(InputError, match=message):
        build_model(student(changes, base))
