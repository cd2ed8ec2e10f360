"""The pages in image files, multi-page TIFFs, PDFs and folders of them."""

import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from read_d2.pages.errors import InputError
from read_d2.pages.images import IMAGE_SUFFIXES, naming, open_page, read_page, visible

PDF_SIDE = 1025
"""PDF pages are rendered with a long side of this many pixels."""
# PDFium is not thread-safe; and it keeps what it has parsed until the document is closed.
_PDFIUM, _PAGES_PER_OPENING = threading.RLock(), 100


class PageImage(NamedTuple):
    """A decoded page."""

    image: Image.Image
    to_points: NDArray[np.float64] | None = None  # (3, 2): x, y, 1 in pixels to the PDF's own x, y


class StoredPage(NamedTuple):
    """A page of a file, which ``load`` decodes, in any order and from any thread."""

    file: Path
    number: int | None  # from 1, in a PDF or a TIFF of several frames
    load: Callable[[], PageImage]


def list_files(
    inputs: Iterable[str | Path], unwanted: Callable[[Path], bool] = lambda path: False
) -> list[Path]:
    """The files named, and the images and PDFs under the folders named, each once.

    Args:
        unwanted: Whether to leave out a file or folder that a search finds.
    """
    files: dict[Path, Path] = {}
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = sorted(_search(path, unwanted, set()), key=_natural) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no images or PDFs")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _search(folder: Path, unwanted: Callable[[Path], bool], seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # links may form a loop
    for path in (folder / name for name in sorted(os.listdir(folder)) if name[0] != "."):
        if path.is_dir():
            if path.resolve() not in seen and not unwanted(path):
                yield from _search(path, unwanted, seen)
        elif path.suffix.lower() in (*IMAGE_SUFFIXES, ".pdf") and not unwanted(path):
            yield path


def _natural(path: Path) -> list[Any]:
    """Page 2 before page 10."""
    return [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", str(path)))]


def single_page(file: Path) -> Image.Image:
    """The one page of a file."""
    first, *others = pages_of([file])
    if others:
        raise InputError(f"{file} has {len(others) + 1} pages: use detect_all")
    return first.load().image


def pages_of(files: Iterable[Path]) -> Iterator[StoredPage]:
    """Each page of each file. An unreadable file counts as one page, whose ``load`` raises."""
    pdfs, tiffs = _Pdfs(), _Tiffs()
    for file in files:
        try:
            if file.suffix.lower() == ".pdf":
                for index in range(pdfs.count(file)):
                    yield StoredPage(file, index + 1, partial(pdfs.render, file, index))
            elif (frames := _page_frames(file)) == [0]:
                yield StoredPage(file, None, partial(lambda f: PageImage(read_page(f)), file))
            else:
                for number, frame in enumerate(frames, 1):
                    yield StoredPage(file, number, partial(tiffs.decode, file, frame, number))
        except InputError as error:
            yield StoredPage(file, None, partial(_refuse, str(error)))


def _refuse(message: str) -> NoReturn:
    # Not the first error: its traceback would keep the PDFs open until PDFium complains at exit.
    raise InputError(message)


def _page_frames(file: Path) -> list[int]:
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


class _Tiffs(threading.local):
    """Keeps a file open in each thread, since a new opening walks through all earlier frames."""

    _open: Any = None

    def decode(self, file: Path, frame: int, number: int) -> PageImage:
        image, self._open = self._open, None  # an error may leave it between two frames
        with naming(f"{file}, page {number}"):
            if image is None or image.filename != str(file):
                image = Image.open(str(file))
                weakref.finalize(image, image.fp.close)
            image.seek(frame)
            # Pillow only warns of this, and would give the pixels of the frame before.
            if image.tag_v2.next == image.tag_v2.offset:
                raise InputError("the file is cut off")
            page, self._open = visible(image).copy(), image
        return PageImage(page)


class _Pdfs:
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

    def render(self, file: Path, index: int) -> PageImage:
        with self._opened(file, f", page {index + 1}") as document:
            page = document[index]
            bitmap = page.render((PDF_SIDE - 0.01) / max(page.get_size()), rev_byteorder=True)
            image, convert = bitmap.to_pil().copy(), bitmap.get_posconv(page).to_page
            # PDFium's own conversion knows the page's rotation and crop box.
            origin, across, down = np.array([convert(0, 0), convert(1000, 0), convert(0, 1000)])
            bitmap.close()
            page.close()
        return PageImage(
            image, np.array([(across - origin) / 1000, (down - origin) / 1000, origin])
        )
