"""Reading a COCO file of any size in parts, with bounded memory."""

import codecs
import json
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from read_d2.formats.coco import sized_collection
from read_d2.formats.problems import Problems
from read_d2.formats.reading import read_annotations
from read_d2.pages.layout import Collection

PART_BYTES = 48 << 20
"""A file up to this size is read whole. A larger one is split into parts of about this size."""
_PAGE_KEYS = {"images": "id", "annotations": "image_id"}
_LOOKAHEAD = 1 << 22  # Characters held at a time, and so the longest single entry.
_TOKEN = re.compile(r"\s*(\S)\s*")


def read_parts(path: str | Path) -> Iterator[Collection]:
    """Yield collections that together hold each page once, in no fixed order.

    The parts of a large COCO file pass through temporary files, as large as it in sum.
    Other formats come in one part.
    """
    path, problems = Path(path), Problems()
    with problems.noting(path), ExitStack() as stack:
        count = math.ceil(path.stat().st_size / PART_BYTES) if path.is_file() else 1
        if count > 1 and _holds_an_object(path):
            spools = [
                stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
                for _ in range(count)
            ]
            with open(path, encoding="utf-8-sig") as file:
                lists = _distribute(_Scanner(file), spools)
            for spool in spools:
                yield sized_collection(_read_spool(spool, lists), path, problems)
            if not problems:
                return
    problems.raise_any()
    yield read_annotations(path)


def _holds_an_object(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4096).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"{")


def _distribute(scanner: "_Scanner", spools: Sequence[IO[str]]) -> dict[str, list[Any]]:
    """Send each page and its boxes to one spool. Return the file's lists, without those."""
    lists: dict[str, list[Any]] = {}
    for _ in scanner.members("{}"):
        key = scanner.value()[0]
        scanner.expect(":")
        if scanner.peek() != "[":
            scanner.value()
            continue
        lists[key] = []
        for _ in scanner.members("[]"):
            entry, text = scanner.value()
            if key in _PAGE_KEYS:
                page = hash((entry[_PAGE_KEYS[key]],))  # In a tuple, which scatters regular ids.
                spools[page % len(spools)].write(f",{text}")
            elif key == "categories":
                lists[key].append(entry)
        for spool in spools:
            spool.write(f',"{key}"' if key in _PAGE_KEYS else "")
    if scanner.peek():
        raise ValueError("not valid JSON: there is more text after its end")
    return lists


def _read_spool(spool: IO[str], lists: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A spool holds entries, each run of them followed by the name of its list."""
    spool.seek(0)
    data, run = dict(lists), list[Any]()
    for entry in json.loads(f"[{spool.read()[1:]}]"):
        if isinstance(entry, str):
            data[entry], run = run, []
        else:
            run.append(entry)
    return data


class _Scanner:
    """Walks the outer two levels of a JSON text; the standard decoder reads what is inside."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0
        self._decode = json.JSONDecoder().raw_decode

    def members(self, brackets: str) -> Iterator[None]:
        """Stop before each member of an object or a list, for the caller to read it."""
        self.expect(brackets[0])
        separator = self.expect(brackets[1]) if self.peek() == brackets[1] else ","
        while separator == ",":
            yield
            separator = self.expect("," + brackets[1])

    def value(self) -> tuple[Any, str]:
        """Return the next value and its text."""
        start = self._at
        value, self._at = self._decode(self._text, start)
        return value, self._text[start : self._at]

    def peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def expect(self, allowed: str) -> str:
        """Pass one of some punctuation marks, and the white space around it."""
        if len(self._text) - self._at < _LOOKAHEAD and (more := self._file.read(_LOOKAHEAD)):
            self._text, self._at = self._text[self._at :] + more, 0
        match = _TOKEN.match(self._text, self._at)
        if not match or match[1] not in allowed:
            raise ValueError(f"not a whole COCO file: expected one of {allowed!r}")
        self._at = match.end()
        return match[1]
