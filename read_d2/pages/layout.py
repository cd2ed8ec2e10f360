"""The page-of-boxes type that every other part exchanges."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Layout:
    """The labelled boxes of one page.

    Attributes:
        boxes: (n, 4) as x0, y0, x1, y1, in the units of ``width`` and ``height``.
        labels: (n,) indices into the class list of the collection.
        file_name: The page's image, relative to the annotation file or its ``images/`` folder.
        page_id: The page's id in its annotation file.
        segmentations: One COCO segmentation or None for each box; None if no box has one.
        crowd: (n,) COCO's ``iscrowd``; None if no box is a crowd.
        document: The book or file that the page comes from; empty if that is not known.
        scores: (n,) a detector's confidence in each box; None for annotations.
        texts: The text in each box; None if it is not known.
    """

    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    width: float = 1.0
    height: float = 1.0
    file_name: str = ""
    page_id: int | str | None = None
    segmentations: tuple[Any, ...] | None = None
    crowd: NDArray[np.bool_] | None = None
    document: str = ""
    scores: NDArray[np.floating] | None = None
    texts: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        """Lets a detector's result be unpacked: ``boxes, scores, labels = model.find(page)``."""
        return iter((self.boxes, self.scores, self.labels))

    @property
    def unit_boxes(self) -> NDArray[np.float64]:
        """The boxes with the page scaled to the unit square."""
        return self.boxes / (self.width, self.height, self.width, self.height)

    def take(self, chosen: ArrayLike) -> "Layout":
        """The same page with only some boxes, given as indices in their new order or as a mask."""
        rows = np.arange(len(self))[chosen if np.size(chosen) else slice(0)]  # type: ignore[index]
        masks, texts = self.segmentations, self.texts
        return replace(
            self,
            boxes=self.boxes[rows],
            labels=self.labels[rows],
            segmentations=None if masks is None else tuple(masks[row] for row in rows),
            crowd=None if self.crowd is None else self.crowd[rows],
            scores=None if self.scores is None else self.scores[rows],
            texts=None if texts is None else tuple(texts[row] for row in rows),
        )

    def to_layoutparser(self, classes: Sequence[str]) -> Any:
        """A detector's result as a ``layoutparser.Layout``, with ``classes`` naming the labels."""
        from layoutparser import elements  # not at the top, since it loads OpenCV and pandas

        texts = self.texts or [None] * len(self)
        rows = zip(*(part.tolist() for part in self), texts, strict=True)
        return elements.Layout(
            [
                elements.TextBlock(elements.Rectangle(*box), text, n, classes[label], score=score)
                for n, (box, score, label, text) in enumerate(rows)
            ]
        )


@dataclass(frozen=True, eq=False)
class Collection:
    """Pages and the class names that their labels index."""

    pages: list[Layout]
    classes: tuple[str, ...]

    def with_classes_first(self, classes: Sequence[str]) -> "Collection":
        """Relabel the pages by name: ``classes`` come first, then the names that it lacks."""
        merged = (*classes, *(name for name in self.classes if name not in classes))
        if merged[: len(self.classes)] == tuple(self.classes):
            return Collection(self.pages, merged)
        labels = np.array([merged.index(name) for name in self.classes], np.int64)
        return Collection([replace(p, labels=labels[p.labels]) for p in self.pages], merged)


def class_key(name: str) -> str:
    """A class name without case or punctuation, by which its meaning is looked up."""
    return re.sub(r"[\W_]", "", name.lower())
