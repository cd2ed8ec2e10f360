"""Tracing a detector into an ONNX file, and checking that the trace is true."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper
from scipy.spatial.distance import cdist

from graphkd_d2.modeling.regions import Deployed

OPSET = 17
_TOLERANCE = 0.02  # two pixels, or this much of a score
_NEAR_TIES = 0.1  # the share of regions that rounding may swap for others in top-k and NMS


class NotTraceable(Exception):
    """The detector uses an operation that ONNX lacks, or its trace gives other results."""


@torch.no_grad()
def to_onnx(detector: Deployed) -> bytes:
    """The serialised graph, for pages of any size, with weights in float32."""
    file = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # of values taken for constants, which check_graph covers
            torch.onnx.export(
                detector,
                (_stripes(270, 210),),
                file,  # type: ignore[arg-type]
                input_names=["page"],
                output_names=["boxes", "scores"],
                dynamic_axes={"page": [0, 1], "boxes": [0], "scores": [0]},
                opset_version=OPSET,
                dynamo=False,  # Detectron2's structures are written for the tracer
            )
    except RuntimeError as error:
        raise NotTraceable(str(error).splitlines()[0]) from error
    return file.getvalue()


def _stripes(height: int, width: int) -> torch.Tensor:
    """Something like a page: dark, broken lines on white."""
    noise = torch.rand(height, width, 1, generator=torch.Generator().manual_seed(0))
    ink = (noise > 0.5) & (torch.arange(height) % 47 % 11 < 6)[:, None, None]
    ink[:, : width // 8] = ink[height // 2 : height // 2 + 30] = False
    return (~ink * 255).to(torch.uint8).repeat(1, 1, 3)


@torch.no_grad()
def check_graph(detector: Deployed, graph: bytes) -> None:
    """Raise unless the graph gives torch's regions, on a page of another size than the traced."""
    page = _stripes(333, 401)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        found = session.run(None, {"page": page.numpy()})
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise NotTraceable(str(error).splitlines()[0]) from error
    # One row for each region: its box in hundreds of pixels, and its scores.
    rows = (np.hstack([boxes[:, 0] / 100, scores]) for boxes, scores in (found, detector(page)))
    gaps = cdist(*rows, "chebyshev")
    for axis in (0, 1):
        if (gaps.min(axis, initial=np.inf) > _TOLERANCE).sum() > _NEAR_TIES * gaps.shape[1 - axis]:
            raise NotTraceable("its trace does not give torch's results")


def to_fp16(graph: bytes) -> bytes:
    """Store large tensors as float16 behind a cast, which ONNX Runtime folds away on loading."""
    model = onnx.load_from_string(graph)
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.ndim > 1 and values.size > 256:
            if np.abs(values).max() > np.finfo(np.float16).max:
                continue
            cast = helper.make_node(
                "Cast", [f"{tensor.name}.half"], [tensor.name], to=onnx.TensorProto.FLOAT
            )
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), cast.input[0]))
            model.graph.node.insert(0, cast)
    return model.SerializeToString()
