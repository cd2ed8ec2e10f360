"""Gathering all that is wrong with some annotations, to tell it at once."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from read_d2.pages.errors import InputError

SHOWN = 8
"""So many problems of one kind are listed; the rest are counted."""
_LONGEST = 600
_PARTICULARS = re.compile(r"'.*'|\".*\"|\S*[\d/\\]\S*")
# What a reader meets where a file holds one kind of value in the place of another.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Problems:
    """Each is a file, perhaps a page of it, and a cause."""

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = defaultdict(list)
        self._counts = Counter[str]()

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, file: str | Path, cause: str, page: object = "") -> None:
        """Causes that differ only in their names, paths and numbers are of one kind."""
        cause = _shortened(cause.removeprefix(f"{file}: "))
        kind = _PARTICULARS.sub("", cause)
        self._counts[kind] += 1
        if self._counts[kind] <= SHOWN:
            where = f"{file}: page {_shortened(str(page))}" if page != "" else file
            self._lines[kind].append(f"{where}: {cause}")

    def add_error(self, file: str | Path, error: Exception, page: object = "") -> None:
        self.add(file, _cause(error), page)

    @contextmanager
    def noting(self, file: str | Path, page: object = "") -> Iterator[None]:
        """Note what goes wrong in the block, and go on after it."""
        try:
            yield
        except (OSError, *_DAMAGE) as error:
            self.add_error(file, error, page)

    def raise_any(self) -> None:
        lines = []
        for kind, shown in self._lines.items():
            more = self._counts[kind] - len(shown)
            lines += [*shown, f"  and {more:,} more of this kind"] if more else shown
        if len(lines) > 1:
            lines.insert(0, f"{len(self):,} problems in the annotations:")
        if lines:
            raise InputError("\n  ".join(lines))


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error}"
    if isinstance(error, UnicodeDecodeError):
        return f"not UTF-8 text; save it as that ({error.reason} at byte {error.start})"
    if isinstance(error, KeyError):
        return f"an entry lacks the field {error}"
    if isinstance(error, ValueError):
        return str(error)
    return f"a value is not of the kind that the format has there ({error})"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
