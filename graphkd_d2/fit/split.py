"""Holding out pages to score on, such that no model has been trained on them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from graphkd_d2.data.lookalikes import lookalike_pairs
from graphkd_d2.inference.backends import default_threads
from read_d2.formats.folders import folder_document
from read_d2.pages.boxes import components
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

SHARE, MAX_PAGES = 0.15, 500
"""The share of pages that is held out, and the most that are scored on."""
_DOCUMENT_LIMITS = 1 / 3, 2.4  # on held-out documents, in multiples of the pages wanted
_TRIES = 50


@dataclass(frozen=True)
class Images:
    """Which of some pages show the same thing, whatever their files are called.

    Attributes:
        same: (pages,) a number that copies of one image share.
        trained: (pages,) whether the model that the fit starts from was trained on that image.
        unseen: How many files were compared by their bytes alone, and not by their look.
    """

    same: NDArray[np.integer]
    trained: NDArray[np.bool_]
    unseen: int = 0


def compare_images(
    digests: dict[str, str], files: Sequence[str], trained: set[str], seconds: float
) -> Images:
    """Find the copies among ``files``, in about so many ``seconds``.

    Args:
        digests: For each of those files, and for the images of earlier rounds that are at hand.
        trained: The digests of all the images that earlier rounds were trained on.
    """
    examples = {digest: file for file, digest in digests.items()}
    pairs, unseen = lookalike_pairs(list(examples.values()), seconds, default_threads())
    groups = dict(zip(examples, components(len(examples), pairs), strict=True))
    same = np.array([groups[digests[file]] for file in files])
    return Images(same, np.isin(same, [groups[d] for d in trained if d in groups]), unseen)


def split_pages(pages: Collection, images: Images, seed: int) -> tuple[Collection, Collection, str]:
    """The training and the held-out pages, and in words how they were parted.

    Pages of a document look alike, so documents stay whole unless there are too few. Copies of an
    image always stay together, and what an earlier round trained on stays in training. Training
    keeps every class, and the held-out pages have as many classes as a few tries can find.
    """
    documents = list(map(_document, pages.pages))
    copies = _links(images.same.tolist())
    whole = copies + _links([name or index for index, name in enumerate(documents)])
    ways = [("document", whole, _DOCUMENT_LIMITS)] if any(documents) else []
    for unit, links, limits in [*ways, ("page", copies, (0, np.inf))]:
        groups = components(len(documents), links)
        held = _held_out(pages, groups, np.setdiff1d(groups, groups[images.trained]), seed, limits)
        if held.any():
            train, val = ([pages.pages[i] for i in np.flatnonzero(side)] for side in (~held, held))
            return replace(pages, pages=train), replace(pages, pages=val), f"held out by {unit}"
    trained = images.trained.sum()
    why = f"the model was trained on {trained} of them, and " if trained else ""
    raise InputError(
        f"none of the {len(documents)} pages, such as {pages.pages[0].file_name}, can be held out: "
        f"{why}training must keep every class. Annotate more pages, or give --val."
    )


def _document(page: Layout) -> str:
    """The page's document, or else its image's folder."""
    image = Path(page.file_name)
    return page.document or folder_document(image.parent, Path(image.anchor))


def _links(keys: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of indices that join all equal keys."""
    last = {key: index for index, key in enumerate(keys)}
    return [(index, last[key]) for index, key in enumerate(keys)]


def _held_out(
    pages: Collection, groups: NDArray, free: NDArray, seed: int, limits: tuple[float, float]
) -> NDArray[np.bool_]:
    """(pages,) flags on the best of a few random choices among the ``free`` groups."""
    classes, sizes = len(pages.classes), np.bincount(groups)
    boxes = np.zeros((len(sizes), classes))
    np.add.at(boxes, groups, [np.bincount(page.labels, minlength=classes) for page in pages.pages])
    spare, wanted = (boxes.sum(axis=0) - 1).clip(min=0), min(SHARE * len(groups), MAX_PAGES)
    rng, best, least_cost = np.random.default_rng(seed), list[int](), np.inf
    for _ in range(_TRIES):
        chosen, size, held = list[int](), 0, np.zeros(classes)
        for group in rng.permutation(free):
            if size + sizes[group] <= limits[1] * wanted and (held + boxes[group] <= spare).all():
                chosen, size, held = [*chosen, group], size + int(sizes[group]), held + boxes[group]
                if size >= wanted and held.any():
                    break
        cost = (held == 0).mean() + abs(np.log(max(size, 1) / wanted)) / 2
        if held.any() and size >= limits[0] * wanted and cost < least_cost:
            best, least_cost = chosen, cost
    return np.isin(groups, best)
