"""Pooling by bilinear samples of one feature map: around each box's sides, or evenly across it."""

import torch
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn
from torch.nn import functional as F

from graphkd_d2.modeling.batching import page_numbers


def side_steps(boxes: Tensor) -> Tensor:
    """The (R, 2) horizontal and vertical spacing of the samples around (R, 4) boxes' sides.

    It is the square root of the box's size: 3 pixels across a line of text, and 20 along it.
    """
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1).sqrt()


def page_extent(size: tuple[int, int] | Tensor, like: Tensor) -> Tensor:
    """An image's (height, width), which is a tensor while tracing, as (w, h, w, h)."""
    return (size if isinstance(size, Tensor) else torch.tensor(size)).to(like)[[1, 0, 1, 0]]


def clip_to_page(boxes: Tensor, size: tuple[int, int] | Tensor) -> Tensor:
    """Clip (R, 4) boxes to an image of that height and width."""
    return boxes.relu().minimum(page_extent(size, boxes))


class SidePooler(nn.Module):
    """A 7x7 grid on one fine map: three samples around each side, and one in the middle.

    It replaces ``ROIPooler``, whose even bins are 60 pixels wide on a paragraph, never look
    outside the box, and are slow to differentiate on a CPU.
    """

    SIZE = 7

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, features: list[Tensor], box_lists: list[Boxes]) -> Tensor:
        """Sample the one (N, C, H, W) map for each page's boxes, into (R, C, 7, 7)."""
        boxes = torch.cat([page.tensor for page in box_lists])
        along = boxes.new_tensor([0, 0, 0, 0.5, 1, 1, 1])
        around = boxes.new_tensor([-1, 0, 1, 0, -1, 0, 1])
        points = _between_sides(boxes, along) + side_steps(boxes)[:, :, None] * around
        return _sample(features[0], points / self.stride, box_lists).permute(0, 3, 1, 2)


def pool_evenly(level: Tensor, stride: int, box_lists: list[Boxes], size: int) -> Tensor:
    """RoIAlign with one sample in each bin, whose gradient is fast on a CPU.

    Args:
        level: An (N, C, H, W) map of that stride.
        box_lists: Each page's boxes, R in all.

    Returns:
        (R, size, size, C) features.
    """
    boxes = torch.cat([page.tensor for page in box_lists])
    centres = (torch.arange(size, device=boxes.device) + 0.5) / size
    return _sample(level, _between_sides(boxes / stride, centres), box_lists)


def _between_sides(boxes: Tensor, shares: Tensor) -> Tensor:
    """(R, 2, S): the x and the y at each of S shares of the way across and down (R, 4) boxes."""
    first, last = boxes[:, :, None].split(2, dim=1)
    return first * (1 - shares) + last * shares


def _sample(level: Tensor, points: Tensor, box_lists: list[Boxes]) -> Tensor:
    """(R, S, S, C) samples on the grids that (R, 2, S) points span, in the map's own units."""
    _, _, height, width = level.shape
    channels, size = int(level.shape[1]), int(points.shape[2])  # constants in a trace
    # For each point, the cells on either side of it and their weights: (R, 2, S, 2).
    last = torch._shape_as_tensor(level)[[3, 2]].to(points).view(2, 1, 1) - 1
    points = (points[..., None] - 0.5).relu().minimum(last)
    cells = points.floor() + points.new_tensor([0, 1])
    x_weights, y_weights = (1 - (points - cells).abs()).split(1, dim=1)
    columns, rows = cells.minimum(last).long().split(1, dim=1)
    table = level.permute(0, 2, 3, 1).reshape(-1, channels)

    if torch.jit.is_tracing():
        # One page. ONNX would make a loop of embedding_bag, so each row of a grid is a matrix
        # product with the 4 S cells around it.
        cells = rows.view(-1, 2 * size, 1) * width + columns.view(-1, 1, 2 * size)
        own_cells = torch.eye(size).repeat_interleave(2, dim=1).repeat(1, 2)
        weights = y_weights.view(-1, 2 * size, 1) * x_weights.view(-1, 1, 2 * size)
        samples = (weights.view(-1, 1, 4 * size) * own_cells) @ table[cells.view(-1, 4 * size)]
        return samples.view(-1, size, size, channels)

    rows = rows + page_numbers(box_lists, rows.device).view(-1, 1, 1, 1) * height
    cells = rows.view(-1, size, 1, 2, 1) * width + columns.view(-1, 1, size, 1, 2)
    weights = y_weights.view(-1, size, 1, 2, 1) * x_weights.view(-1, 1, size, 1, 2)
    table = table.float() if table.is_cuda else table  # CUDA lacks the bfloat16 gradient
    weights = weights.view(-1, 4).to(table)
    samples = F.embedding_bag(cells.view(-1, 4), table, mode="sum", per_sample_weights=weights)
    return samples.view(-1, size, size, channels)


def pool_in_float32(model: nn.Module) -> None:
    """Detectron2's RoIAlign casts boxes to its map's type, and bfloat16 rounds 602 to 604."""
    for module in model.modules():
        if isinstance(module, ROIPooler):
            module.register_forward_pre_hook(_float_maps)


def _float_maps(module: nn.Module, args: tuple) -> tuple:
    return [level.float() for level in args[0]], *args[1:]
