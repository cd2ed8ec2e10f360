"""The first convolution of an ONNX graph, in a form that is quick in int8.

ONNX Runtime's fast kernel wants the input channels in fours, so on three colours this one layer
takes a quarter of a small backbone's time. Four pixels in a row are twelve channels, though, and
the same sums can be written over those. The page's bytes are already 8-bit values, so with the
normalisation folded into the weights they need never be converted to floats.
"""

from itertools import product
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_USUAL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "dilations": [1, 1]}


PIXELS = "stem/pixels"
"""The tensor that the rewritten convolution reads: the page's bytes, less their zero point."""


def zero_point(mean: NDArray) -> NDArray[np.uint8]:
    """The one byte that stands for the mean colour, and so for padding."""
    return np.array(np.median(mean).round(), np.uint8)


def widen_stem(graph: onnx.GraphProto, mean: NDArray, std: NDArray) -> bool:
    """Rewrite a 3x3 stem of stride 2 and its ReLU, for pages padded to a multiple of four.

    Args:
        graph: Of a ``Deployed`` detector. It is changed in place.
        mean, std: The (3,) statistics by which that normalises pixels.

    Returns:
        Whether the stem was of that kind. The new nodes' names begin with "stem/".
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
        return False
    (relu,), (weight, bias), nodes = readers, tensors, list[onnx.NodeProto]()
    weight = (weight / std[:, None, None]).astype(np.float32)
    bias = bias + weight.sum(axis=(2, 3)) @ (zero_point(mean) - mean).astype(np.float32)

    def add(kind: str, *inputs: str | NDArray, output: str = "", **attributes: Any) -> str:
        """Append a node, whose inputs are tensors' names or constants. Returns its output."""
        name, names = f"stem/{len(nodes)}", list[str]()
        for value in inputs:
            names.append(value if isinstance(value, str) else f"{name}/{len(names)}")
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(value, names[-1]))
        nodes.append(helper.make_node(kind, names, [output or name], name, **attributes))
        return output or name

    def regroup(pixels: str, channels: int, output: str = "") -> str:
        """Cut each row of a channels-last map into cells of so many channels, which is free."""
        cells = add("Reshape", pixels, np.array([0, 0, -1, channels], np.int64))
        return add("Transpose", cells, output=output, perm=[0, 3, 1, 2])

    padding = next(node for node in graph.node if node.op_type == "Pad").input[1]
    page = add("Pad", graph.input[0].name, padding, zero_point(mean))
    quads = regroup(add("Unsqueeze", page, np.zeros(1, np.int64)), 12)
    add("DequantizeLinear", quads, np.ones((), np.float32), zero_point(mean), output=PIXELS)
    pairs = add("Conv", PIXELS, _wide(weight), np.tile(bias, 2), strides=[2, 1], pads=[1, 1, 1, 0])
    regroup(add("Transpose", add("Relu", pairs), perm=[0, 2, 3, 1]), len(bias), relu.output[0])

    start = list(graph.node).index(conv)
    graph.node.remove(conv)
    graph.node.remove(relu)
    for node in reversed(nodes):
        graph.node.insert(start, node)
    return True


def _wide(weight: NDArray) -> NDArray:
    """(O, 3, 3, 3) to (2 O, 12, 3, 2): two outputs from their four pixels and the four before."""
    wide = np.zeros((2, len(weight), 4, 3, 3, 2), weight.dtype)
    for output, column in product(range(2), range(3)):
        cell, pixel = divmod(3 + 2 * output + column, 4)
        wide[output, :, pixel, :, :, cell] = weight[..., column]
    return wide.reshape(-1, 12, 3, 2)
