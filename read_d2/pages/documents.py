"""Reading the pages of PDFs and TIFFs in any order and from any thread."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from read_d2.pages.errors import InputError
from read_d2.pages.images import naming, open_page, visible

PDF_SIDE = 1025
"""PDF pages are rendered with a long side of this many pixels."""
# PDFium is not thread-safe; and it keeps what it has parsed until the document is closed.
_PDFIUM, _PAGES_PER_OPENING = threading.RLock(), 100


class Loaded(NamedTuple):
    image: Image.Image
    to_points: NDArray[np.float64] | None = None  # (3, 2): x, y, 1 in pixels to the PDF's own x, y


def page_frames(file: Path) -> list[int]:
    """The frames of an image file that are pages and not thumbnails, up to a damaged one."""
    pages: list[int] = []
    with open_page(file) as image:
        if not isinstance(image, TiffImagePlugin.TiffImageFile):
            return [0]
        for frame in count():
            try:
                image.seek(frame)
            except EOFError:
                break
            except Exception:  # decoding it will say what is wrong
                return [*pages, frame]
            if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1:
                pages.append(frame)
    return pages or list(range(frame))


class _OpenImage:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.image: Any = Image.open(file)
        weakref.finalize(self, self.image.close)


class Tiffs(threading.local):
    """Keeps a file open in each thread, since a new opening walks through all earlier frames."""

    _open: _OpenImage | None = None

    def decode(self, file: Path, frame: int, number: int) -> Loaded:
        opened, self._open = self._open, None  # an error may leave it between two frames
        with naming(f"{file}, page {number}"):
            if opened is None or opened.file != file:
                opened = _OpenImage(file)
            image = opened.image
            image.seek(frame)
            # Pillow only warns of this, and would give the pixels of the frame before.
            if image.tag_v2.next == image.tag_v2.offset:
                raise InputError("the file is cut off")
            page, self._open = visible(image).copy(), opened
        return Loaded(page)


class Pdfs:
    """Renders pages, with one document open at a time."""

    def __init__(self) -> None:
        self._file: Path | None = None
        self._document: Any = None
        self._uses = 0

    def close(self) -> None:
        with _PDFIUM:
            if self._document is not None:
                self._document.close()
            self._file, self._document, self._uses = None, None, 0

    __del__ = close

    @contextmanager
    def _opened(self, file: Path, where: str = "") -> Iterator[Any]:
        import pypdfium2

        with _PDFIUM:
            try:
                if file != self._file or self._uses >= _PAGES_PER_OPENING:
                    self.close()
                    self._document, self._file = pypdfium2.PdfDocument(file), file
                    self._document.init_forms()  # a field may hold its value, but no drawing of it
                    if self._document.formenv:
                        pypdfium2.raw.FPDF_RemoveFormFieldHighlight(self._document.formenv)
                self._uses += 1
                yield self._document
            except (pypdfium2.PdfiumError, OSError) as error:
                raise InputError(f"{file}{where}: {error}") from error

    def count(self, file: Path) -> int:
        with self._opened(file) as document:
            return len(document)

    def render(self, file: Path, index: int) -> Loaded:
        with self._opened(file, f", page {index + 1}") as document:
            page = document[index]
            bitmap = page.render((PDF_SIDE - 0.01) / max(page.get_size()), rev_byteorder=True)
            image, convert = bitmap.to_pil().copy(), bitmap.get_posconv(page).to_page
            # PDFium's own conversion knows the page's rotation and crop box.
            origin, across, down = np.array([convert(0, 0), convert(1000, 0), convert(0, 1000)])
            bitmap.close()
            page.close()
        return Loaded(image, np.array([(across - origin) / 1000, (down - origin) / 1000, origin]))
