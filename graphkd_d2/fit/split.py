"""Holding out pages to score on."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from read_d2.formats.folders import folder_document
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

SHARE, MAX_PAGES = 0.15, 500
"""The share of pages that is held out, and the most that are scored on."""
_DOCUMENT_LIMITS = 1 / 3, 2.4  # on held-out documents, in multiples of the pages wanted
_TRIES = 50


def split_pages(pages: Collection, seed: int) -> tuple[Collection, Collection, str]:
    """The training and the held-out pages, and in words how they were parted.

    Pages of a document look alike, so documents stay whole unless there are too few. Training
    keeps every class, and the held-out pages have as many classes as a few tries can find.
    """
    names = [page.document for page in pages.pages]
    if not any(names):  # one annotation file may name images in a folder for each book
        folders = (Path(page.file_name).parent for page in pages.pages)
        names = [folder_document(folder, Path(folder.anchor)) for folder in folders]
    documents = defaultdict(list)
    for index, name in enumerate(names):
        documents[name or index].append(index)
    ways = [("document", list(documents.values()), _DOCUMENT_LIMITS)] if any(names) else []
    ways.append(("page", [[index] for index in range(len(pages.pages))], (0, np.inf)))
    for unit, groups, limits in ways:
        if held := _held_out(pages, groups, seed, limits):
            train = [page for index, page in enumerate(pages.pages) if index not in held]
            val = [pages.pages[index] for index in sorted(held)]
            return replace(pages, pages=train), replace(pages, pages=val), f"held out by {unit}"
    raise InputError(
        f"no page with boxes, such as {pages.pages[0].file_name}, can be held out without taking "
        "the last box of a class: annotate more pages, or give --val"
    )


def _held_out(
    pages: Collection, groups: list[list[int]], seed: int, limits: tuple[float, float]
) -> set[int]:
    total, classes = len(pages.pages), len(pages.classes)
    counts = np.array([np.bincount(page.labels, minlength=classes) for page in pages.pages])
    boxes = np.array([counts[group].sum(axis=0) for group in groups])
    all_boxes, wanted = boxes.sum(axis=0), min(SHARE * total, MAX_PAGES)
    rng, best, least_cost = np.random.default_rng(seed), list[int](), np.inf
    for _ in range(_TRIES):
        chosen, held = list[int](), np.zeros(classes)
        for index in rng.permutation(len(groups)):
            size = len(chosen) + len(groups[index])
            if size <= limits[1] * wanted and (held + boxes[index] < all_boxes).all():
                chosen, held = chosen + groups[index], held + boxes[index]
                if size >= wanted and held.any():
                    break
        cost = (held == 0).mean() + abs(np.log(max(len(chosen), 1) / wanted)) / 2
        if held.any() and len(chosen) >= limits[0] * wanted and cost < least_cost:
            best, least_cost = chosen, cost
    return set(best)


def sample_pages(pages: Collection, count: int) -> Collection:
    """At most ``count`` pages, evenly spaced."""
    spaced = np.linspace(0, len(pages.pages) - 1, min(count, len(pages.pages))).round()
    return Collection([pages.pages[int(index)] for index in spaced], pages.classes)
