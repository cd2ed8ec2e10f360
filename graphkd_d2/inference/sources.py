"""The pages in image files, multi-page TIFFs, PDFs and folders."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from read_d2.pages.documents import Loaded, Pdfs, Tiffs, page_frames
from read_d2.pages.errors import InputError
from read_d2.pages.images import IMAGE_SUFFIXES, read_page

SUFFIXES = (*IMAGE_SUFFIXES, ".pdf")


class Source(NamedTuple):
    """A page that has not been decoded yet."""

    file: Path
    number: int | None  # from 1, in a PDF or a TIFF of several frames
    load: Callable[[], Loaded]


def list_files(
    inputs: Iterable[str | Path],
    skip: Iterable[Path] = (),
    unwanted: Callable[[Path], bool] = lambda file: False,
) -> list[Path]:
    """The files named, and the images and PDFs under the folders named, each once.

    Args:
        skip: Folders that are not searched.
        unwanted: Whether to leave out a file that a search finds.
    """
    files, skipped = dict[Path, Path](), {folder.resolve() for folder in skip}
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = [path]
        if path.is_dir():
            found = sorted(filterfalse(unwanted, _walk(path, skipped)), key=_natural)
        if not found:
            raise InputError(f"{path}: holds no images or PDFs")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _walk(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    seen = set[Path]()
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        real = Path(root).resolve()
        if real in seen or (seen and real in skipped):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != ".")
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
    pdfs, tiffs = Pdfs(), Tiffs()
    for file in files:
        try:
            if file.suffix.lower() == ".pdf":
                for index in range(pdfs.count(file)):
                    yield Source(file, index + 1, partial(pdfs.render, file, index))
                continue
            frames = page_frames(file)
        except InputError as error:
            yield Source(file, None, partial(_refuse, str(error)))
            continue
        if frames == [0]:
            yield Source(file, None, partial(_decode, file))
            continue
        for number, frame in enumerate(frames, 1):
            yield Source(file, number, partial(tiffs.decode, file, frame, number))


def _refuse(message: str) -> Loaded:
    # Not the first error: its traceback would keep the PDFs open until PDFium complains at exit.
    raise InputError(message)


def _decode(file: Path) -> Loaded:
    return Loaded(read_page(file))
