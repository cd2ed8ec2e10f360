"""The process that runs PDFium for :mod:`read_d2.pages.pdfs`. It imports little, to start quickly.

A request is a pickle on standard input: a time limit, the name of a method of :class:`Renderer`,
and its arguments. The answer is a pickle on standard output: the result, and an error message.
"""

import math
import os
import pickle
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np
import pypdfium2
from numpy.typing import NDArray
from pypdfium2 import raw

from read_d2.pages.characters import read_characters
from read_d2.pages.errors import InputError

# A picture's width and height, and four bytes a pixel: red, green, blue, and one that is unused.
Pixels = tuple[tuple[int, int], pickle.PickleBuffer]
_PAGES_PER_OPENING = 100  # PDFium keeps what it has parsed until the document is closed


class Renderer:
    """Draws the pages of one document at a time. Pages are numbered from 0."""

    def __init__(self) -> None:
        self._source: str | bytes = ""
        self._document: Any = None
        self._page: Any = None
        self._index, self._pages_loaded = -1, 0

    def open(self, source: str | bytes) -> None:
        """Open a file, or a PDF's bytes, in place of the last."""
        self.close()
        self._source, self._document = source, pypdfium2.PdfDocument(source)
        self._document.init_forms()  # a field may hold its value, but no drawing of it
        if self._document.formenv:
            raw.FPDF_RemoveFormFieldHighlight(self._document.formenv)

    def close(self) -> None:
        if self._document is not None:
            self._document.close()
        self._source, self._document, self._page = "", None, None
        self._index, self._pages_loaded = -1, 0

    def count(self) -> int:
        return len(self._document)

    def render(self, index: int, side: int, text: bool) -> tuple[Pixels, NDArray[np.float64], Any]:
        """A whole page, with a long side of ``side`` pixels.

        Returns:
            The picture; the (3, 2) matrix that takes its x, y, 1 to the PDF's own x, y; and the
            page's characters, if ``text`` asks for them.
        """
        page = self._load(index)
        if not min(page.get_size()) > 0:
            raise InputError("it has no area: its crop box lies outside the page")
        scale = (side - 0.01) / max(page.get_size())
        width, height = (math.ceil(length * scale) for length in page.get_size())
        pixels = self.draw(index, (width, height), (0, 0, width, height))
        # PDFium's own conversion knows the page's rotation and crop box.
        convert = pypdfium2.PdfPosConv(page, (0, 0, width, height, 0)).to_page
        origin, across, down = np.array([convert(0, 0), convert(1000, 0), convert(0, 1000)])
        to_points = np.array([(across - origin) / 1000, (down - origin) / 1000, origin])
        inverse = np.linalg.inv(to_points[:2])
        to_pixels = np.vstack([inverse, -origin @ inverse])
        return pixels, to_points, read_characters(page, to_pixels) if text else None

    def draw(self, index: int, size: tuple[int, int], box: tuple[int, int, int, int]) -> Pixels:
        """The part ``box`` of a page that is ``size`` pixels wide and high."""
        page, (left, top, right, bottom) = self._load(index), box
        width, height = right - left, bottom - top
        bitmap = pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGRx, True)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
        arguments = (
            bitmap,
            page,
            -left,
            -top,
            *size,
            0,
            raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER,
        )
        raw.FPDF_RenderPageBitmap(*arguments)
        if self._document.formenv:
            raw.FPDF_FFLDraw(self._document.formenv, *arguments)
        return (width, height), pickle.PickleBuffer(bitmap.buffer)  # sent with no copy

    def _load(self, index: int) -> Any:
        """The last page stays loaded, since parts of it are often asked for next."""
        if index != self._index:
            if self._pages_loaded >= _PAGES_PER_OPENING:
                self.open(self._source)
            if self._page is not None:
                self._page.close()
            self._page, self._index = None, -1
            page = self._document[index]
            # PDFium shows a page whose content it cannot find as a blank one, with no error.
            if not raw.FPDFPage_CountObjects(page) and self._borders_on_damage(index):
                raise InputError(
                    "it is empty and next to a damaged page, so its content may be lost"
                )
            self._page, self._index, self._pages_loaded = page, index, self._pages_loaded + 1
        return self._page

    def _borders_on_damage(self, index: int) -> bool:
        try:
            for other in (index - 1, index + 1):
                if 0 <= other < self.count():
                    self._document.get_page_size(other)
        except pypdfium2.PdfiumError:
            return True
        return False


def serve(out_of_time: int) -> None:
    """Answer requests until the parent closes the pipe or dies, even in the middle of a page.

    Args:
        out_of_time: The status with which to exit when a request passes its time limit.
    """
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the answers
    if sys.platform == "linux":  # a wider pipe takes a page in three turns, in place of fifty
        import fcntl

        with suppress(OSError):  # the user's share of pipe memory may be used up
            fcntl.fcntl(answers, fcntl.F_SETPIPE_SZ, 2**20)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    renderer, deadline = Renderer(), math.inf

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    def keep_time() -> None:
        # Processor time, so that a busy or suspended machine skips no page.
        while time.process_time() < deadline:
            time.sleep(0.2)
        os._exit(out_of_time)

    for task in (listen, keep_time):
        threading.Thread(target=task, daemon=True).start()
    while True:
        seconds, method, arguments = requests.get()
        deadline = time.process_time() + seconds
        try:
            answer: tuple[Any, str | None] = getattr(renderer, method)(*arguments), None
        except (InputError, pypdfium2.PdfiumError, OSError) as error:
            answer = None, str(error)
        deadline = math.inf
        try:
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
        except OSError:  # the parent has died
            os._exit(0)
