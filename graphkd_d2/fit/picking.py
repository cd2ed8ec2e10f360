"""``graphkd pick``: the pages that are most worth labelling next. It needs no torch."""

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from graphkd_d2.data.lookalikes import Lookalikes
from graphkd_d2.inference.batch import map_pages
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.views import is_blank
from read_d2.metrics import PageIndex, docsim_matrix
from read_d2.metrics.pairs import MAX_BOXES
from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.segmonto import covering_name

# DocSim is 0 between empty pages. With this in their place they are alike, and few are picked.
_NOTHING_FOUND = Layout(np.array([[0.0, 0, 1, 1]]), np.array([-1]), scores=np.array([0.15]))


class Candidate(NamedTuple):
    """A page that may be picked.

    Attributes:
        blocks: What the model finds on it, with scores.
        likeness: Its normalised DocSim with the nearest labelled page.
    """

    blocks: Layout
    likeness: float = 0


def pick_pages(
    detector: Detector,
    pages: Sequence[StoredPage],
    count: int,
    labelled: Collection,
    on_error: Callable[[InputError], object],
) -> list[StoredPage]:
    """Up to ``count`` of the pages, best first. None is blank, or shows a labelled page.

    Args:
        labelled: Checked pages, with the paths of their images.
        on_error: Is told of each page that cannot be read.
    """
    known = Lookalikes(page.file_name for page in labelled.pages)
    names = [covering_name(name, detector.classes) for name in labelled.classes]
    labelled = labelled.relabelled(names, list(dict.fromkeys(names)))
    index = PageIndex(labelled.with_classes_first(detector.classes).pages)

    def examine(page: StoredPage, threads: int) -> Candidate | InputError | None:
        try:
            loaded = page.load()
            if is_blank(np.asarray(loaded.image)) or loaded.image in known:
                return None
            found = detector.find(loaded, threads)
        except InputError as error:
            return error
        blocks = found.take(np.arange(len(found)) < MAX_BOXES) if len(found) else _NOTHING_FOUND
        return Candidate(blocks, max((near.score for near in index.nearest(blocks)), default=0))

    usable, candidates = [], []
    results = map_pages(examine, pages, detector.threads)
    for page, result in zip(
        tqdm(pages, "Looking", leave=False, disable=None), results, strict=True
    ):
        if isinstance(result, InputError):
            on_error(result)
        elif result is not None:
            usable.append(page)
            candidates.append(result)
    return [usable[number] for number in choose(candidates, count)]


def choose(candidates: Sequence[Candidate], count: int) -> list[int]:
    """Indices, each of the page with the most doubt times unlikeness to all pages before it."""
    doubts = [doubt(candidate.blocks) for candidate in candidates]
    likeness = [candidate.likeness for candidate in candidates]
    # Each entry: minus the page's worth, its index, and how many picks that takes account of.
    # Worth only falls with more picks, so just the entry on top needs bringing up to date.
    heap = sorted((doubts[n] * (likeness[n] - 1), n, 0) for n in range(len(candidates)))
    picked = list[int]()
    while heap and len(picked) < count:
        _, page, compared = heapq.heappop(heap)
        if compared == len(picked):
            picked.append(page)
            continue
        later = [candidates[number].blocks for number in picked[compared:]]
        nearest = docsim_matrix([candidates[page].blocks], later, normalised=True).max()
        likeness[page] = max(likeness[page], nearest)
        heapq.heappush(heap, (doubts[page] * (likeness[page] - 1), page, len(picked)))
    return picked


def doubt(blocks: Layout) -> float:
    """The mean of 4 s (1 - s) over the scores: 0 if all are certain, and 1 if all are 0.5."""
    assert blocks.scores is not None
    return float(np.mean(4 * blocks.scores * (1 - blocks.scores)))
