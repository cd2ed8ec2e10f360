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
        source: The annotation file that the page was read from, if any.
        turns: The quarter turns anticlockwise that a detector found to stand the page upright.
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
    source: str = ""
    turns: int = 0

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

    def without_crowds(self) -> "Layout":
        """The page with only the boxes that are learnt and scored."""
        return self if self.crowd is None else replace(self.take(~self.crowd), crowd=None)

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

    def relabelled(self, names: Sequence[str | None], classes: Sequence[str]) -> "Collection":
        """The same pages, numbered by ``classes``.

        Args:
            names: The new name of each present class. Those not in ``classes`` lose their boxes.
        """
        numbers = [classes.index(name) if name in classes else -1 for name in names]
        if numbers == list(range(len(numbers))):
            return Collection(self.pages, tuple(classes))
        table = np.array(numbers, np.int64)
        pages = [replace(page, labels=table[page.labels]) for page in self.pages]
        if -1 in numbers:
            pages = [page.take(page.labels >= 0) for page in pages]
        return Collection(pages, tuple(classes))

    def with_classes_first(self, classes: Sequence[str]) -> "Collection":
        """Number the pages by ``classes``, then by the names that :func:`find_class` misses."""
        found = ((name, find_class(name, classes)) for name in self.classes)
        names = [name if index is None else classes[index] for name, index in found]
        return self.relabelled(names, [*classes, *(name for name in names if name not in classes)])

    def spaced(self, count: int) -> "Collection":
        """At most ``count`` of the pages, evenly spaced."""
        indices = np.linspace(0, len(self.pages) - 1, min(count, len(self.pages))).round()
        return Collection([self.pages[int(index)] for index in indices], self.classes)

    def counts(self) -> NDArray[np.int64]:
        """(classes,) the number of boxes of each class."""
        labels = np.concatenate([np.empty(0, np.int64), *(page.labels for page in self.pages)])
        return np.bincount(labels, minlength=len(self.classes))


def merge(parts: Sequence[Collection], classes: Sequence[str] = ()) -> Collection:
    """The pages of all the parts, numbered by ``classes`` and then by the parts' other names."""
    classes = tuple(dict.fromkeys([*classes, *(name for part in parts for name in part.classes)]))
    pages = [page for part in parts for page in part.relabelled(part.classes, classes).pages]
    return Collection(pages, classes)


def stacked(parts: Sequence[Layout]) -> Layout:
    """The scored boxes of several results, one after another, on the page of the first."""
    boxes, scores, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Layout(boxes, labels, parts[0].width, parts[0].height, scores=scores)


def class_key(name: str) -> str:
    """A class name without case or punctuation, by which its meaning is looked up."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def find_class(name: str, classes: Sequence[str]) -> int | None:
    """The index of that very name, or else of the only one that differs in case or punctuation."""
    if name in classes:
        return classes.index(name)
    alike = [index for index, other in enumerate(classes) if class_key(other) == class_key(name)]
    return alike[0] if len(alike) == 1 else None
