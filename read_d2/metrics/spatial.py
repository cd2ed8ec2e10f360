"""Overlap and alignment, as READ and as LayoutGAN++ (Kikuchi et al. 2021) define them."""

from collections.abc import Sequence

import numpy as np

from read_d2.metrics.pairs import Floats, stack_boxes
from read_d2.pages.layout import Layout

NAMES = ("overlap_read", "overlap_layoutgan", "alignment_read", "alignment_layoutgan")
_BLOCK_PAIRS = 1 << 15


def spatial_metrics(pages: Sequence[Layout]) -> dict[str, Floats]:
    """Return one value a page for each of ``NAMES``. A page of under two boxes has 0 for all.

    - ``overlap_read``: the summed intersections of all pairs, as a share of the page.
    - ``overlap_layoutgan``: each box's intersections over its own area, averaged.
    - ``alignment_read``: the smaller standard deviation of the left or the centre x.
    - ``alignment_layoutgan``: the mean of -log(1 - d), d being a box's smallest gap to another
      on any of left, centre, right, top, middle and bottom.
    """
    boxes, counts = stack_boxes(pages)
    starts = np.cumsum(counts) - counts
    values = np.zeros((len(NAMES), len(pages)))
    for count in np.unique(counts[counts > 1]):
        group = np.flatnonzero(counts == count)
        step = max(1, _BLOCK_PAIRS // count**2)
        for block in np.split(group, range(step, len(group), step)):
            edges = boxes.T[:, starts[block, None] + np.arange(count)]
            values[:, block] = (*_overlaps(edges), *_alignments(edges))
    return dict(zip(NAMES, values, strict=True))


def _overlaps(edges: Floats) -> tuple[Floats, Floats]:
    """``edges`` is (4, pages, boxes), here and below."""
    low, high = edges[:2, :, :, None], edges[2:, :, :, None]
    sides = np.minimum(high, high.swapaxes(2, 3)) - np.maximum(low, low.swapaxes(2, 3))
    width, height = sides.clip(min=0)
    shared = (width * height * ~np.eye(edges.shape[2], dtype=bool)).sum(2)
    areas = (edges[2:] - edges[:2]).prod(0)
    return shared.sum(1) / 2, (shared / np.where(areas > 0, areas, 1)).mean(1)


def _alignments(edges: Floats) -> tuple[Floats, Floats]:
    centres = (edges[:2] + edges[2:]) / 2
    lines = np.concatenate([edges, centres])
    order = lines.argsort(2)
    steps = np.diff(np.take_along_axis(lines, order, 2), prepend=-np.inf, append=np.inf)
    gaps = np.empty_like(lines)
    np.put_along_axis(gaps, order, np.minimum(steps[..., :-1], steps[..., 1:]), 2)
    gap = gaps.min(0).clip(max=1 - 1e-6)  # Only boxes off the page are a whole page apart.
    return np.minimum(edges[0].std(1), centres[0].std(1)), -np.log1p(-gap).mean(1)
