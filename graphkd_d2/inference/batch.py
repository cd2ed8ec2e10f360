"""Many pages, one on each core."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout

if TYPE_CHECKING:
    from graphkd_d2.inference.detector import Detector


@dataclass(frozen=True, eq=False)
class PageResult:
    """One page's blocks, in the pixels of ``image``; or the reason why it has none.

    Attributes:
        page: The number, from 1, in a PDF or a TIFF of several pages.
        pdf_boxes: (n, 4) left, bottom, right and top in the PDF page's own points.
    """

    file: Path
    page: int | None
    classes: tuple[str, ...]
    image: Image.Image | None = None
    blocks: Layout | None = None
    pdf_boxes: NDArray[np.float64] | None = None
    error: str | None = None


def detect_pages(
    detector: "Detector",
    pages: Iterable[StoredPage],
    finish: Callable[[PageResult], None] = lambda result: None,
) -> Iterator[PageResult]:
    """Results in order, with only a few pages in memory. ``finish`` gets each in its thread."""
    pages, threads = iter(pages), detector.threads
    first = list(islice(pages, 2))

    def work(page: StoredPage) -> PageResult:
        try:
            image, to_points = page.load()
        except InputError as error:
            return PageResult(page.file, page.number, detector.classes, error=str(error))
        blocks, points = detector.find(image, 1 if first[1:] else threads), None
        if to_points is not None:
            corners = blocks.boxes.reshape(-1, 2, 2) @ to_points[:2] + to_points[2]
            points = np.sort(corners, axis=1).reshape(-1, 4)
        result = PageResult(page.file, page.number, detector.classes, image, blocks, points)
        finish(result)
        return result

    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[PageResult]] = deque()
        for page in chain(first, pages):
            running.append(pool.submit(work, page))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
