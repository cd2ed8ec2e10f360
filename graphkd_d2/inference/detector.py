"""From a page to its blocks, the same way around either backend."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.inference.batch import Input, detect_page, files_of, in_memory, map_pages
from graphkd_d2.inference.results import PageResult
from graphkd_d2.inference.selection import CONFIDENT, select, tidy
from graphkd_d2.zoo.folder import Settings, checked_threshold
from read_d2.pages.documents import PageImage, PageRanges, pages_of, single_page
from read_d2.pages.errors import InputError
from read_d2.pages.images import input_size, resized, to_8_bits, visible, with_square_pixels
from read_d2.pages.layout import Layout
from read_d2.pages.order import class_ranks, reading_order
from read_d2.pages.pdfs import PAGE_TIMEOUT

if TYPE_CHECKING:
    import layoutparser

# From (H, W, 3) bytes to boxes (R, 1 or K, 4) and class scores (R, K).
Backend = Callable[[NDArray[np.uint8]], tuple[NDArray, NDArray]]
Page = Input | Image.Image | np.ndarray | PageImage
_BLANK_CONTRAST = 16


class Detector:
    """A loaded model. Get one from :func:`graphkd_d2.load`."""

    def __init__(
        self,
        backend: Callable[[int], Backend],
        threads: int,
        settings: Settings,
        score_threshold: float | None = None,
        tidy: bool = True,
    ) -> None:
        """
        Args:
            backend: Gives the backend that uses so many threads for one page.
        """
        self.backend, self.threads, self.settings, self.tidy = backend, threads, settings, tidy
        self.classes = settings.classes
        wanted = settings.score_threshold if score_threshold is None else score_threshold
        self.score_threshold = checked_threshold(wanted)
        self._ranks = class_ranks(self.classes)
        self._nested = [(self.classes.index(a), self.classes.index(b)) for a, b in settings.nested]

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
        stored = pages_of(files_of(inputs), wanted, timeout=page_timeout)
        return map_pages(partial(detect_page, self), stored, self.threads)

    def find(self, image: Page, threads: int | None = None) -> Layout:
        """As :meth:`detect`, but as arrays, and without LayoutParser."""
        page, settings, threads = _as_page(image).image, self.settings, threads or self.threads
        paper = with_square_pixels(page)
        height, width = input_size(paper.height, paper.width, settings.size)
        pixels = resized(paper, width, height, threads)
        if is_blank(pixels):
            return Layout(np.empty((0, 4)), np.empty(0, np.int64), *page.size, scores=np.empty(0))
        boxes, scores = self.backend(threads)(pixels)
        found = select(boxes, scores, self.score_threshold, settings.nms, settings.max_blocks)
        scale = [page.width / width, page.height / height] * 2
        boxes = (found.boxes * scale).clip(0, page.size * 2)
        found = Layout(boxes, found.labels, *page.size, scores=found.scores)
        if not self.tidy:
            return found
        found = tidy(found, min(settings.score_threshold, CONFIDENT), self._nested)
        found = found.take(found.scores > self.score_threshold)
        return found.take(reading_order(found, self._ranks))


def _as_page(page: Page) -> PageImage:
    if isinstance(page, PageImage):
        return page
    if isinstance(page, np.ndarray):
        page = page[:, :, 0] if page.ndim == 3 and page.shape[2] == 1 else page
        usable = (np.uint8, np.uint16, np.bool_) if page.ndim == 2 else (np.uint8, np.uint16)
        if page.dtype not in usable or page.ndim not in (2, 3) or page.shape[2:] > (4,):
            raise InputError(
                f"a page is (H, W) or (H, W, channels) of uint8 or uint16, not {page.shape} of "
                f"{page.dtype}"
            )
        page = Image.fromarray(to_8_bits(page) if page.itemsize == 2 else page)
    if isinstance(page, Image.Image):
        return PageImage(visible(page))
    return single_page(Path(page) if isinstance(page, str | PathLike) else in_memory(page))


def is_blank(pixels: NDArray[np.uint8]) -> bool:
    rows = pixels.reshape(len(pixels), -1)  # first down the columns, which is ten times as quick
    high, low = rows.max(axis=0).reshape(-1, 3), rows.min(axis=0).reshape(-1, 3)
    return bool((high.max(axis=0) - low.min(axis=0)).max() < _BLANK_CONTRAST)
