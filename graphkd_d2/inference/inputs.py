"""From what a caller hands to a detector, to files and pages."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from read_d2.pages.documents import FileInMemory, PageImage, list_files, single_page
from read_d2.pages.errors import InputError
from read_d2.pages.images import to_8_bits, visible

Input = str | os.PathLike | bytes | bytearray | memoryview | IO[bytes]
Page = Input | Image.Image | np.ndarray | PageImage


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
                yield from (_in_memory(source, number) for number, source in run)

    return list(files()) if isinstance(several, Sequence) else files()


def _in_memory(source: Any, number: int = 1) -> FileInMemory:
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


def as_page(page: Page, text: bool) -> PageImage:
    """One decoded page, with its text layer if it has one and ``text`` asks for it."""
    if isinstance(page, PageImage):
        return page
    if isinstance(page, np.ndarray):
        page = page[:, :, 0] if page.ndim == 3 and page.shape[2] == 1 else page
        usable = (np.uint8, np.uint16, np.bool_) if page.ndim == 2 else (np.uint8, np.uint16)
        if page.dtype not in usable or page.ndim not in (2, 3) or page.shape[2:] > (4,):
            raise InputError(
                f"a page is (H, W) or (H, W, channels) of uint8 or uint16, not {page.shape} of "
                f"{page.dtype}"
            )
        page = Image.fromarray(to_8_bits(page) if page.itemsize == 2 else page)
    if isinstance(page, Image.Image):
        return PageImage(visible(page))
    return single_page(
        Path(page) if isinstance(page, str | os.PathLike) else _in_memory(page), text
    )
