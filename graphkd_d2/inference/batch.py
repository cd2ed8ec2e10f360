"""Many pages, one on each core."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

from graphkd_d2.inference.results import PageResult
from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError

if TYPE_CHECKING:
    from graphkd_d2.inference.detector import Detector

T = TypeVar("T")


def detect_page(detector: "Detector", page: StoredPage, threads: int) -> PageResult:
    """One page's result, which holds the error if the page cannot be read."""
    try:
        loaded = page.load()
        blocks = detector.find(loaded, threads)
    except InputError as error:
        return PageResult(page.file, page.number, detector.classes, error=str(error))
    return PageResult(page.file, page.number, detector.classes, loaded, blocks)


def map_pages(
    work: Callable[[StoredPage, int], T], pages: Iterable[StoredPage], threads: int
) -> Generator[T, None, None]:
    """``work`` on each page, in order, with only a few pages in memory.

    When the iterator is closed or interrupted, the pages in progress are given up at once.

    Args:
        work: Takes a page and the number of threads that it may use: all, if it is the only page.
    """
    pages = iter(pages)
    first = list(islice(pages, 2))
    running: deque[tuple[StoredPage, Future[T]]] = deque()

    def oldest() -> T:
        result = running[0][1].result()
        running.popleft()
        return result

    with ThreadPoolExecutor(threads) as pool:
        try:
            for page in chain(first, pages):
                running.append((page, pool.submit(work, page, 1 if first[1:] else threads)))
                if len(running) > 4 * threads:  # enough that one slow page seldom idles a core
                    yield oldest()
            while running:
                yield oldest()
        finally:
            started = [future for _, future in running if not future.cancel()]
            while wait(started, timeout=0.1).not_done:
                for page, _ in running:
                    page.interrupt()
