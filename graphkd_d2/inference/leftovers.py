"""Making blocks of the words that the network's blocks leave."""

import numpy as np
from numpy.typing import NDArray

from graphkd_d2.inference.line_numbers import counting_column
from read_d2.pages.boxes import enclosing, intersections, turned
from read_d2.pages.characters import Words

_OPEN_GROUPS = 64  # a line is compared with this many of the latest groups


def leftover_blocks(
    words: Words, chosen: NDArray[np.int64], taken: NDArray
) -> list[tuple[list[int], bool]]:
    """Group words into blocks, and tell which are page furniture: watermarks and line numbers.

    Args:
        chosen: The indices of the words that have no block.
        taken: (n, 4) the blocks that there are.

    Returns:
        For each new block, the indices of its words and whether it is furniture.
    """
    numbers = counting_column(words, chosen, steps=(1, 5, 10)).tolist()
    slanted = words.angles % 90 != 0
    watermarked = bool(intersections(words.boxes[chosen[slanted[chosen]]], taken).any())
    groups = _paragraphs(words, np.setdiff1d(chosen, numbers))
    blocks = [(group, watermarked and bool(slanted[group[0]])) for group in groups]
    return [*blocks, (numbers, True)] if numbers else blocks


def _paragraphs(words: Words, chosen: NDArray[np.int64]) -> list[list[int]]:
    """Group some of the words, a line at a time. Slanted lines stay apart."""
    if not len(chosen):
        return []
    groups: list[list[int]] = []
    latest = np.empty((len(chosen), 5))  # each group's last line: its upright box, and its angle
    for line in np.split(chosen, np.flatnonzero(~words.take(chosen).on_one_line()) + 1):
        angle = words.angles[line[0]]
        left, top, right, bottom = enclosing(turned(words.boxes[line], angle // 90))
        first, size = max(len(groups) - _OPEN_GROUPS, 0), bottom - top
        x0, y0, x1, y1, angles = latest[first : len(groups)].T
        across = np.maximum(x0 - right, left - x1)
        beside = (y0 < bottom - size / 2) & (top + size / 2 < y1) & (across < 1.2 * size)
        below = (abs(top - y1) < 0.9 * size) & (across < 0) & (abs(y1 - y0 - size) < size / 4)
        below &= (x1 - x0) > 0.7 * (right - left)  # a short line ends its paragraph
        near = np.flatnonzero((beside | below) & (angles == angle) & (angle % 90 == 0))
        if not len(near):
            groups.append([])
        at = first + near[-1] if len(near) else len(groups) - 1
        groups[at] += line.tolist()
        latest[at] = left, top, right, bottom, angle
    return groups
