"""The finished pages of a detection job, so that a rerun can skip them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from read_d2.pages.errors import InputError

Record = dict[str, Any]


def page_key(job: Any, file: Path, page: int | None) -> bytes:
    """Names the result for a page of a file as it is now. ``job`` is all that shapes it."""
    stat = file.stat() if file.exists() else None
    state = stat and (stat.st_size, stat.st_mtime_ns)
    return json.dumps([job, str(file), page, state]).encode()


@contextmanager
def exclusive(journal: Path, results: Path | None) -> Iterator[None]:
    """Be the only run that uses a journal. The system drops the lock of a run that is killed."""
    from filelock import FileLock, Timeout  # slow to import, and unused if results are printed

    path = journal.with_name(f"{journal.name}.lock")
    try:
        lock = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{results}: another run is writing it") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes no open file, but filelock does on release
                path.unlink()


class Journal:
    """A file of one line for each page. Only the lines' offsets are kept in memory."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self._file = path, path.open("a+b")
        self._offsets: dict[bytes, int] = {}
        self._file.seek(0)
        end = 0
        for line in self._file:
            if not line.endswith(b"\n"):  # cut short by the interruption
                break
            self._offsets[line.partition(b"\t")[0]] = end
            end += len(line)
        self._file.truncate(end)

    def __contains__(self, key: bytes) -> bool:
        return key in self._offsets

    def __getitem__(self, key: bytes) -> Record:
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline().partition(b"\t")[2])

    def __setitem__(self, key: bytes, record: Record) -> None:
        self._offsets[key] = self._file.seek(0, 2)
        self._file.write(key + b"\t" + json.dumps(record).encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()
        if not self._offsets:
            self.path.unlink()
