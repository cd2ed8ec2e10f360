"""Exact nearest neighbours under DocSim. Upper bounds spare nearly all the matchings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from read_d2.metrics.pairs import (
    LABEL,
    ROOT_AREA,
    Floats,
    box_features,
    box_weights,
    divisors,
    matched_weight,
)
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout

_BLOCK_WEIGHTS = 1 << 14  # Box pairs weighed at once: small enough to stay in the cache.


class Neighbour(NamedTuple):
    """A page's position in the index, and its score against the query."""

    page: int
    score: float


class PageIndex:
    """Pages to search. Their labels and the queries' must index the same list of classes."""

    def __init__(self, pages: Sequence[Layout]) -> None:
        self._features = box_features(pages)
        self._counts = np.array([len(page) for page in pages], np.int64)
        self._starts = np.cumsum(self._counts) - self._counts
        self._labels, rows = np.unique(self._features[LABEL], return_inverse=True)
        cells = (rows, np.arange(len(pages)).repeat(self._counts))
        self._class_counts = np.zeros((len(self._labels), len(pages)), np.int16)
        self._class_masses = np.zeros(self._class_counts.shape)
        np.add.at(self._class_counts, cells, np.int16(1))
        np.add.at(self._class_masses, cells, self._features[ROOT_AREA])
        self._masses = self._class_masses.sum(0)

    def nearest(
        self,
        page: Layout,
        k: int = 1,
        normalised: bool = True,
        count_gap: int | None = None,
        above: float = -1.0,
    ) -> list[Neighbour]:
        """Return up to ``k`` pages, best first. Empty pages neither have nor are neighbours.

        Args:
            normalised: Rank by normalised DocSim, or else by the paper's.
            count_gap: Consider only pages within this many boxes of ``page`` in every class.
            above: Consider only scores above this one.
        """
        if k < 1:
            raise InputError(f"the number of neighbours must be at least 1, not {k}")
        query = box_features([page])
        in_class = self._labels[:, None] == query[LABEL]
        pages = self._candidates(query, in_class, count_gap)
        divisor = divisors(query, self._counts[pages], self._masses[pages], normalised)
        # No pair weighs more than the smaller sqrt(area), so no class more than the smaller sum.
        bounds = np.zeros(len(pages))
        for row in np.flatnonzero(in_class.any(1)):
            mass = query[ROOT_AREA, in_class[row]].sum()
            bounds += np.minimum(self._class_masses[row].take(pages), mass) / divisor
        order = np.flatnonzero(bounds > above)
        order = order[np.argsort(-bounds[order])]
        pages, divisor, bounds = pages[order], divisor[order], bounds[order]
        work = np.cumsum(self._counts[pages]) * len(page)

        found: list[Neighbour] = []
        start = 0
        while start < len(pages) and bounds[start] > above:
            stop = int(np.searchsorted(work, work[start] + _BLOCK_WEIGHTS))
            block, scale = pages[start:stop], divisor[start:stop]
            weights, offsets = self._weigh(query, block)
            tight = _best_partner_bound(weights, offsets) / scale
            for i in np.argsort(-tight):
                if tight[i] <= above:
                    break
                own = weights[:, offsets[i] : offsets[i] + self._counts[block[i]]]
                score = matched_weight(own) / float(scale[i])
                if score > above:
                    found.append(Neighbour(int(block[i]), score))
                    found = sorted(found, key=lambda neighbour: -neighbour.score)[:k]
                    above = found[-1].score if len(found) == k else above
            start = stop
        return found

    def _candidates(
        self, query: Floats, in_class: NDArray[np.bool_], count_gap: int | None
    ) -> NDArray[np.int64]:
        allowed = (self._counts > 0) & (query.shape[1] > 0)
        if count_gap is not None:
            counts = in_class.sum(1, keepdims=True, dtype=np.int16)
            allowed &= np.abs(self._class_counts - counts).max(0, initial=0) <= count_gap
            unknown = np.unique(query[LABEL, ~in_class.any(0)], return_counts=True)[1]
            allowed &= unknown.max(initial=0) <= count_gap
        return np.flatnonzero(allowed)

    def _weigh(self, query: Floats, pages: NDArray[np.int64]) -> tuple[Floats, NDArray[np.int64]]:
        """Return the weights to all boxes of ``pages``, and the column where each page starts."""
        counts = self._counts[pages]
        offsets = np.cumsum(counts) - counts
        boxes = (self._starts[pages] - offsets).repeat(counts) + np.arange(counts.sum())
        return box_weights(query, self._features.take(boxes, 1)), offsets


def _best_partner_bound(weights: Floats, offsets: NDArray[np.int64]) -> Floats:
    """Bound each page's matching by giving every box, of either side, its best partner."""
    by_query = np.maximum.reduceat(weights, offsets, 1).sum(0)
    return np.minimum(by_query, np.add.reduceat(weights.max(0), offsets))
