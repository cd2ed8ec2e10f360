"""Pages as padded tensors, so that the networks advance all their trees one node at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from read_d2.generator.hierarchy import Hierarchy, Reference
from read_d2.metrics.pairs import stack_boxes
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

MAX_LEAVES = 500
"""The most boxes on a page that a generator learns from or makes."""
MIN_SIZE = 1 / 1024
"""The least width and height of a box, as a share of the page."""
CONDITIONS = 5
"""What a network is told of a page: log(width / height), and its stretch and shift in x and y."""


def trainable(page: Layout) -> Layout:
    """Clip a page's boxes to it. Crowds, and boxes with nothing left, are dropped."""
    if len(page) > MAX_LEAVES:
        raise InputError(
            f"page {page.file_name or page.page_id} has {len(page)} boxes; "
            f"a generator takes at most {MAX_LEAVES}"
        )
    boxes = stack_boxes([page])[0].clip(0, 1)
    kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
    if page.crowd is not None:
        kept &= ~page.crowd
    boxes[:, :2] = boxes[:, :2].clip(max=1 - 2 * MIN_SIZE)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + MIN_SIZE)
    boxes *= np.tile((page.width, page.height), 2)
    return Layout(boxes[kept], page.labels[kept], page.width, page.height)


def trainable_pages(collection: Collection) -> list[Layout]:
    """The pages that keep a box through :func:`trainable`. There must be one."""
    if pages := [page for page in map(trainable, collection.pages) if len(page)]:
        return pages
    raise InputError("no page has a box to learn from")


def page_conditions(page_sizes: np.ndarray) -> Tensor:
    """Return (pages, CONDITIONS) for undistorted pages of these widths and heights."""
    conditions = torch.zeros(len(page_sizes), CONDITIONS)
    conditions[:, 0] = torch.from_numpy(np.log(page_sizes[:, 0] / page_sizes[:, 1]))
    return conditions


@dataclass(frozen=True)
class Batch:
    """Hierarchies of one or more leaves, padded with zeros to (pages, leaves, ...)."""

    boxes: Tensor
    labels: Tensor
    relations: Tensor
    offsets: Tensor
    counts: Tensor
    conditions: Tensor

    @classmethod
    def from_pages(cls, pages: Sequence[Layout], order: str, reference: Reference) -> "Batch":
        trees = [Hierarchy.from_layout(page, order, reference) for page in pages]

        def pad(arrays: list[np.ndarray], dtype: torch.dtype) -> Tensor:
            return pad_sequence([torch.tensor(a, dtype=dtype) for a in arrays], batch_first=True)

        return cls(
            pad([tree.boxes for tree in trees], torch.float32),
            pad([tree.labels for tree in trees], torch.int64),
            pad([tree.relations for tree in trees], torch.int64),
            pad([tree.offsets for tree in trees], torch.float32),
            torch.tensor([len(tree.labels) for tree in trees]),
            page_conditions(np.array([(page.width, page.height) for page in pages])),
        )

    @property
    def mask(self) -> Tensor:
        """(pages, leaves), true for real leaves."""
        return torch.arange(self.labels.shape[1]) < self.counts[:, None]

    def select(self, pages: Tensor) -> "Batch":
        """Return some pages, padded no further than they need."""
        longest = int(self.counts[pages].max())
        per_leaf = (getattr(self, f.name)[pages, :longest] for f in fields(self)[:4])
        return Batch(*per_leaf, self.counts[pages], self.conditions[pages])  # type: ignore[call-arg]

    def jittered(self, amount: float) -> "Batch":
        """Stretch and move each page's content at random, keeping it on the page.

        The conditions record by how much. A network so learns from the distorted pages, yet
        makes undistorted ones when asked for no distortion.
        """
        low = self.boxes[..., :2].masked_fill(~self.mask[..., None], 1).amin(1, keepdim=True)
        extent = self.boxes[..., 2:].amax(1, keepdim=True) - low
        stretch, shift = (torch.rand(2, *low.shape) + torch.rand(2, *low.shape) - 1) * amount
        scale = torch.minimum(1 + stretch, 1 / extent)
        moved = low + extent * (1 - scale) / 2 + shift / 3
        moved = torch.minimum(moved, 1 - extent * scale).clamp(min=0)
        boxes = (self.boxes - low.repeat(1, 1, 2)) * scale.repeat(1, 1, 2) + moved.repeat(1, 1, 2)
        boxes = boxes * self.mask[..., None]
        offsets = torch.cat([boxes[:, :1, :2], self.offsets[:, 1:] * scale], 1)
        shift = moved - low + extent * (scale - 1) / 2
        distortion = torch.cat([8 * (scale - 1), 24 * shift], 2)[:, 0]
        conditions = torch.cat([self.conditions[:, :1], distortion], 1)
        return replace(self, boxes=boxes, offsets=offsets, conditions=conditions)
