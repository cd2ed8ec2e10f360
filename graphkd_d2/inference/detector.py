"""From a page to its blocks, the same way around either backend."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from graphkd_d2.inference.batch import detect_page, map_pages
from graphkd_d2.inference.edges import EdgeRefiner
from graphkd_d2.inference.inputs import Input, Page, as_page, files_of
from graphkd_d2.inference.line_numbers import without_line_numbers
from graphkd_d2.inference.results import PageResult
from graphkd_d2.inference.selection import default_threshold, least_score, reported, select
from graphkd_d2.inference.text import is_right_to_left
from graphkd_d2.inference.text_layer import (
    find_owners,
    fit_to_words,
    snapped,
    stored_spans,
    visible_words,
    with_texts,
)
from graphkd_d2.inference.upright import upright_view
from graphkd_d2.inference.views import Backend, Viewer
from graphkd_d2.zoo.folder import Settings, checked_threshold
from read_d2.pages.boxes import turned
from read_d2.pages.characters import Words
from read_d2.pages.documents import PageRanges, pages_of
from read_d2.pages.errors import InputError
from read_d2.pages.images import with_square_pixels
from read_d2.pages.layout import Layout, stacked
from read_d2.pages.order import reading_order
from read_d2.pages.pdfs import PAGE_TIMEOUT
from read_d2.pages.roles import class_roles

if TYPE_CHECKING:
    import layoutparser


class Detector:
    """A loaded model. Get one from :func:`graphkd_d2.load`."""

    def __init__(
        self,
        backend: Callable[[int], Backend],
        threads: int,
        settings: Settings,
        score_threshold: float | None = None,
        tidy: bool = True,
        text_layer: bool = True,
        direction: str | None = None,
        refiner: EdgeRefiner | None = None,
    ) -> None:
        """
        Args:
            backend: Gives the backend that uses so many threads for one page.
            score_threshold, tidy, text_layer, direction: See :func:`graphkd_d2.load`.
            refiner: Moves the edges of blocks on pages that have no text layer to give them.
        """
        self.backend, self.threads, self.settings, self.tidy = backend, threads, settings, tidy
        if direction not in (None, "ltr", "rtl"):
            raise InputError(f"the direction is 'ltr' or 'rtl', not {direction!r}")
        self.classes, self.text_layer, self.direction = settings.classes, text_layer, direction
        self._roles, self.refiner = class_roles(self.classes), refiner
        self._default = default_threshold(settings) if tidy else settings.score_threshold
        self.score_threshold = checked_threshold(
            self._default if score_threshold is None else score_threshold
        )

    def detect(self, image: Page) -> "layoutparser.Layout":
        """The blocks of a one-page file, a PIL image, or an RGB, BGR or grey array."""
        return self.find(image).to_layoutparser(self.classes)

    def detect_all(
        self,
        inputs: Input | Iterable[Input],
        pages: str | int | Iterable[int] | None = None,
        page_timeout: float = PAGE_TIMEOUT,
    ) -> Iterator[PageResult]:
        """Every page of some files, in order, on all cores.

        A page or file that cannot be read comes with its ``error`` set, and the others go on.

        Args:
            inputs: Files, folders, files' bytes or binary file objects; or one of them.
            pages: Which pages of each file, counted from 1, as in ``"3-10,15"``.
            page_timeout: The seconds of processor time after which a PDF's page is given up.
        """
        wanted = None if pages is None else PageRanges(pages)
        stored = pages_of(files_of(inputs), wanted, text=self.text_layer, timeout=page_timeout)
        return map_pages(partial(detect_page, self), stored, self.threads)

    def find(self, image: Page, threads: int | None = None) -> Layout:
        """As :meth:`detect`, but as arrays, and without LayoutParser."""
        page, threads = as_page(image, self.text_layer), threads or self.threads
        size, paper = page.image.size, with_square_pixels(page.image)
        words = page.characters if self.text_layer else None
        words = None if words is None else visible_words(words, page.image)
        if words and self.tidy:
            paper = without_line_numbers(paper, words)
        guessing = self.score_threshold < self._default
        page, refiner = replace(page, image=paper), None if words else self.refiner
        viewer = Viewer(page, self.backend(threads), self.settings, threads, guessing, refiner)
        found = self._blocks(viewer, words) if self.tidy else self._untidy_blocks(viewer, words)
        boxes = (found.boxes * np.tile(np.divide(size, paper.size), 2)).clip(0, size * 2)
        found = replace(found, boxes=boxes, width=size[0], height=size[1])
        return found.take(np.asarray(found.scores) > self.score_threshold)

    def _blocks(self, viewer: Viewer, words: Words | None) -> Layout:
        """The page's blocks in reading order, and after them any second guesses."""
        right_to_left = self.direction == "rtl"
        if words and not self.direction:
            right_to_left = is_right_to_left("".join(words.texts))
        view = upright_view(viewer, words, right_to_left)
        blocks, guesses, stored = view.blocks, view.guesses, None
        if words:
            words = words.turned(view.turns, viewer.page.image.size)
            blocks, owners = fit_to_words(blocks, words, self._roles, least_score(self.settings))
            blocks = with_texts(blocks, words, owners, self._roles)
            stored = stored_spans(owners, len(blocks))
            guesses = guesses and snapped(guesses, words, self._roles)
        roles = self._roles[blocks.labels]
        blocks = blocks.take(reading_order(blocks.boxes, roles, right_to_left, stored, view.sheets))
        if guesses:
            texts = blocks.texts and blocks.texts + ("",) * len(guesses)
            blocks = replace(stacked([blocks, guesses]), texts=texts)
        boxes = turned(blocks.boxes, -view.turns, (blocks.width, blocks.height))
        scores, turns = reported(np.asarray(blocks.scores)), 0 if view.vertical else view.turns
        return replace(blocks, boxes=boxes, scores=scores, turns=turns)

    def _untidy_blocks(self, viewer: Viewer, words: Words | None) -> Layout:
        """What Detectron2 itself would give, with each word in the smallest box that holds it."""
        regions, settings = viewer.scored_regions(viewer.page.image), self.settings
        found = select(*regions, self.score_threshold, settings.nms, settings.max_blocks)
        if not words:
            return found
        return with_texts(found, words, find_owners(found.boxes, words), self._roles)
