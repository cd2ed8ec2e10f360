"""PDFs, rendered in worker processes.

PDFium is not thread-safe, cannot be interrupted, and may crash on a bad file, so it never runs in
the caller's process. Each call borrows an idle worker or starts one, so there are as many workers
as threads that render at once. They are plain subprocesses: those of ``multiprocessing`` run the
caller's script again, and cannot be started by another pool's worker.
"""

import atexit
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.errors import InputError

PDF_SIDE = 1025
"""PDF pages are rendered with a long side of this many pixels."""
PAGE_TIMEOUT = 20.0
"""The seconds of processor time after which a page is given up."""
OUT_OF_TIME = 86
"""A worker's exit status when a request passes its time limit."""

# Ctrl-C reaches the workers too, but whether to stop is for the parent to decide.
_PROGRAM = f"""
import sys
sys.path[:] = sys.argv[1:]
import signal
signal.signal(signal.SIGINT, signal.SIG_IGN)
from read_d2.pages.pdf_worker import serve
serve(out_of_time={OUT_OF_TIME})
"""


class _WorkerDied(Exception):
    """Its argument is the exit status."""


class _Worker:
    """A process that runs :mod:`read_d2.pages.pdf_worker`."""

    def __init__(self) -> None:
        path = [*map(str, sys.path), str(Path(__file__).parents[2])]
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        self.document: uuid.UUID | None = None  # the one that it has open

    def call(self, seconds: float, method: str, *arguments: Any) -> Any:
        try:
            pickle.dump((seconds, method, arguments), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            result, error = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise _WorkerDied(self.process.wait()) from None
        if error is not None:
            raise InputError(error)
        return result

    def stop(self) -> None:
        """End the process. In a fork, whose child it is not, this only closes the pipes."""
        with suppress(OSError), self.process:
            self.process.kill()


# It has no lock, since a `Pdf` may be collected at any moment. A worker is whoever's removed it.
_idle: list[_Worker] = []


def _claim(worker: _Worker) -> bool:
    with suppress(ValueError):
        _idle.remove(worker)
        return True
    return False


@contextmanager
def _lent(worker: _Worker) -> Iterator[None]:
    """Afterwards the worker is idle again, unless it died or was left in the middle of a call."""
    try:
        yield
    except InputError:
        _idle.append(worker)
        raise
    except BaseException:
        worker.stop()
        raise
    _idle.append(worker)


def start_worker() -> None:
    """Start the first worker before it is needed, to get ready while the caller does other work."""
    if not _idle:
        _idle.append(_Worker())


@atexit.register
def stop_workers() -> None:
    """End the idle workers. Others are started when they are needed."""
    for worker in filter(_claim, _idle[:]):
        worker.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stop_workers)


class Pdf:
    """A document whose pages, numbered from 1, may be rendered in any order and from any thread.

    Args:
        name: The file; or only a name for messages, if ``data`` is given.
        timeout: The seconds of processor time that one call may take.
    """

    def __init__(self, name: Path, data: bytes | None = None, timeout: float = PAGE_TIMEOUT):
        self.name, self.timeout = name, timeout
        self._source = str(name.absolute()) if data is None else data
        self._id = uuid.uuid4()
        self._busy: set[_Worker] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._source, bytes):
            return Pdf, (self.name, self._source, self.timeout)
        return Pdf, (Path(self._source), None, self.timeout)

    def __del__(self) -> None:
        """Workers that kept the file open would, on Windows, prevent its deletion."""
        for worker in [worker for worker in _idle[:] if worker.document == self._id]:
            if _claim(worker):
                with suppress(_WorkerDied), _lent(worker):
                    worker.document = worker.call(self.timeout, "close")

    def count(self) -> int:
        """The number of pages."""
        return self._call(str(self.name), "count")

    def render(self, number: int, text: bool) -> tuple[Image.Image, NDArray[np.float64], Any]:
        """A whole page.

        Returns:
            The RGB image; the (3, 2) matrix that takes its x, y, 1 to the PDF's own x, y; and the
            page's characters, if ``text`` asks for them.
        """
        where = f"{self.name}, page {number}"
        pixels, to_points, characters = self._call(where, "render", number - 1, PDF_SIDE, text)
        return Image.frombytes("RGB", *pixels, "raw", "RGBX"), to_points, characters

    def draw(self, number: int, size: tuple[int, int], box: tuple[int, ...]) -> Image.Image:
        """The part ``box`` (left, top, right, bottom) of a page that is ``size`` pixels large."""
        pixels = self._call(f"{self.name}, page {number}", "draw", number - 1, size, box)
        return Image.frombytes("RGB", *pixels, "raw", "RGBX")

    def interrupt(self) -> None:
        """Kill the workers that other threads are waiting for on this document."""
        for worker in list(self._busy):
            worker.process.kill()

    def _call(self, where: str, method: str, *arguments: Any) -> Any:
        # A second try, since an earlier page or the system may be to blame for a worker's death.
        for _ in range(2):
            try:
                return self._call_worker(method, *arguments)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
            except _WorkerDied as death:
                status = death.args[0]
            if status == OUT_OF_TIME:
                raise InputError(
                    f"{where}: not drawn after {self.timeout:g} seconds, which is the page timeout"
                )
        raise InputError(f"{where}: the process that renders it crashed, with status {status}")

    def _call_worker(self, method: str, *arguments: Any) -> Any:
        # Best is a worker that has this document open, and of those the one that was used last.
        best_first = sorted(_idle, key=lambda worker: worker.document == self._id)[::-1]
        worker = next(filter(_claim, best_first), None) or _Worker()
        with _lent(worker):
            self._busy.add(worker)
            try:
                if worker.document != self._id:
                    worker.document = None
                    worker.call(self.timeout, "open", self._source)
                    worker.document = self._id
                return worker.call(self.timeout, method, *arguments)
            finally:
                self._busy.discard(worker)
