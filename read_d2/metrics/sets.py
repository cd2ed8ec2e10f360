"""Scores of a generated set of pages against a real one."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from read_d2.metrics.search import PageIndex
from read_d2.metrics.spatial import spatial_metrics
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout, find_class

COUNT_GAP = 3
"""Set scores compare only pages that are within this many boxes in every class."""
NEAR_COPY_SCORE = 0.9
NEAR_COPY_BOXES = 8


def score_sets(
    real: Collection,
    generated: Collection | Iterable[Collection],
    train: Collection | None = None,
    advance: Callable[[int], object] = lambda pages: None,
) -> dict[str, Any]:
    """Score ``generated`` against ``real``. Classes are matched by name.

    Args:
        generated: One collection, or its parts; only one part is held at a time.
        train: The generator's training pages, to report ``near_copies`` of them.
        advance: Told how many generated pages have been scored, after each part.

    Returns:
        ``docsim`` and ``docsim_normalised``, the mean over real pages of the best match;
        ``unmatched_pages``, the real pages that are empty or have no candidate, and score 0;
        and under ``real`` and ``generated`` each set's size, class shares, overlap and alignment.
    """
    if not real.pages:
        raise InputError("the real set has no pages")
    best = np.full((2, len(real.pages)), -1.0)
    summary, copies = _Summary(), np.zeros(2, np.int64)
    for part in [generated] if isinstance(generated, Collection) else generated:
        index = PageIndex(part.with_classes_first(real.classes).pages)
        for normalised, scores in zip((False, True), best, strict=True):
            for i, page in enumerate(real.pages):
                for match in index.nearest(page, 1, normalised, COUNT_GAP, above=scores[i]):
                    scores[i] = match.score
        summary.add(part)
        if train is not None:
            copies += _count_near_copies(part, train)
        advance(len(part.pages))
        del part, index  # Before the next part is read.
    if not summary.pages:
        raise InputError("the generated set has no pages")
    if summary.boxes and all(find_class(name, real.classes) is None for name in summary.boxes):
        raise InputError(
            f"the sets share no class name: {sorted(real.classes)} and {sorted(summary.boxes)}"
        )
    report: dict[str, Any] = {
        "docsim": float(best[0].clip(min=0).mean()),
        "docsim_normalised": float(best[1].clip(min=0).mean()),
        "unmatched_pages": int((best[0] < 0).sum()),
    }
    if train is not None:
        report["near_copies"] = _share(*copies)
    return report | {"real": _Summary().add(real).report(), "generated": summary.report()}


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _count_near_copies(generated: Collection, train: Collection) -> tuple[int, int]:
    """The near copies, and the pages with enough boxes to be judged; all cropped to their boxes."""
    index = PageIndex(_cropped(train.pages, 1))
    pages = _cropped(generated.with_classes_first(train.classes).pages, NEAR_COPY_BOXES)
    return sum(len(index.nearest(page, above=NEAR_COPY_SCORE)) for page in pages), len(pages)


def _cropped(pages: Sequence[Layout], min_boxes: int) -> list[Layout]:
    cropped = []
    for page in pages:
        if len(page) >= min_boxes:
            boxes = page.boxes - np.tile(page.boxes[:, :2].min(0), 2)
            width, height = boxes[:, 2:].max(0)
            cropped.append(replace(page, boxes=boxes, width=width or 1.0, height=height or 1.0))
    return cropped


class _Summary:
    """Running totals over the parts of one set."""

    def __init__(self) -> None:
        self.pages = 0
        self.boxes = Counter[str]()
        self._spatial: dict[str, float] = {}

    def add(self, part: Collection) -> "_Summary":
        self.pages += len(part.pages)
        self.boxes.update(dict(zip(part.classes, part.counts().tolist(), strict=True)))
        for name, values in spatial_metrics(part.pages).items():
            self._spatial[name] = self._spatial.get(name, 0.0) + float(values.sum())
        return self

    def report(self) -> dict[str, Any]:
        total = self.boxes.total()
        return {
            "pages": self.pages,
            "boxes_per_page": total / self.pages,
            **{name: value / self.pages for name, value in self._spatial.items()},
            "class_shares": {name: _share(count, total) for name, count in self.boxes.items()},
        }
