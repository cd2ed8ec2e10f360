"""Many pages, one on each core."""

import io
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from graphkd_d2.inference.results import PageResult
from read_d2.pages.documents import FileInMemory, StoredPage, list_files
from read_d2.pages.errors import InputError

if TYPE_CHECKING:
    from graphkd_d2.inference.detector import Detector

Input = str | os.PathLike | bytes | bytearray | memoryview | IO[bytes]
T = TypeVar("T")


def files_of(inputs: Input | Iterable[Input]) -> Iterable[Path | FileInMemory]:
    """The files in one input or many. An iterator of inputs is read only as far as is needed."""
    is_one = isinstance(inputs, str | bytes | bytearray | memoryview) or hasattr(inputs, "read")
    several: Any = [inputs] if is_one or not isinstance(inputs, Iterable) else inputs

    def files() -> Iterator[Path | FileInMemory]:
        numbered = enumerate(several, 1)
        for are_paths, run in groupby(
            numbered, lambda pair: isinstance(pair[1], str | os.PathLike)
        ):
            if are_paths:
                yield from list_files(path for _, path in run)
            else:
                yield from (in_memory(source, number) for number, source in run)

    return list(files()) if isinstance(several, Sequence) else files()


def in_memory(source: Any, number: int = 1) -> FileInMemory:
    """Bytes, or a whole file object, under the file's name or else its number among the inputs."""
    name = getattr(source, "name", None)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        source = source.read()
    if not isinstance(source, bytes | bytearray | memoryview):
        raise InputError(
            "an input is a path, a file's bytes or a file opened in binary mode, unlike "
            + type(source).__name__
        )
    return FileInMemory(Path(name if isinstance(name, str) else f"<input {number}>"), bytes(source))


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
