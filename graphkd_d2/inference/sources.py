"""The pages in image files, multi-page TIFFs, PDFs and folders."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.errors import InputError
from read_d2.images import IMAGE_SUFFIXES, open_page, visible

SUFFIXES = (*IMAGE_SUFFIXES, ".pdf")
PDF_SIDE = 1025
"""PDF pages are rendered with a long side of this many pixels."""
# PDFium is not thread-safe; and it keeps what it has parsed until the document is closed.
_PDFIUM, _PAGES_PER_OPENING = threading.RLock(), 100


class Loaded(NamedTuple):
    image: Image.Image
    to_points: NDArray[np.float64] | None = None  # (3, 2): x, y, 1 in pixels to the PDF's own x, y


class Source(NamedTuple):
    """A page that has not been decoded yet."""

    file: Path
    number: int | None  # from 1, in a PDF or a TIFF of several pages
    load: Callable[[], Loaded]


def list_files(inputs: Iterable[str | Path], skip: Iterable[Path] = ()) -> list[Path]:
    """The files named, and the images and PDFs under the folders named, each once.

    Args:
        skip: Folders that are not searched.
    """
    files, skipped = dict[Path, Path](), {folder.resolve() for folder in skip}
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = sorted(_walk(path, skipped), key=_natural) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no images or PDFs")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _walk(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    for root, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [f for f in folders if f[0] != "." and Path(root, f).resolve() not in skipped]
        yield from (Path(root, n) for n in names if n[0] != "." and n.lower().endswith(SUFFIXES))


def _raise(error: Exception) -> Any:
    raise error


def _natural(path: Path) -> list[Any]:
    """Page 2 before page 10."""
    return [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", str(path)))]


def single_page(file: Path) -> Image.Image:
    """The one page of a file."""
    first, *others = sources_of([file])
    if others:
        raise InputError(f"{file} has {len(others) + 1} pages: use detect_all")
    return first.load().image


def sources_of(files: Iterable[Path]) -> Iterator[Source]:
    """Each page of each file. An unreadable file is one source, whose ``load`` raises."""
    pdfs = _Pdfs()
    for file in files:
        try:
            if file.suffix.lower() == ".pdf":
                for index in range(pdfs.count(file)):
                    yield Source(file, index + 1, partial(pdfs.render, file, index))
                continue
            with open_page(file) as image:
                count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        except InputError as error:
            yield Source(file, None, partial(_refuse, str(error)))
        else:
            for frame in range(count):
                yield Source(file, frame + 1 if count > 1 else None, partial(_decode, file, frame))


def _refuse(message: str) -> Loaded:
    # Not the first error: its traceback would keep the PDFs open until PDFium complains at exit.
    raise InputError(message)


def _decode(file: Path, frame: int) -> Loaded:
    with open_page(file) as image:
        if frame:
            image.seek(frame)
        return Loaded(visible(image))


class _Pdfs:
    """Renders pages in any order and from any thread, with one document open at a time."""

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
