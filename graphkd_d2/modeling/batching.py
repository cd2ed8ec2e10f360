"""Work on the boxes of all a batch's pages at once.

On a GPU, a loop over the pages costs more than the network, since each of its small operations is
launched and waited for by Python. So boxes are concatenated, with the number of each one's page.
"""

from collections.abc import Sized
from typing import NamedTuple

import torch
from detectron2.structures import Instances
from torch import Tensor
from torch.nn import functional as F


class Truth(NamedTuple):
    """The T ground-truth boxes of a batch, page after page."""

    boxes: Tensor  # (T, 4)
    classes: Tensor  # (T,)
    pages: Tensor  # (T,)

    @classmethod
    def of(cls, targets: list[Instances]) -> "Truth":
        boxes = torch.cat([page.gt_boxes.tensor for page in targets])
        classes = torch.cat([page.gt_classes for page in targets])
        return cls(boxes, classes, page_numbers(targets, boxes.device))


def page_numbers(pages: list[Sized], device: torch.device) -> Tensor:
    """For each item of some lists, in turn, the index of its list."""
    return torch.repeat_interleave(torch.tensor([len(page) for page in pages])).to(device)


def page_extents(sizes: list[tuple[int, int]], like: Tensor) -> Tensor:
    """(N, 4): each page's (height, width) as (w, h, w, h)."""
    return like.new_tensor([(width, height) * 2 for height, width in sizes])


def ranks_within(groups: Tensor) -> Tensor:
    """For each of (n,) group numbers, how many equal ones come before it."""
    ordered, order = groups.sort(stable=True)
    ranks = torch.arange(len(groups), device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.empty_like(ranks).scatter_(0, order, ranks)


def group_by_page(pages: Tensor, count: int) -> tuple[Tensor, list[int]]:
    """The stable order that sorts (n,) page numbers, and how often each of ``count`` occurs."""
    return pages.argsort(stable=True), pages.bincount(minlength=count).tolist()


def paired_ious(boxes: Tensor, others: Tensor) -> Tensor:
    """The (n, m) IoUs of each of (n, 4) boxes with its own row of (n, m, 4) others."""
    (x0, y0, x1, y1), (u0, v0, u1, v1) = boxes.T[:, :, None], others.unbind(dim=2)
    shared = (x1.minimum(u1) - x0.maximum(u0)).relu_() * (y1.minimum(v1) - y0.maximum(v0)).relu_()
    return shared / ((x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - shared).clamp_(min=1e-6)


class BoxMatcher:
    """Finds the true box that each of a batch's boxes overlaps most."""

    def __init__(self, targets: list[Instances]) -> None:
        self.truth = truth = Truth.of(targets)
        # An empty box at the end pads each page's rows to one length.
        self._boxes, self._classes = F.pad(truth.boxes, (0, 0, 0, 1)), F.pad(truth.classes, (0, 1))
        counts = torch.tensor([len(page) for page in targets])
        slots = torch.arange(max(int(counts.max()), 1))
        rows = (slots + (counts.cumsum(0) - counts)[:, None]).where(slots < counts[:, None], -1)
        self._rows = rows.to(truth.boxes.device) % len(self._boxes)

    def __call__(
        self, boxes: Tensor, pages: Tensor, iou: float, background: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For (R, 4) boxes on (R,) pages: their labels, their nearest true boxes, and those rows.

        A box that overlaps none by ``iou`` is labelled ``background``.
        """
        ious, best = paired_ious(boxes, self._boxes[self._rows][pages]).max(dim=1)
        rows = self._rows[pages, best]
        return self._classes[rows].where(ious >= iou, background), self._boxes[rows], rows
