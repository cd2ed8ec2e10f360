"""The first convolution of an ONNX graph, in a shape that is quick in int8.

ONNX Runtime's fast kernel wants the input channels in fours, so on three colours this one layer
takes a quarter of a small backbone's time. Four pixels in a row are twelve channels, though, and
the same sums can be written over those.
"""

from itertools import product

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_USUAL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "dilations": [1, 1]}


def widen_stem(graph: onnx.GraphProto) -> list[str]:
    """Rewrite a 3x3 stem of stride 2 and its ReLU, for pages padded to a multiple of four.

    Returns the names of the new nodes that only move values; none if the stem is of another kind.
    """
    conv = next(node for node in graph.node if node.op_type == "Conv")
    readers = [node for node in graph.node if conv.output[0] in node.input]
    shape = {attribute.name: list(attribute.ints) for attribute in conv.attribute}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    tensors = [numpy_helper.to_array(stored[name]) for name in conv.input[1:] if name in stored]
    if (
        not _USUAL.items() <= shape.items()
        or [node.op_type for node in readers] != ["Relu"]
        or len(tensors) != 2
        or tensors[0].shape[1] != 3
    ):
        return []
    (relu,), (weight, bias), name = readers, tensors, conv.name

    def constant(part: str, values: NDArray) -> str:
        graph.initializer.append(numpy_helper.from_array(values, f"{name}/{part}"))
        return f"{name}/{part}"

    def regroup(part: str, source: str, channels: int, target: str) -> list[onnx.NodeProto]:
        """Cut each row of pixels into cells of so many channels, which is free channels-last."""
        rows, cells = f"{name}/{part}/rows", f"{name}/{part}/cells"
        size = constant(f"{part}/size", np.array([0, 0, -1, channels], np.int64))
        return [
            helper.make_node("Transpose", [source], [rows], rows, perm=[0, 2, 3, 1]),
            helper.make_node("Reshape", [rows, size], [cells], cells),
            helper.make_node("Transpose", [cells], [target], f"{name}/{part}", perm=[0, 3, 1, 2]),
        ]

    before = regroup("before", conv.input[0], 12, f"{name}/quads")
    after = regroup("after", f"{name}/pairs", len(bias), relu.output[0])
    inputs = [
        f"{name}/quads",
        constant("weight", _wide(weight)),
        constant("bias", np.tile(bias, 2)),
    ]
    wide = helper.make_node("Conv", inputs, conv.output, name, strides=[2, 1], pads=[1, 1, 1, 0])
    nodes = [*before, wide, helper.make_node("Relu", conv.output, [f"{name}/pairs"], relu.name)]
    start = list(graph.node).index(conv)
    for old in conv.input[1:]:
        graph.initializer.remove(stored[old])
    graph.node.remove(conv)
    graph.node.remove(relu)
    for node in reversed(nodes + after):
        graph.node.insert(start, node)
    return [node.name for node in after]


def _wide(weight: NDArray) -> NDArray:
    """(O, 3, 3, 3) to (2 O, 12, 3, 2): two outputs from their four pixels and the four before."""
    wide = np.zeros((2, len(weight), 4, 3, 3, 2), weight.dtype)
    for output, column in product(range(2), range(3)):
        cell, pixel = divmod(3 + 2 * output + column, 4)
        wide[output, :, pixel, :, :, cell] = weight[..., column]
    return wide.reshape(-1, 12, 3, 2)
