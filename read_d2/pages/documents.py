"""The pages in image files, multi-page TIFFs, PDFs and folders of them."""

import io
import logging
import math
import os
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, TiffImagePlugin

from read_d2.pages.characters import Words
from read_d2.pages.errors import InputError
from read_d2.pages.images import IMAGE_SUFFIXES, naming, open_page, read_page, visible
from read_d2.pages.pdfs import PAGE_TIMEOUT, Pdf

# Pillow knows these formats too, but they hold no page, or need another program to be drawn.
_NOT_PAGES = {"BUFR", "CUR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "MPEG", "WMF"}


@dataclass(frozen=True, eq=False)
class PageImage:
    """A decoded page.

    Attributes:
        to_points: For a PDF, the (3, 2) matrix that takes x, y, 1 in pixels to the PDF's own x, y.
        characters: A PDF page's text layer, if it was asked for.
        redraw: For a PDF, gives a box of the page as it is at another size: :meth:`Pdf.draw`.
    """

    image: Image.Image
    to_points: NDArray[np.float64] | None = None
    characters: Words | None = None
    redraw: Callable[[tuple[int, int], tuple[int, ...]], Image.Image] | None = None

    def region(self, box: ArrayLike, scale: float = 1) -> Image.Image:
        """A box of ``image`` at ``scale`` times its resolution, for which a PDF is drawn anew."""
        corners = np.asarray(box, float)
        left, top, right, bottom = map(round, (corners * scale).tolist())
        right, bottom = max(right, left + 1), max(bottom, top + 1)
        if scale == 1:
            return self.image.crop((left, top, right, bottom))
        if self.redraw:
            size = max(round(self.image.width * scale), 1), max(round(self.image.height * scale), 1)
            return self.redraw(size, (left, top, right, bottom))
        return self.region(corners).resize((right - left, bottom - top), Image.Resampling.BILINEAR)


class StoredPage(NamedTuple):
    """A page of a file, which ``load`` decodes, in any order and from any thread."""

    file: Path
    number: int | None  # from 1, in a PDF or a TIFF of several frames
    load: Callable[[], PageImage]
    interrupt: Callable[[], None] = lambda: None  # cuts short another thread's ``load``


class FileInMemory(NamedTuple):
    """A file's bytes, and what results and messages call it."""

    name: Path
    data: bytes


class PageRanges:
    """Page numbers from 1, given as ``"3-10,15"``, as ``"20-"`` for the rest, or as numbers."""

    def __init__(self, pages: str | int | Iterable[int]) -> None:
        is_one = isinstance(pages, str) or not isinstance(pages, Iterable)
        self.text = str(pages) if is_one else ",".join(map(str, pages))  # type: ignore[arg-type]
        self._ranges: list[tuple[int, float]] = []
        for part in self.text.split(","):
            match = re.fullmatch(r"\s*(\d+)\s*(?:[-\u2013]\s*(\d*)\s*)?", part)
            first, last = match.groups(match[1]) if match else ("0", "")
            self._ranges.append((int(first), int(last) if last else math.inf))
        if not all(1 <= first <= last for first, last in self._ranges):
            raise InputError(f"pages count from 1 and are given like 3-10,15, unlike {self.text!r}")

    def among(self, total: int, file: Path) -> list[int]:
        """Those that a file of ``total`` pages has, in its own order."""
        numbers = {n for a, b in self._ranges for n in range(a, int(min(b, total)) + 1)}
        if not numbers:
            raise InputError(f"{file}: it ends at page {total}, so it has no page {self.text}")
        return sorted(numbers)


def list_files(
    inputs: Iterable[str | Path], unwanted: Callable[[Path], bool] = lambda path: False
) -> list[Path]:
    """The files named, and the images and PDFs under the folders named, each once.

    Other files in those folders are counted in a logged warning. Hidden ones are not looked at.

    Args:
        unwanted: Whether to leave out a file or folder that a search finds.
    """
    files, others = dict[Path, Path](), Counter[str]()
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = [path]
        if path.is_dir():
            every = sorted(_search(path, unwanted, set()), key=_natural)
            found = list(filter(_holds_pages, every))
            others.update(file.suffix.lower() or "no suffix" for file in set(every) - set(found))
        if not found:
            raise InputError(f"{path}: holds no PDFs, and no images that Pillow can read")
        for file in found:
            files.setdefault(file.resolve(), file)
    if others:
        kinds = ", ".join(f"{kind} ({number})" for kind, number in sorted(others.items()))
        message = "Passed over, as neither PDFs nor images that Pillow can read: %s; %d in all"
        logging.getLogger(__name__).warning(message, kinds, others.total())
    return list(files.values())


def _search(folder: Path, unwanted: Callable[[Path], bool], seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # links may form a loop
    for path in (folder / name for name in sorted(os.listdir(folder)) if name[0] != "."):
        if unwanted(path):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _search(path, unwanted, seen)


def _natural(path: Path) -> list[Any]:
    """Page 2 before page 10."""
    return [int(s) if i % 2 else s for i, s in enumerate(re.split(r"(\d+)", str(path)))]


def _holds_pages(file: Path) -> bool:
    """By a usual suffix; by its content if the suffix is rare, absent, or a number as arXiv's."""
    suffix = file.suffix.lower()
    if suffix in (*IMAGE_SUFFIXES, ".pdf"):
        return True
    if (
        suffix[1:2].isalpha() and suffix not in Image.registered_extensions()
    ) or not file.is_file():
        return False
    try:
        if _head(file).startswith(b"%PDF-"):
            return True
        with open_page(file) as image:
            return image.format not in _NOT_PAGES
    except InputError:
        return False


def _head(file: Path) -> bytes:
    """As far into a file as PDFium looks for a PDF's signature."""
    with naming(file), file.open("rb") as stream:
        return stream.read(1024)


def pages_of(
    files: Iterable[Path | FileInMemory],
    pages: PageRanges | None = None,
    *,
    text: bool = True,
    timeout: float = PAGE_TIMEOUT,
) -> Iterator[StoredPage]:
    """Each page of each file. An unreadable file counts as one page, whose ``load`` raises.

    Args:
        pages: Which pages of each file; by default, all. A plain image is page 1.
        text: Whether to read the text layer of PDFs.
        timeout: The seconds of processor time after which a PDF's page is given up.
    """
    if not timeout > 0:
        raise InputError(f"the page timeout must be above 0 seconds, unlike {timeout}")
    tiffs, wanted = _Tiffs(), pages or PageRanges("1-")
    for file in files:
        name, data = file if isinstance(file, FileInMemory) else (file, None)
        try:
            head = _head(name) if data is None else data[:1024]
            if b"%PDF-" in head or name.suffix.lower() == ".pdf":
                pdf = Pdf(name, data, timeout)
                for number in wanted.among(pdf.count(), name):
                    yield StoredPage(
                        name, number, partial(_render, pdf, number, text), pdf.interrupt
                    )
                continue
            frames = _page_frames(name, data)
            for number in wanted.among(len(frames), name):
                if frames == [0]:
                    yield StoredPage(name, None, partial(_decode, name, data))
                else:
                    load = partial(tiffs.decode, name, data, frames[number - 1], number)
                    yield StoredPage(name, number, load)
        except InputError as error:
            yield StoredPage(name, None, partial(_refuse, str(error)))


def single_page(file: Path | FileInMemory, text: bool = True) -> PageImage:
    """The one page of a file."""
    first, *others = pages_of([file], text=text)
    if others:
        raise InputError(f"{first.file} has {len(others) + 1} pages: use detect_all")
    return first.load()


def _render(pdf: Pdf, number: int, text: bool) -> PageImage:
    return PageImage(*pdf.render(number, text), redraw=partial(pdf.draw, number))


def _decode(name: Path, data: bytes | None) -> PageImage:
    return PageImage(read_page(name, data))


def _refuse(message: str) -> NoReturn:
    raise InputError(message)


def _page_frames(name: Path, data: bytes | None) -> Sequence[int]:
    """The frames of an image file that are pages and not thumbnails, up to a damaged one."""
    pages: list[int] = []
    with open_page(name, data) as image:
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

    _source: Path | bytes | None = None
    _image: Any = None

    def decode(self, name: Path, data: bytes | None, frame: int, number: int) -> PageImage:
        source, self._source = self._source, None  # an error may leave it between two frames
        with naming(f"{name}, page {number}"):
            if source != (data or name):
                self._image = Image.open(io.BytesIO(data) if data else name)
                weakref.finalize(self._image, self._image.fp.close)
            self._image.seek(frame)
            # Pillow only warns of this, and would give the pixels of the frame before.
            if self._image.tag_v2.next == self._image.tag_v2.offset:
                raise InputError("the file is cut off")
            page, self._source = visible(self._image).copy(), data or name
        return PageImage(page)
