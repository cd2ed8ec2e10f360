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
_NEAR_TIES = 0.15  # the share of regions that rounding may swap for others in top-k and NMS
_CHECKED_SIZES = (333, 401), (520, 290), (190, 610)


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
    """Something like a page: columns of short paragraphs of dark, broken lines."""
    noise = torch.rand(height, width, generator=torch.Generator().manual_seed(0))
    ys, xs = torch.arange(height)[:, None], torch.arange(width)
    ink = (noise > 0.5) & (ys % 11 < 6) & (ys % 55 > 21) & (xs % 140 > 35)
    return (~ink * 255).to(torch.uint8)[:, :, None].repeat(1, 1, 3)


@torch.no_grad()
def check_graph(detector: Deployed, graph: bytes) -> None:
    """Raise unless the graph gives torch's regions, on pages of other sizes than the traced one."""
    pages = [_stripes(*size) for size in _CHECKED_SIZES]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        outputs = [session.run(None, {"page": page.numpy()}) for page in pages]
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise NotTraceable(str(error).splitlines()[0]) from error
    unmatched: list[bool] = []
    for page, found in zip(pages, outputs, strict=True):
        # One row for each region: its box in hundreds of pixels, and its scores.
        rows = (np.hstack([boxes[:, 0] / 100, scores]) for boxes, scores in (found, detector(page)))
        gaps = cdist(*rows, "chebyshev")
        for axis in (0, 1):
            unmatched.extend(gaps.min(axis, initial=np.inf) > _TOLERANCE)
    if sum(unmatched) > _NEAR_TIES * len(unmatched):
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
