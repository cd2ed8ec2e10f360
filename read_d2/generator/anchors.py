"""Where the edges of the next box are likely to lie, given the boxes before it.

A box is drawn edge by edge: left, right, top, bottom. Each edge has a table of anchors, such as
"the previous box's left edge" or "just below whatever is above". The network picks one and
places the edge near it. Stored generators depend on these tables and their order.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from read_d2.generator.batch import MIN_SIZE
from read_d2.generator.network import choose

WINDOW = 32
"""How many earlier boxes a box can see."""
EDGES = (0, 2, 1, 3)
"""The columns of a box, in the order in which they are drawn."""
_EXACT, _NEAR, _LOOSE, _FREE = 0.002, 0.01, 0.04, 0.15  # spreads, as shares of the page
_MIN_SCALE = 2e-4

Row = tuple[Tensor, float, float]  # an anchor: an (n,) edge, an offset from it, and a spread


class Anchors(NamedTuple):
    """The anchors of one edge of n boxes.

    Attributes:
        positions: (n, anchors)
        spreads: (anchors,) the scale of the offsets from each.
        least: (n, 1) the smallest value that the edge may take; the greatest is 1.
        clues: (n, clues) positions and lengths for the network to look at.
    """

    positions: Tensor
    spreads: Tensor
    least: Tensor
    clues: Tensor


class Surroundings:
    """The earlier boxes of n boxes about to be drawn.

    Args:
        boxes: (n, window, 4), latest first, padded with zeros.
        labels: (n, window), padded with -1.
        label: (n,) the class of the box to be drawn.
    """

    def __init__(self, boxes: Tensor, labels: Tensor, label: Tensor) -> None:
        self._boxes, self._present = boxes, labels >= 0
        self._x0, self._y0, self._x1, self._y1 = boxes.permute(2, 0, 1).contiguous()
        self._previous, self._second = boxes[:, 0].T, boxes[:, 1].T
        self._twin = self._best(labels == label[:, None])
        self._zero = torch.zeros(len(boxes))
        # The column that the previous box is in: the widest of the last few boxes across it.
        widths = self._x1 - self._x0
        across = self._across(self._previous[0], self._previous[2])
        self._column = self._best((widths * across)[:, :4])
        self._leftmost = self._x0.masked_fill(~self._present, 1).amin(1) * self._present[:, 0]
        self._rightmost, self._lowest = self._x1.amax(1), self._y1.amax(1)

    def anchors(self, drawn: list[Tensor]) -> Anchors:
        """Return the anchors of the edge that follows the (n,) edges drawn so far."""
        table = (self._left, self._right, self._top, self._bottom)[len(drawn)]
        rows, clues = table(*drawn)
        bases, offsets, spreads = zip(*rows, strict=True)
        least = drawn[-1] + MIN_SIZE / 2 if len(drawn) % 2 else self._zero
        positions = torch.stack(bases, 1) + torch.tensor(offsets)
        return Anchors(positions, torch.tensor(spreads), least[:, None], torch.stack(clues, 1))

    def _best(self, scores: Tensor) -> Tensor:
        """Return (4, n): the latest of the boxes with the best score, or else the previous box."""
        return self._boxes[torch.arange(len(scores)), scores.float().argmax(1)].T

    def _across(self, left: Tensor, right: Tensor) -> Tensor:
        """Return which boxes share part of a span of x."""
        slack = ((right - left) * 0.15)[:, None]
        return (self._x1 > left[:, None] + slack) & (self._x0 < right[:, None] - slack)

    def _left(self) -> tuple[list[Row], list[Tensor]]:
        previous, second, twin, column = self._previous, self._second, self._twin, self._column
        aligned = (previous[0], second[0], twin[0], column[0], self._leftmost)
        rows = [(edge, 0.0, _EXACT) for edge in aligned] + [
            (previous[0], 0.0, _NEAR),
            (column[0], 0.03, _LOOSE),
            (previous[2], 0.02, _NEAR),
            (column[2], 0.02, _NEAR),
            (self._rightmost, 0.02, _NEAR),
            (self._rightmost, -0.04, _LOOSE),
            ((column[0] + column[2]) / 2, -0.05, _LOOSE),
            (self._zero, 0.1, _LOOSE),
            (self._zero, 0.48, _LOOSE),
            (self._zero, 0.3, _FREE),
            (self._zero, 0.8, _FREE),
        ]
        clues = [edge - previous[0] for edge in aligned[1:]]
        return rows, [*clues, previous[0], previous[2], column[2], self._rightmost, self._lowest]

    def _right(self, left: Tensor) -> tuple[list[Row], list[Tensor]]:
        previous, twin, column = self._previous, self._twin, self._column
        widths = self._x1 - self._x0
        above = self._best((widths * self._across(left, left + 0.05))[:, :6])
        aligned = (
            previous[2],
            twin[2],
            above[2],
            self._rightmost,
            left + twin[2] - twin[0],
            left + column[2] - column[0],
            column[0] + column[2] - left,
            1 - left,
        )
        rows = [(edge, 0.0, _EXACT) for edge in aligned] + [
            (above[2], -0.01, _NEAR),
            (left + column[2] - column[0], 0.0, _NEAR),
            (1 - self._leftmost, 0.0, _LOOSE),
            (self._zero, 0.49, _LOOSE),
            (self._zero, 0.9, _LOOSE),
            (left, 0.02, _NEAR),
            (left, 0.1, _LOOSE),
            (left, 0.3, _FREE),
        ]
        clues = [edge - left for edge in aligned[:6]]
        return rows, [*clues, left, left - previous[0], left - twin[0], left - column[2]]

    def _top(self, left: Tensor, right: Tensor) -> tuple[list[Row], list[Tensor]]:
        previous, second = self._previous, self._second
        skyline = (self._y1 * self._across(left, right)).amax(1)
        # The highest box that would stand beside this one: the top of the last column.
        beside = self._best((2 - self._y0) * (self._present & (self._y0 >= skyline[:, None])))
        gap = (previous[1] - second[3]).clamp(0, 0.1)
        rows = [
            (previous[1], 0.0, _EXACT),
            (beside[1], 0.0, _EXACT),
            (skyline + gap, 0.0, _EXACT),
            (skyline, 0.003, _EXACT),
            (skyline, 0.012, 2 * _EXACT),
            (skyline, 0.025, _NEAR),
            (skyline, 0.08, _LOOSE),
            (previous[3], 0.015, _NEAR),
            (self._lowest, 0.02, _NEAR),
            (beside[1], 0.0, _LOOSE),
            (self._zero, 0.07, 2 * _NEAR),
            (self._zero, 0.94, 2 * _NEAR),
            (self._zero, 0.4, _FREE),
        ]
        clues = [left, right, right - left, right - previous[2], right - self._rightmost, gap]
        return rows, [*clues, skyline, previous[3] - skyline, beside[1] - skyline]

    def _bottom(self, left: Tensor, right: Tensor, top: Tensor) -> tuple[list[Row], list[Tensor]]:
        previous, twin = self._previous, self._twin
        blocking = self._across(left, right) & (self._y0 > top[:, None])
        floor = self._y0.masked_fill(~blocking, 1).amin(1)
        lengths = (twin[3] - twin[1], previous[3] - previous[1], self._lowest - top)
        rows = [(top + length, 0.0, _EXACT) for length in lengths] + [
            (top, 0.012, _EXACT),
            (top, 0.028, 2 * _EXACT),
            (top, 0.05, _NEAR),
            (top, 0.08, _LOOSE),
            (top, 0.15, _LOOSE),
            (top, 0.35, _FREE),
            (floor, -0.02, _NEAR),
            (self._zero, 0.9, 2 * _NEAR),
        ]
        return rows, [*lengths, top, 1 - top, floor - top, top - previous[3], right - left]


class EdgeMixture:
    """The distribution of one edge: logistic components at its anchors, cut off at its bounds.

    Args:
        outputs: (n, 3 * anchors) from the network: the components' weights, offsets and scales.
    """

    def __init__(self, outputs: Tensor, anchors: Anchors) -> None:
        logits, offsets, scales = outputs.chunk(3, 1)
        self._least = anchors.least
        self._log_weights = logits.log_softmax(1)
        self._means = anchors.positions + anchors.spreads * offsets
        self._scales = _MIN_SCALE + anchors.spreads / 2 * scales.clamp(-8, 4).exp()

    def log_density(self, values: Tensor) -> Tensor:
        """Return (n,) for (n,) values."""
        distances = ((values[:, None] - self._means) / self._scales).abs()
        # Bounded, because exponentials that underflow are many times slower.
        tails = 2 * F.softplus(-distances.clamp(max=30))
        terms = self._log_weights - distances - tails - self._scales.log()
        terms = torch.maximum(terms, terms.detach().amax(1, keepdim=True) - 30)
        low, high = self._cumulative_at_bounds(self._scales)
        mass = (self._log_weights.exp() * (high - low)).sum(1)
        return terms.logsumexp(1) - (mass + 1e-3).log()

    def sample(self, temperature: float, rng: torch.Generator) -> Tensor:
        """Draw (n,) values, nearer to the likeliest anchors at a temperature below 1."""
        scales = self._scales * temperature
        low, high = self._cumulative_at_bounds(scales)
        chosen = choose((self._log_weights / temperature).softmax(1) * (high - low), rng)[:, None]
        mean, scale, low, high = (x.gather(1, chosen) for x in (self._means, scales, low, high))
        quantile = low + (high - low) * torch.rand(low.shape, generator=rng)
        return torch.maximum((mean + scale * quantile.logit(1e-6)).clamp(max=1), self._least)[:, 0]

    def _cumulative_at_bounds(self, scales: Tensor) -> tuple[Tensor, Tensor]:
        low, high = (((x - self._means) / scales).clamp(-20, 20) for x in (self._least, 1))
        return low.sigmoid(), high.sigmoid()
