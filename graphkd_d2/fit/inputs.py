"""What the user asks of a fit, and the pages for it: all checked before anything is written."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphkd_d2.data.datasets import require_scorable
from graphkd_d2.data.unlabelled import unlabelled_sources
from graphkd_d2.fit.split import MAX_PAGES, sample_pages, split_pages
from read_d2.formats import ClassChanges, read_checked
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout


@dataclass(frozen=True)
class Request:
    """The arguments of ``graphkd fit``, as in ``docs/fitting.md``. The plan decides on a None."""

    annotations: Path
    out: Path
    val: Path | None = None
    unlabelled: Sequence[Path] = ()
    minutes: float = 30
    text_classes: Sequence[str] = ()
    changes: ClassChanges = field(default_factory=ClassChanges)
    synthetic: bool | None = None
    distil: bool | None = None
    size: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= 100_000:
            raise InputError(f"--minutes is above 0 and at most 100000, not {self.minutes}")
        if self.size is not None and not 128 <= self.size <= 2048:
            raise InputError(f"--size is from 128 to 2048, not {self.size}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed is from 0 to {2**31 - 1}, not {self.seed}")
        if self.unlabelled and self.distil is False:
            raise InputError("--unlabelled pages are labelled by the teacher: drop --no-distil")


class Inputs:
    """A request's pages, read once.

    Attributes:
        split: How the pages in ``val`` were chosen, in words.
        asked: All that makes this fit differ from another, as JSON values.
    """

    def __init__(self, request: Request) -> None:
        paths = [request.annotations, *([request.val] if request.val else [])]
        parts = read_checked(paths, request.changes)
        for path, part in zip(paths, parts, strict=True):
            require_scorable(str(path), part)
        classes, pages = list(parts[0].classes), [page for part in parts for page in part.pages]
        if unknown := [name for name in request.text_classes if name not in classes]:
            raise InputError(f"--text-classes: {unknown} are not among {classes}")
        if request.val:
            (self.train, val), split = parts, f"given as {request.val.name}"
        else:
            self.train, val, split = split_pages(parts[0], request.seed)
        self.val = sample_pages(val, MAX_PAGES)
        self.split = f"sampled from {len(val.pages)} {split}" if val.pages[MAX_PAGES:] else split
        known, piles = (page.file_name for page in pages), request.unlabelled
        self.unlabelled = unlabelled_sources(piles, known, request.out) if piles else []
        options = {key: value for key, value in vars(request).items() if key != "changes"}
        self.asked: dict[str, Any] = json.loads(json.dumps(options, default=_absolute))
        self.asked["pages"] = _digest(classes, pages)


def _absolute(path: Path) -> str:
    return str(path.resolve())


def _digest(classes: list[str], pages: list[Layout]) -> str:
    digest = hashlib.sha256(json.dumps(classes).encode())
    for page in pages:
        digest.update(json.dumps([page.file_name, page.document]).encode())
        digest.update(page.boxes.tobytes() + page.labels.tobytes())
        digest.update(b"" if page.crowd is None else page.crowd.tobytes())
    return digest.hexdigest()
