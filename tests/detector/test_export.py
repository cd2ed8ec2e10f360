"""The exported folder."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import layoutparser
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model
from PIL import Image
from support import CLASSES, INSTANT, STOCK, STOCK_CASCADE, as_rows, small_config, train

import graphkd_d2
from graphkd_d2.cli import main
from graphkd_d2.config_files import read_config
from graphkd_d2.data.mapper import EvaluationMapper
from graphkd_d2.engine.checkpoint import Checkpointer
from graphkd_d2.export import quantise
from graphkd_d2.export.folder import export_run
from graphkd_d2.export.onnx_graph import NotTraceable, check_graph, to_fp16, to_onnx
from graphkd_d2.export.onnx_stem import widen_stem
from graphkd_d2.inference import backends
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.torch_backend import TorchBackend
from graphkd_d2.modeling.weights import CONFIG_KEY, read_checkpoint, write_checkpoint
from read_d2.pages.errors import InputError
from read_d2.pages.images import read_page

NARROW_RESNET = {
    "MODEL.RESNETS.DEPTH": 50,
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 8,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 4,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 16,
}


@pytest.fixture
def page(records):
    pixels = np.array(read_page(records[0]["file_name"]))
    pixels[:, :, 0] //= 2  # so that the channel order could matter
    return pixels


def through_layoutparser(folder):
    files = str(folder / "config.yaml"), str(folder / "model.pth")
    return layoutparser.Detectron2LayoutModel(*files, label_map=graphkd_d2.label_map(folder))


def assert_same_blocks(rows, others, pixels=0.05, score=1e-4, ties=2):
    """Rows of a box and its score, in any order.

    A network of a few steps gives many regions one score, and each processor's rounding chooses
    among them. So ``ties`` blocks may differ; with trained weights, none does.
    """
    gaps = np.abs(np.array(rows)[:, None] - np.array(others)) / (*[pixels] * 4, score)
    same = gaps.max(axis=2) < 1
    assert len(rows) == len(others) > 5 + 10 * ties
    assert min(same.any(axis=0).sum(), same.any(axis=1).sum()) >= len(rows) - ties


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        (INSTANT, {"GRAPHKD.HEADS.GCN": True}),
        (INSTANT, {"GRAPHKD.BACKBONE.TIMM_NAME": "test_vit", "MODEL.MASK_ON": True}),
        (STOCK, NARROW_RESNET | STOCK_CASCADE),
        (
            STOCK,
            {
                **NARROW_RESNET,
                "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": False,
                "MODEL.PIXEL_MEAN": [90.0, 110.0, 130.0],
            },
        ),
    ],
)
def test_the_same_blocks_after_export_and_a_move(pages, teacher, page, tmp_path, base, changes):
    taught = {"GRAPHKD.TEACHER.MODEL": teacher, "GRAPHKD.SOLVER.WEIGHT_AVERAGE": 0.0}
    cfg = small_config(pages, tmp_path, {**changes, **taught, "DATASETS.TEST": []}, base)
    trained = train(cfg).model.eval()
    assert (
        main(
            ["export", str(tmp_path), "--out", str(tmp_path / "first"), "--score-threshold", "0.01"]
        )
        == 0
    )
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    weights = torch.load(folder / "model.pth")["model"]
    # Rounding would reorder the near ties of so short a run. The tied first layer is exported.
    for name, tensor in trained.state_dict().items():
        if tensor.ndim > 1 and name in weights:
            tensor.copy_(weights[name] if tensor.shape[1] == 3 else tensor.half())
    with torch.no_grad():
        found = trained([EvaluationMapper(cfg).model_input(Image.fromarray(page))])[0]["instances"]
    before = torch.cat([found.pred_boxes.tensor, found.scores[:, None]], dim=1).tolist()

    model = through_layoutparser(folder)
    after = as_rows(model.detect(page))
    assert_same_blocks(before, after)
    assert_same_blocks(after, as_rows(model.detect(page[:, :, ::-1])))
    traceable = "test_vit" not in changes.values()
    assert (folder / "model.onnx").exists() == traceable
    for backend in ("torch", "onnx" if traceable else None):
        loaded = graphkd_d2.load(folder, backend, tidy=False).detect(page)
        assert_same_blocks(after, as_rows(loaded), 0.5, 0.002)
        assert {block.type for block in loaded} <= set(CLASSES)

    assert {key.split(".")[0] for key in weights} == {"backbone", "proposal_generator", "roi_heads"}
    assert all(value.dtype == torch.float16 for value in weights.values() if value.ndim > 1)
    text = (folder / "config.yaml").read_text()
    assert "TEACHER" not in text and str(tmp_path) not in text


WITHOUT_PLUGIN = """
import sys
from pathlib import Path
sys.modules["graphkd_d2"] = None
import json, layoutparser, numpy
model = layoutparser.Detectron2LayoutModel("model/config.yaml", "model/model.pth")
print(json.dumps([[*b.coordinates, b.score] for b in model.detect(numpy.load("page.npy"))]))
"""


def test_a_stock_student_loads_without_the_plugin(pages, page, tmp_path):
    cfg = small_config(pages, tmp_path, NARROW_RESNET, STOCK)
    Checkpointer(build_model(cfg), cfg).save("model_final")
    export_run(tmp_path, tmp_path / "model", score_threshold=0.01, onnx=None)
    np.save(tmp_path / "page.npy", page)
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_PLUGIN], cwd=tmp_path)
    expected = as_rows(through_layoutparser(tmp_path / "model").detect(page))
    assert len(expected) > 5
    np.testing.assert_allclose(json.loads(output), expected, atol=1e-2)


def test_export_overwrites_nothing_and_needs_a_checkpoint(teacher_run, teacher, tmp_path, capsys):
    assert main(["export", str(teacher_run), "--out", str(teacher)]) == 1
    assert "already exists" in capsys.readouterr().err
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "model")]) == 1
    assert "holds no checkpoint" in capsys.readouterr().err


def test_export_fills_the_current_folder(teacher_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_run(teacher_run, Path(), onnx=None)
    assert sorted(map(str, Path().iterdir())) == ["config.yaml", "model.json", "model.pth"]


@pytest.mark.parametrize("exists", [True, False])
def test_an_interrupted_export_continues(teacher_run, tmp_path, monkeypatch, exists):
    out, replace = tmp_path / "model", Path.replace
    if exists:
        out.mkdir()

    def stop_before_the_end(path, target):
        if target in (out, out / "model.json"):
            (path if path.is_dir() else out).joinpath("model.onnx").write_text("of this attempt")
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_before_the_end)
        export_run(teacher_run, out, score_threshold=0.5, onnx=None)
    assert (out / "model.pth").exists() == exists
    export_run(teacher_run, out, score_threshold=0.5, onnx=None)
    names = sorted(path.name for path in tmp_path.rglob("*"))
    assert names == ["config.yaml", "model", "model.json", "model.pth"]


def test_a_checkpoint_of_detectron2s_own_checkpointer_exports(pages, tmp_path):
    """As ``plain_train_net.py`` and ``DefaultTrainer`` write it, with no config beside it."""
    cfg = small_config(pages, tmp_path, {"DATASETS.TEST": []})
    cfg.GRAPHKD.CLASS_NAMES, cfg.MODEL.ROI_HEADS.NUM_CLASSES = [], 12
    model = build_model(cfg)
    DetectionCheckpointer(model, str(tmp_path)).save("model_final")
    export_run(tmp_path, tmp_path / "model", onnx=None)
    assert graphkd_d2.find_model(tmp_path / "model").classes == (*CLASSES, "11")
    assert str(tmp_path).encode() not in (tmp_path / "model/model.pth").read_bytes()

    # Release 0.1.0 stored the tensors alone.
    torch.save({"model": dict(model.state_dict())}, tmp_path / "model_final.pth")
    with pytest.raises(InputError, match="holds no config"):
        export_run(tmp_path, tmp_path / "older", onnx=None)
    (tmp_path / "config.yaml").write_text(cfg.dump())
    export_run(tmp_path, tmp_path / "older", onnx=None)
    assert graphkd_d2.find_model(tmp_path / "older").classes == (*CLASSES, "11")


def test_the_threshold_is_chosen_on_the_test_pages_if_they_are_there(teacher_run, tmp_path):
    state = {**read_checkpoint(teacher_run / "model_final.pth"), "score_threshold": 0.99}
    write_checkpoint(state, tmp_path / "here.pth")
    export_run(teacher_run, tmp_path / "a", tmp_path / "here.pth", onnx=None)
    assert graphkd_d2.find_model(tmp_path / "a").settings.score_threshold <= 0.7
    state[CONFIG_KEY] = state[CONFIG_KEY].replace("annotations.json", "gone.json")
    write_checkpoint(state, tmp_path / "gone.pth")
    notes = export_run(teacher_run, tmp_path / "b", tmp_path / "gone.pth", onnx=None)
    assert "stays at the checkpoint's 0.99" in notes[-1] and "gone.json" in notes[-1]


def test_the_threshold_is_set_at_export_or_at_loading(teacher_run, page, tmp_path):
    export_run(teacher_run, tmp_path / "model", score_threshold=0.99, onnx=None)
    assert graphkd_d2.find_model(tmp_path / "model").settings.score_threshold == 0.99
    assert len(through_layoutparser(tmp_path / "model").detect(page)) == 0
    assert len(graphkd_d2.load(tmp_path / "model", score_threshold=0.01).detect(page)) > 0


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("model.pth", lambda data: data[:-9], "checksum"),
        ("model.onnx", lambda data: data[:-9], "checksum"),
        ("model.json", lambda data: data[:-9], "damaged"),
        ("model.json", lambda data: data.replace(b'version": 1', b'version": 2'), "version 2"),
        ("config.yaml", lambda data: data.replace(b"CHANNELS: 24", b"CHANNELS: 8"), "does not fit"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(teacher, tmp_path, file, edit, message):
    folder = shutil.copytree(teacher, tmp_path / "model")
    (folder / file).write_bytes(edit((folder / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        graphkd_d2.load(folder, "onnx" if file == "model.onnx" else "torch")


def test_importing_the_package_loads_neither_torch_nor_detectron2():
    check = "import graphkd_d2.cli, sys; print({'torch', 'detectron2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


@pytest.fixture(scope="module")
def tiny(pages):
    """The zoo's tiny detector, its float32 graph, and a config with the painted pages."""
    folder = graphkd_d2.find_model("doclaynet_tiny_v1")
    detector, cfg = TorchBackend(folder).detector.cpu(), read_config(folder.config)
    cfg.DATASETS.TRAIN = cfg.DATASETS.TEST = [str(pages)]
    return detector, to_onnx(detector), cfg, folder.settings


def test_trained_weights_give_the_very_same_blocks_by_every_route(tiny, page):
    _, graph, _, settings = tiny
    folder, threshold = graphkd_d2.find_model("doclaynet_tiny_v1"), 0.05
    lowered = ["MODEL.ROI_HEADS.SCORE_THRESH_TEST", threshold]
    expected = as_rows(
        layoutparser.Detectron2LayoutModel(folder.config, None, None, lowered).detect(page)
    )
    for backend in (TorchBackend(folder), backends.OnnxBackend(to_fp16(graph), 1)):
        model = Detector(lambda _, backend=backend: backend, 1, settings, threshold, tidy=False)
        assert_same_blocks(expected, as_rows(model.detect(page)), 0.5, 0.002, ties=0)


def test_the_check_refuses_a_graph_that_is_wrong_for_a_quarter_of_the_regions(tiny):
    detector, graph, *_ = tiny
    check_graph(detector, to_fp16(graph))

    def shifted(page):
        boxes, scores = detector(page)
        boxes[::4] += 5
        return boxes, scores

    with pytest.raises(NotTraceable, match="torch's results"):
        check_graph(shifted, graph)


def test_int8_keeps_the_ap_or_is_refused(tiny, records, page, tmp_path, monkeypatch):
    _, graph, cfg, settings = tiny
    monkeypatch.setattr(quantise, "MAX_LOSS", 5)  # on four pages, one box is worth a point
    file, verdict = quantise.quantised_if_harmless(graph, cfg, settings)
    before, after = map(float, re.findall(r"\d+\.\d+", verdict))
    assert before > 50 and after == pytest.approx(before, abs=5)
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(file, options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert "Conv" not in kinds and "QuantizeLinear" not in kinds[: kinds.index("QLinearConv")]
    # Without VNNI, the quick kernel adds two products of a byte and a weight in 16 bits.
    stored = map(onnx.numpy_helper.to_array, onnx.load_from_string(file).graph.initializer)
    assert max(np.abs(x.astype(int)).max() for x in stored if x.dtype == np.int8) == 64
    assert backends.OnnxBackend(file, 1)(page)[1].max() > 0.8

    damaged = onnx.load_from_string(graph)
    stem = next(x for x in damaged.graph.initializer if x.dims[1:] == [3, 3, 3])
    stem.raw_data = bytes(len(stem.raw_data))
    monkeypatch.setattr(quantise, "_quantised", lambda *_: damaged.SerializeToString())
    file, verdict = quantise.quantised_if_harmless(graph, cfg, settings)
    assert file == to_fp16(graph) and verdict.endswith("kept float32")


def test_the_command_reports_its_int8_check(teacher_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(quantise, "_quantised", lambda graph, cfg: graph)
    assert main(["export", str(teacher_run), "--out", str(tmp_path / "model"), "--int8"]) == 0
    assert "kept int8" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kernel", "stride", "widened"), [(3, 2, True), (7, 2, False), (3, 1, False)]
)
@pytest.mark.filterwarnings("ignore")  # of the tracing exporter
def test_a_widened_stem_computes_the_same(kernel, stride, widened):
    mean, std = np.array([110.0, 116, 110]), np.array([58.0, 40, 58])

    class Stem(torch.nn.Conv2d):
        def forward(self, page):
            image = ((page - torch.tensor(mean)) / torch.tensor(std)).float()
            image = torch.nn.functional.pad(image, (0, 0, 0, 1, 0, 2))
            return super().forward(image[None].permute(0, 3, 1, 2)).relu()

    stem, file = Stem(3, 5, kernel, stride, kernel // 2), io.BytesIO()
    page = torch.randint(256, (10, 15, 3), dtype=torch.uint8)
    torch.onnx.export(stem, (page,), file, input_names=["page"], dynamo=False)
    model = onnx.load_from_string(file.getvalue())
    assert widen_stem(model.graph, mean, std) == widened
    onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    errors = np.abs(session.run(None, {"page": page.numpy()})[0] - stem(page).detach().numpy())
    # Padding is one grey, which is near the mean colour but not equal to it.
    assert errors[:, :, 1:-1, 1:-1].max() < 1e-5 and errors.max() < 0.15
