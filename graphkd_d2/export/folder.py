"""From a training run to the exported folder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from torch import Tensor, nn

from graphkd_d2.config import default_config
from graphkd_d2.config_files import changed_values, read_config
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.distill.rcnn import GraphKDRCNN, symmetric, with_class_names
from graphkd_d2.distill.teacher import remove_teacher
from graphkd_d2.engine.checkpoint import chosen_checkpoint
from graphkd_d2.evaluation.threshold import choose_fill, choose_threshold, scored_pages
from graphkd_d2.export.edges import refiner_if_helpful
from graphkd_d2.export.onnx_graph import NotTraceable, check_graph, to_fp16, to_onnx
from graphkd_d2.export.quantise import quantised_if_harmless
from graphkd_d2.inference.backends import OnnxBackend
from graphkd_d2.inference.edges import EdgeRefiner
from graphkd_d2.inference.torch_backend import run_detector
from graphkd_d2.inference.views import Backend
from graphkd_d2.modeling.backbone import TimmPyramid
from graphkd_d2.modeling.proposer import PageProposer
from graphkd_d2.modeling.regions import Deployed
from graphkd_d2.modeling.roi_heads import PageROIHeads
from graphkd_d2.modeling.weights import load_whole, read_checkpoint, stored_config, write_checkpoint
from graphkd_d2.zoo.folder import (
    CONFIG,
    EDGES,
    MANIFEST,
    ONNX,
    WEIGHTS,
    Settings,
    checked_threshold,
    write_manifest,
)
from read_d2.pages.errors import InputError
from read_d2.pages.files import discard_partial_files, require_free
from read_d2.pages.layout import Collection, merge
from read_d2.pages.records import dataset_pages

DEFAULT_THRESHOLD = 0.35
"""For checkpoints that were never evaluated."""
_UNFINISHED = ".unfinished-export"


def export_run(
    run_dir: Path,
    out: Path,
    checkpoint: Path | None = None,
    score_threshold: float | None = None,
    onnx: str | None = "float",
) -> list[str]:
    """Write a run's detector alone to the folder ``out``, and return what to tell the user.

    Args:
        checkpoint: By default, the run's best, or its last if it kept no best.
        score_threshold: By default, it is chosen on the run's test sets.
        onnx: "float", "int8" to try that on the run's data, or None for no ONNX file.
    """
    _require_free_or_unfinished(out)
    checkpoint = checkpoint or chosen_checkpoint(run_dir)
    state = read_checkpoint(checkpoint)
    cfg = stored_config(state)
    if cfg is None and (file := run_dir / "config.yaml").is_file():  # another trainer's, in 0.1.0
        cfg = with_class_names(read_config(file, skip_unknown=True))
    if cfg is None:
        raise InputError(
            f"{checkpoint} holds no config: save the run's as {run_dir / 'config.yaml'}"
        )
    if GraphKDRCNN.__name__ != cfg.MODEL.META_ARCHITECTURE:
        raise InputError(f"{checkpoint} is not from a run with META_ARCHITECTURE GraphKDRCNN")
    stored = state.get("score_threshold", DEFAULT_THRESHOLD)
    given = stored if score_threshold is None else score_threshold
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = checked_threshold(given)
    remove_teacher(cfg)
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = "cpu", WEIGHTS
    model = build_model(cfg)
    load_whole(model, state, checkpoint)
    _tie_red_and_blue(model)
    weights = {name: _to_fp16(tensor) for name, tensor in model.state_dict().items()}
    model.load_state_dict(weights)
    graph, notes = _onnx_file(Deployed(model), cfg, onnx == "int8") if onnx else (None, [])
    if numbered := [name for i, name in enumerate(cfg.GRAPHKD.CLASS_NAMES) if name == str(i)]:
        notes.append(f"{len(numbered)} classes have only numbers: name them in {out / MANIFEST}")
    backend = OnnxBackend(graph, threads=0) if graph else partial(run_detector, Deployed(model))
    settings, refiner, tuned = _tune(cfg, backend, score_threshold is None)
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = settings.score_threshold

    with _whole_folder(out) as folder:
        write_checkpoint({"model": weights}, folder / WEIGHTS)
        text = yaml.safe_dump(_inference_config(cfg, model), default_flow_style=None)
        (folder / CONFIG).write_text(text, encoding="utf-8")
        if graph:
            (folder / ONNX).write_bytes(graph)
        if refiner:
            refiner.write(folder / EDGES)
        write_manifest(folder, settings)
    return [f"Exported {checkpoint} to {out}", *notes, *tuned]


def _require_free_or_unfinished(out: Path) -> None:
    if not (out / _UNFINISHED).is_dir() or (out / MANIFEST).exists():
        require_free(out)


@contextmanager
def _whole_folder(out: Path) -> Iterator[Path]:
    """A folder to fill, whose files then become ``out``. Its manifest appears last of all."""
    _require_free_or_unfinished(out)
    # An empty folder cannot be replaced if it is the current one, a link or a mount point.
    is_there = out.exists()
    scratch = out / _UNFINISHED if is_there else out.with_name(f".{out.name}{_UNFINISHED}")
    for name in (CONFIG, WEIGHTS, ONNX, EDGES, MANIFEST):  # what an interrupted export left
        (scratch / name).unlink(missing_ok=True)
        (out / name).unlink(missing_ok=True)
    scratch.mkdir(parents=True, exist_ok=True)
    discard_partial_files(scratch)
    yield scratch
    if is_there:
        for part in sorted(scratch.iterdir(), key=lambda part: part.name == MANIFEST):
            part.replace(out / part.name)
        scratch.rmdir()
    else:
        scratch.replace(out)


def _onnx_file(detector: Deployed, cfg: CfgNode, int8: bool) -> tuple[bytes | None, list[str]]:
    """The checked content of the ONNX file, if the detector can have one, and notes on it."""
    try:
        graph = to_onnx(detector)
        check_graph(detector, file := to_fp16(graph))
    except NotTraceable as error:
        return None, [f"It runs in torch alone, not in ONNX Runtime: {error}"]
    if not int8:
        return file, []
    if not cfg.DATASETS.TEST:
        raise InputError("the run has no test set to check int8 on")
    prepare_datasets([cfg.DATASETS.TRAIN[0], cfg.DATASETS.TEST[0]], cfg.GRAPHKD.CLASS_NAMES)
    file, verdict = quantised_if_harmless(graph, cfg, _settings(cfg))
    return file, [verdict]


def _tune(
    cfg: CfgNode, backend: Backend, set_threshold: bool
) -> tuple[Settings, EdgeRefiner | None, list[str]]:
    """Choose the thresholds and train an edge refiner, if the run's pages are at hand."""
    settings, names, notes = _settings(cfg), cfg.DATASETS.TEST, []
    truth, why = _labelled_pages(cfg, names, "test")
    if why:
        stays = f"The score threshold stays at the checkpoint's {settings.score_threshold}: {why}"
        return settings, None, [stays] if set_threshold else []
    test = scored_pages(backend, settings, truth)
    if set_threshold:
        settings = replace(settings, score_threshold=choose_threshold(test, settings))
        settings = replace(settings, fill=choose_fill(test, settings))
        notes.append(
            f"The score threshold is {settings.score_threshold}, and guesses down to "
            f"{settings.floor:.2g} fill the gaps: chosen on {', '.join(names)}"
        )
    train, why = _labelled_pages(cfg, cfg.DATASETS.TRAIN, "training")
    if not why:
        try:
            refiner, verdict = refiner_if_helpful(train, test, settings)
            return settings, refiner, [*notes, verdict]
        except InputError as error:  # the training images may be gone
            why = str(error)
    return settings, None, [*notes, f"No edge refiner: {why}"]


def _labelled_pages(cfg: CfgNode, names: Sequence[str], kind: str) -> tuple[Collection, str]:
    """The pages of some of the run's datasets, or else the reason why there are none."""
    try:
        prepare_datasets(names, cfg.GRAPHKD.CLASS_NAMES)
        pages = merge([dataset_pages(name) for name in names], cfg.GRAPHKD.CLASS_NAMES)
    except (InputError, OSError) as error:
        return merge([]), str(error)
    return pages, "" if pages.counts().any() else f"the run has no {kind} boxes"


def _settings(cfg: CfgNode) -> Settings:
    return Settings(
        classes=tuple(cfg.GRAPHKD.CLASS_NAMES),
        size=(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST),
        score_threshold=cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST,
        nms=cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
        max_blocks=cfg.TEST.DETECTIONS_PER_IMAGE,
        nested=tuple(map(tuple, cfg.GRAPHKD.NESTED_CLASSES)),
    )


@torch.no_grad()
def _tie_red_and_blue(model: GraphKDRCNN) -> None:
    """Move ``GraphKDRCNN``'s mean of red and blue into the layers that read the page."""
    convolutions = (layer for layer in model.backbone.modules() if isinstance(layer, nn.Conv2d))
    readers = [layer for layer in convolutions if layer.weight.shape[1] == layer.in_channels == 3]
    if not readers:
        raise InputError("cannot export a backbone that does not start with a convolution")
    for layer in readers:
        layer.weight.copy_((layer.weight + layer.weight.flip(1)) / 2)


def _to_fp16(tensor: Tensor) -> Tensor:
    """Norms and biases stay in float32, as a variance can leave the range of float16."""
    small = tensor.half() if tensor.is_floating_point() and tensor.ndim > 1 else tensor
    return (small if small.isfinite().all() else tensor).contiguous()


def _inference_config(cfg: CfgNode, model: GraphKDRCNN) -> dict[str, Any]:
    """Only what differs from Detectron2's defaults, so that each of its versions can read it."""
    cfg = cfg.clone()
    cfg.MODEL.META_ARCHITECTURE = "GeneralizedRCNN"
    cfg.MODEL.PIXEL_MEAN = symmetric(cfg.MODEL.PIXEL_MEAN)
    cfg.MODEL.PIXEL_STD = symmetric(cfg.MODEL.PIXEL_STD)
    defaults = default_config()
    cfg.MODEL.DEVICE = defaults.MODEL.DEVICE
    config = {
        "VERSION": cfg.VERSION,
        "MODEL": changed_values(cfg.MODEL, defaults.MODEL),
        # Red and blue are tied, and in BGR Detectron2's predictor does not copy the page.
        "INPUT": {"FORMAT": "BGR", **{k: cfg.INPUT[k] for k in ("MIN_SIZE_TEST", "MAX_SIZE_TEST")}},
        "TEST": {"DETECTIONS_PER_IMAGE": cfg.TEST.DETECTIONS_PER_IMAGE},
    }
    # Without our parts there are none of our keys, and the folder loads without the plugin.
    if isinstance(model.backbone, TimmPyramid):
        shape = {key: cfg.GRAPHKD.BACKBONE[key] for key in ("TIMM_NAME", "CONTEXT_LAYERS")}
        config["GRAPHKD"] = {"BACKBONE": shape}
    if isinstance(model.roi_heads, PageROIHeads) or isinstance(
        model.proposal_generator, PageProposer
    ):
        config.setdefault("GRAPHKD", {})["HEADS"] = cfg.GRAPHKD.HEADS
    return json.loads(json.dumps(config))  # to plain dictionaries and lists
