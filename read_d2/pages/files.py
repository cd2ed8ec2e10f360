"""Writing files so that an interruption never leaves half of one."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from read_d2.pages.errors import InputError


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Open a binary file that replaces ``path`` only once it is complete and on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename is None:  # a failed write does not say where
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def discard_partial_files(folder: str | Path) -> None:
    """Remove what :func:`atomic_write` left in a folder when its process was killed."""
    for partial in Path(folder).glob(".*.????????.partial"):
        partial.unlink(missing_ok=True)


def require_free(folder: str | Path) -> None:
    """Refuse a path that is neither new nor an empty folder."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; give a new or empty folder")
