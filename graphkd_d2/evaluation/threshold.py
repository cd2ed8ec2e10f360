"""Choosing a model's default score threshold by what its users would lose."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphkd_d2.evaluation.scores import Matches
from graphkd_d2.inference.selection import select, select_blocks
from graphkd_d2.inference.views import Backend, Viewer
from graphkd_d2.zoo.folder import FILL, Settings
from read_d2.pages.documents import PageImage
from read_d2.pages.images import read_page, with_square_pixels
from read_d2.pages.layout import Collection

MAX_PAGES = 200
_THRESHOLDS = np.arange(2, 15) / 20
_FILLS = np.array([FILL, 0.2, 0.3, 0.4, 0.5, 0.7])
_FILL_TOLERANCE = 0.01
_MISS_COST = 4  # in false blocks, as in F2: a false block is seen and deleted, a lost one is not
_FULL_VOTE = 10  # a class with fewer true boxes than this weighs less, since its score is noisy


class ScoredPages(NamedTuple):
    """Labelled pages, and a backend's boxes and scores for each, in the labels' pixels."""

    truth: Collection
    outputs: list[tuple[NDArray, NDArray]]


def scored_pages(backend: Backend, settings: Settings, truth: Collection) -> ScoredPages:
    """Run a backend on at most ``MAX_PAGES`` of the pages."""
    truth, outputs = truth.spaced(MAX_PAGES), []
    for page in truth.pages:
        paper = with_square_pixels(read_page(page.file_name))
        boxes, scores = Viewer(PageImage(paper), backend, settings, 1).scored_regions(paper)
        scale = np.divide([page.width, page.height], paper.size)
        outputs.append((boxes * np.tile(scale, 2), scores))
    return ScoredPages(truth, outputs)


def choose_threshold(pages: ScoredPages, settings: Settings) -> float:
    """The threshold with the least :func:`loss`.

    One number serves ``detect``, which fills the gaps with weaker guesses, and LayoutParser's own
    class, which drops all that score less. So both are tried, and their losses added.
    """
    truth, outputs = pages
    cut = [select(*out, _THRESHOLDS[0], settings.nms, settings.max_blocks) for out in outputs]
    losses = [loss(counts) for counts in Matches(truth, cut, ious=1).counts(_THRESHOLDS)]
    for index, threshold in enumerate(_THRESHOLDS):
        losses[index] += _loss_of_blocks(pages, replace(settings, score_threshold=threshold))
    best = np.flatnonzero(np.isclose(losses, min(losses)))
    return float(_THRESHOLDS[best[len(best) // 2]])  # of equals, the one furthest from a mistake


def choose_fill(pages: ScoredPages, settings: Settings) -> float:
    """The lowest ``Settings.fill`` whose :func:`loss` is near the least.

    On printed pages faint guesses are mostly right, and save text. On manuscripts they are stains.
    """
    losses = np.array([_loss_of_blocks(pages, replace(settings, fill=fill)) for fill in _FILLS])
    return float(_FILLS[losses <= losses.min() + _FILL_TOLERANCE][0])


def _loss_of_blocks(pages: ScoredPages, settings: Settings) -> float:
    """The :func:`loss` of the blocks that ``detect`` would select with these settings."""
    found = [select_blocks(*out, settings) for out in pages.outputs]
    return loss(Matches(pages.truth, found, ious=1).counts())


def loss(counts: NDArray[np.int64]) -> float:
    """1 - F2, averaged over classes, so that faint page numbers count as much as body text.

    Args:
        counts: (classes, 3) as :meth:`Matches.counts` gives them.
    """
    found, missed, false = counts.T
    lost = _MISS_COST * missed + false
    shares = lost / (lost + (1 + _MISS_COST) * found).clip(min=1)
    votes = np.minimum(found + missed, _FULL_VOTE)
    return float(shares @ votes / max(votes.sum(), 1))
