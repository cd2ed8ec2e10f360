"""Pooling by bilinear samples of one feature map: around each box's sides, or evenly across it."""

from functools import reduce
from operator import add

import torch
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes
from torch import Tensor, nn
from torch.nn import functional as F


def side_steps(boxes: Tensor) -> Tensor:
    """The (R, 2) horizontal and vertical spacing of the samples around (R, 4) boxes' sides.

    It is the square root of the box's size: 3 pixels across a line of text, and 20 along it.
    """
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1).sqrt()


def page_extent(size: tuple[int, int] | Tensor, like: Tensor) -> Tensor:
    """An image's (height, width), which is a tensor while tracing, as (w, h, w, h)."""
    return (size if isinstance(size, Tensor) else torch.tensor(size)).to(like).flip(0).repeat(2)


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
    return boxes[:, :2, None] * (1 - shares) + boxes[:, 2:, None] * shares


def _sample(level: Tensor, points: Tensor, box_lists: list[Boxes]) -> Tensor:
    """(R, S, S, C) samples on the grids that (R, 2, S) points span, in the map's own units."""
    _, channels, height, width = level.shape
    pages = [torch.full_like(b.tensor[:, 0], i).long() for i, b in enumerate(box_lists)]
    columns, column_weights = _neighbours(points[:, 0] - 0.5, width)
    rows, row_weights = _neighbours(points[:, 1] - 0.5, height)
    rows = rows + torch.cat(pages)[:, None, None] * height

    # Bilinear sampling is a weighted sum of four rows of the channels-last map.
    cells = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
    weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    table = level.permute(0, 2, 3, 1).reshape(-1, channels)
    samples = _weighted_rows(table, cells.view(-1, 4), weights.view(-1, 4))
    return samples.view(-1, points.shape[2], points.shape[2], channels)


def _weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    if torch.jit.is_tracing():  # ONNX would make a loop of embedding_bag
        return reduce(add, (table[rows[:, k]] * weights[:, k, None] for k in range(4)))
    table = table.float() if table.is_cuda else table  # CUDA lacks the bfloat16 gradient
    return F.embedding_bag(rows, table, mode="sum", per_sample_weights=weights.to(table))


def _neighbours(points: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The cells on either side of each point, and their weights; both (..., 2)."""
    last = torch.zeros_like(points) + (size - 1)  # a tensor, so that a trace follows the size
    points = points.relu().minimum(last)
    low = points.floor()
    cells = torch.stack([low, (low + 1).minimum(last)], dim=-1).long()
    return cells, torch.stack([1 - (points - low), points - low], dim=-1)


def pool_in_float32(model: nn.Module) -> None:
    """Detectron2's RoIAlign casts boxes to its map's type, and bfloat16 rounds 602 to 604."""
    for module in model.modules():
        if isinstance(module, ROIPooler):
            module.register_forward_pre_hook(_float_maps)


def _float_maps(module: nn.Module, args: tuple) -> tuple:
    return [level.float() for level in args[0]], *args[1:]
