"""A page as READ's binary tree.

Every merge joins one leaf to what has been merged so far, so the tree is a chain, held as arrays.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from read_d2.generator.order import ORDERS
from read_d2.generator.relations import BELOW, Relation, relate
from read_d2.pages.layout import Layout

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Reference = Literal["union", "previous"]

_PAGE = np.array([0.0, 0.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The leaves of one page in merge order, with the page scaled to the unit square.

    Attributes:
        labels: (n,)
        sizes: (n, 2) widths and heights.
        relations: (n,) of each leaf to its reference. The first is enclosed by the page.
        offsets: (n, 2) from the reference's nearest corner to the leaf's top left.
        reference: The union of all earlier leaves, as in the paper, or the previous leaf.
        order: (n,) each leaf's index in the page that it came from.
    """

    labels: Integers
    sizes: Floats
    relations: Integers
    offsets: Floats
    reference: Reference
    order: Integers
    width: float
    height: float

    @classmethod
    def from_layout(
        cls, page: Layout, order: str = "rows", reference: Reference = "union"
    ) -> "Hierarchy":
        """Build the tree, taking the boxes by ``"rows"`` or by ``"columns"``."""
        indices = ORDERS[order](page.unit_boxes)
        boxes = earlier = page.unit_boxes[indices]
        if reference == "union":
            earlier = np.hstack(
                [np.minimum.accumulate(boxes[:, :2]), np.maximum.accumulate(boxes[:, 2:])]
            )
        references = np.vstack([_PAGE, earlier])[:-1]
        relations = relate(references, boxes)
        relations[:1] = Relation.ENCLOSED
        offsets = boxes[:, :2] - _corner(references, relations)
        sizes = boxes[:, 2:] - boxes[:, :2]
        labels = page.labels[indices]
        return cls(labels, sizes, relations, offsets, reference, indices, page.width, page.height)

    def __len__(self) -> int:
        return len(self.labels)

    def unit_boxes(self) -> Floats:
        """Return the (n, 4) boxes in merge order."""
        return place(self.sizes[None], self.relations[None], self.offsets[None], self.reference)[0]

    def to_layout(self) -> Layout:
        """Return the page that the tree was built from."""
        back = np.argsort(self.order)
        boxes = self.unit_boxes()[back] * np.tile((self.width, self.height), 2)
        return Layout(boxes, self.labels[back], self.width, self.height)


def place(sizes: Floats, relations: Integers, offsets: Floats, reference: Reference) -> Floats:
    """Turn the (pages, leaves, ...) arrays of several trees into (pages, leaves, 4) unit boxes."""
    boxes = np.empty((*relations.shape, 4))
    references = np.tile(_PAGE, (len(boxes), 1))
    for step in range(boxes.shape[1]):
        low = _corner(references, relations[:, step]) + offsets[:, step]
        high = low + sizes[:, step]
        boxes[:, step] = np.hstack([low, high])
        if step and reference == "union":
            low, high = np.minimum(low, references[:, :2]), np.maximum(high, references[:, 2:])
        references = np.hstack([low, high])
    return boxes


def _corner(references: Floats, relations: Integers) -> Floats:
    x0, y0, x1, y1 = references.T
    x, y = np.where(relations == Relation.RIGHT, x1, x0), np.where(_IS_BELOW[relations], y1, y0)
    return np.stack([x, y], 1)


_IS_BELOW = np.array([relation in BELOW for relation in Relation])
