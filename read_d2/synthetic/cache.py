"""The user's cache of painted pages: a folder for each set, within a limit on the whole."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

MAX_BYTES = 2 * 10**9
"""The size above which sets are removed: about 13,000 pages at the default size."""
_claims: dict[Path, FileLock] = {}  # held until this process ends


def claim(name: str) -> Path:
    """The folder of a set, which no process will evict while this one lives."""
    folder = _root() / name
    with _whole_cache():
        folder.mkdir(exist_ok=True)
        folder.touch()
        if folder not in _claims:
            _claims[folder] = FileLock(folder / f".{uuid.uuid4().hex}.lock", thread_local=False)
            _claims[folder].acquire()
    return folder


def evict() -> None:
    """Remove the sets that were used longest ago, until the rest fit or are all in use."""
    with _whole_cache():
        folders = sorted(filter(Path.is_dir, _root().iterdir()), key=os.path.getmtime)
        sizes = list(map(_size, folders))
        excess = sum(sizes) - MAX_BYTES
        for folder, size in zip(folders, sizes, strict=True):
            if excess > 0 and not _is_claimed(folder):
                shutil.rmtree(folder)
                excess -= size


def _root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "graphkd_d2", "pages")


def _whole_cache() -> FileLock:
    _root().mkdir(parents=True, exist_ok=True)
    return FileLock(_root() / ".lock")


def _size(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # another process has just renamed it
            total += file.stat().st_size
    return total


def _is_claimed(folder: Path) -> bool:
    try:
        for file in folder.glob(".*.lock"):
            with FileLock(file, timeout=0):
                pass
    except Timeout:
        return True
    return False
