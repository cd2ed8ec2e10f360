"""What users are told of their mistakes, as opposed to our bugs."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SHOWN = 8
"""So many problems of one kind are listed; the rest are counted."""
_LONGEST = 600
_PARTICULARS = re.compile(r"'.*'|\".*\"|\S*[\d/\\]\S*")


class InputError(ValueError):
    """A file, name or setting cannot be used. The message names it and the cause.

    Commands print the message without a traceback.
    """


class MissingImageError(InputError):
    """No file is the page's image; as opposed to several that may be."""


class Problems:
    """Gathers all that is wrong with some annotations, to tell it at once."""

    def __init__(self, skip_missing: bool = False) -> None:
        """
        Args:
            skip_missing: Only count the pages whose images are missing.
        """
        self.skip_missing = skip_missing
        self._missing = 0
        self._lines: dict[str, list[str]] = defaultdict(list)
        self._counts = Counter[str]()

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, file: str | Path, cause: str | Exception, page: object = "") -> None:
        """Note a problem. Causes that differ only in names, paths and numbers are of one kind."""
        text = str(getattr(cause, "strerror", None) or cause).removeprefix(f"{file}: ")[:_LONGEST]
        kind = _PARTICULARS.sub("", text)
        self._counts[kind] += 1
        if self._counts[kind] <= SHOWN:
            where = f"{file}: page {str(page)[:_LONGEST]}" if page != "" else file
            self._lines[kind].append(f"{where}: {text}")

    @contextmanager
    def noting(self, file: str | Path, page: object = "") -> Iterator[None]:
        """Note bad input or an unreadable file in the block, and go on after it."""
        try:
            yield
        except (InputError, OSError) as error:
            is_missing = isinstance(error, MissingImageError)
            self._missing += is_missing
            if not (is_missing and self.skip_missing):
                self.add(file, error, page)

    def raise_any(self) -> None:
        """Raise an :class:`InputError` with the problems, if any, and log what was skipped."""
        missing = f"{self._missing:,} of the pages, whose images are missing"
        if self._missing and self.skip_missing:
            logging.getLogger(__name__).warning("Skipped %s.", missing)
        lines = []
        for kind, shown in self._lines.items():
            more = self._counts[kind] - len(shown)
            lines += [*shown, f"  and {more:,} more of this kind"] if more else shown
        if len(lines) > 1:
            lines.insert(0, f"{len(self):,} problems in the annotations:")
        if self._missing and not self.skip_missing:
            lines.append(f"With --skip-missing, fit, eval and convert leave out {missing}.")
        if lines:
            raise InputError("\n  ".join(lines))


def install_advice(package: str | None) -> str:
    """The command that installs a package that only training needs."""
    extra = 'pip install "graphkd-d2[train]"'
    return (
        f"conda install -c conda-forge detectron2 && {extra}" if package == "detectron2" else extra
    )
