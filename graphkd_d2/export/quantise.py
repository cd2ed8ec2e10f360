"""Int8 layers for the ONNX file, where they keep the AP."""

import random
import re
import tempfile
from pathlib import Path

import onnx
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from graphkd_d2.data.mapper import EvaluationMapper
from graphkd_d2.evaluation.scores import score_detector
from graphkd_d2.export.onnx_graph import to_fp16
from graphkd_d2.export.onnx_stem import widen_stem
from graphkd_d2.inference.backends import OnnxBackend
from graphkd_d2.inference.detector import Detector
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.records import dataset_pages

MAX_LOSS = 0.5
_CALIBRATION_PAGES = 32
_OPERATIONS, _PRODUCTS = ["Conv", "Add", "Relu"], ["MatMul", "Gemm"]
# The pyramid's sums, the attention between cells, the boxes and the scores stay in float32.
_CONVOLUTIONAL = re.compile(
    r"/backbone/(body|bottom_up|lateral|fuse|fpn)|/proposal_generator/towers"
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
    nodes = widen_stem(model.graph)
    nodes += [
        node.name
        for kinds, parts in ((_OPERATIONS, _CONVOLUTIONAL), (_PRODUCTS, _LINEAR))
        for node in model.graph.node
        if node.op_type in kinds and parts.match(node.name)
    ]
    _unshare_weights(model.graph, set(nodes))
    add_pre_process_metadata(model)  # torch's exporter has folded the norms already
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "int8.onnx")
        quantize_static(
            model,
            file,
            _Pages(cfg),
            op_types_to_quantize=[*_OPERATIONS, *_PRODUCTS, "Reshape", "Transpose"],
            nodes_to_quantize=nodes,
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            extra_options={"OpTypesToExcludeOutputQuantization": _PRODUCTS},
        )
        return file.read_bytes()


def _unshare_weights(graph: onnx.GraphProto, names: set[str]) -> None:
    """Copy the tensors of a layer that runs twice: without VNNI, ONNX Runtime refuses to share."""
    stored, seen = {tensor.name: tensor for tensor in graph.initializer}, set()
    for node in (node for node in graph.node if node.name in names and node.op_type in _PRODUCTS):
        for index, name in enumerate(node.input):
            if name in stored and name in seen:
                copy = graph.initializer.add()
                copy.CopyFrom(stored[name])
                copy.name = node.input[index] = f"{node.name}/{name}"
            seen.add(name)


def _ap(graph: bytes, dataset_name: str, settings: Settings) -> float:
    backend = OnnxBackend(graph, threads=0)
    detector = Detector(lambda threads: backend, 1, settings, score_threshold=0.01)
    return score_detector(detector.find, dataset_pages(dataset_name))["bbox"]["AP"]
