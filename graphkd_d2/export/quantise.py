"""Int8 layers for the ONNX file, where they keep the AP."""

import random
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from onnx.utils import Extractor
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from graphkd_d2.data.mapper import EvaluationMapper
from graphkd_d2.distill.rcnn import symmetric
from graphkd_d2.evaluation.scores import AP_THRESHOLD, Matches
from graphkd_d2.export.onnx_graph import to_fp16
from graphkd_d2.export.onnx_stem import PIXELS, widen_stem, zero_point
from graphkd_d2.inference.backends import SEVEN_BITS, OnnxBackend
from graphkd_d2.inference.detector import Detector
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.records import dataset_pages

MAX_LOSS = 0.5
_CALIBRATION_PAGES = 32
_OPERATIONS, _PRODUCTS = ["Conv", "Add", "Relu"], ["MatMul", "Gemm"]
_MOVES = ["Concat", "Gather", "Reshape", "Transpose"]
# The attention between cells, the boxes and the scores stay in float32.
_CONVOLUTIONAL = re.compile(
    r"stem/|/backbone/(Add|body|bottom_up|lateral|fuse|fpn)|/proposal_generator/towers"
)
_LINEAR = re.compile(r"/backbone/context/(cells|.*/qkv|.*/mix)|/box_head[^/]*/(content|mix)")


def quantised_if_harmless(graph: bytes, cfg: CfgNode, settings: Settings) -> tuple[bytes, str]:
    """The file to ship, in int8 if that loses at most ``MAX_LOSS`` AP, and a line that says so.

    Args:
        graph: A serialised float32 graph.
        cfg: Its first training set calibrates, and its first test set scores. Both are registered.
    """
    files = {"float32": to_fp16(graph), "int8": to_fp16(_quantised(graph, cfg))}
    before, after = (_ap(file, cfg.DATASETS.TEST[0], settings) for file in files.values())
    kept = "int8" if before - after <= MAX_LOSS else "float32"
    return files[kept], f"AP {before:.2f} in float32 and {after:.2f} in int8: kept {kept}"


class _Pages(CalibrationDataReader):
    def __init__(self, cfg: CfgNode) -> None:
        records = DatasetCatalog.get(cfg.DATASETS.TRAIN[0])
        records = random.Random(0).sample(records, min(len(records), _CALIBRATION_PAGES))
        self.pages = map(EvaluationMapper(cfg), records)

    def get_next(self) -> dict | None:
        page = next(self.pages, None)
        return page and {"page": page["image"].permute(1, 2, 0).numpy()}


def _quantised(graph: bytes, cfg: CfgNode) -> bytes:
    model = onnx.load_from_string(graph)
    mean, std = (np.array(symmetric(cfg.MODEL[key])) for key in ("PIXEL_MEAN", "PIXEL_STD"))
    exact = {}
    if widen_stem(model.graph, mean, std):
        # With the bytes' own scale, ONNX Runtime drops the conversion to floats and back.
        exact[PIXELS] = [{"scale": np.ones((), np.float32), "zero_point": zero_point(mean)}]
    nodes = _int8_nodes(model.graph)
    model = Extractor(model).extract_model(["page"], ["boxes", "scores"])  # without unused nodes
    add_pre_process_metadata(model)  # torch's exporter has folded the norms already
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "int8.onnx")
        quantize_static(
            model,
            file,
            _Pages(cfg),
            op_types_to_quantize=[*_OPERATIONS, *_PRODUCTS, *_MOVES],
            nodes_to_quantize=nodes,
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            extra_options={
                "OpTypesToExcludeOutputQuantization": _PRODUCTS,
                "TensorQuantOverrides": exact,
            },
        )
        model = onnx.load(file)
    _take_shapes_in_int8(model.graph)
    model.metadata_props.add(key=SEVEN_BITS, value="true")
    return model.SerializeToString()


def _int8_nodes(graph: onnx.GraphProto) -> list[str]:
    """The names of the heavy layers, and of the nodes that only move their maps' values about."""
    names, maps = [], set()
    for node in graph.node:
        is_move = node.op_type in _MOVES and node.input[0] in maps
        if is_move or (node.op_type in _OPERATIONS and _CONVOLUTIONAL.match(node.name)):
            names.append(node.name)
            maps.update(node.output)
        elif node.op_type in _PRODUCTS and _LINEAR.match(node.name):
            names.append(node.name)
    return names


def _take_shapes_in_int8(graph: onnx.GraphProto) -> None:
    """Stop maps from being converted to floats only to have their shapes read."""
    sources = {x.output[0]: x.input[0] for x in graph.node if x.op_type == "DequantizeLinear"}
    for node in graph.node:
        if node.op_type == "Shape":
            node.input[0] = sources.get(node.input[0], node.input[0])


def _ap(graph: bytes, dataset_name: str, settings: Settings) -> float:
    """The AP of the network's own boxes, as the trainer measures it."""
    backend, truth = OnnxBackend(graph, threads=0), dataset_pages(dataset_name)
    detector = Detector(lambda threads: backend, 1, settings, AP_THRESHOLD, tidy=False)
    found = [detector.find(page.file_name) for page in truth.pages]
    return Matches(truth, found).average_precision()["AP"] or 0.0
