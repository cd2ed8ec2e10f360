"""What the user asks of a fit, and the pages for it: all checked before anything is written."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphkd_d2 import zoo
from graphkd_d2.data.datasets import require_scorable
from graphkd_d2.data.unlabelled import unlabelled_sources
from graphkd_d2.fit import history
from graphkd_d2.fit.split import MAX_PAGES, Images, compare_images, split_pages
from graphkd_d2.inference.backends import default_threads
from read_d2.formats import ClassChanges, read_checked
from read_d2.pages.errors import InputError
from read_d2.pages.files import file_digest
from read_d2.pages.layout import Collection, Layout, find_class

_COMPARING_SHARE, _LEAST_COMPARING_SECONDS = 0.05, 10  # of the budget, to find lookalike pages


@dataclass(frozen=True)
class Request:
    """The arguments of ``graphkd fit``, as in ``docs/fitting.md``. The plan decides on a None.

    Attributes:
        start: ``--from``.
    """

    annotations: Sequence[Path]
    out: Path
    start: str | None = None
    val: Path | None = None
    unlabelled: Sequence[Path] = ()
    minutes: float = 30
    text_classes: Sequence[str] = ()
    changes: ClassChanges = field(default_factory=ClassChanges)
    synthetic: bool | None = None
    distil: bool | None = None
    size: int | None = None
    seed: int = 0
    skip_missing: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= 100_000:
            raise InputError(f"--minutes is above 0 and at most 100000, not {self.minutes}")
        if self.size is not None and not 128 <= self.size <= 2048:
            raise InputError(f"--size is from 128 to 2048, not {self.size}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed is from 0 to {2**31 - 1}, not {self.seed}")
        if self.unlabelled and self.distil is False:
            raise InputError("--unlabelled pages are labelled by the teacher: drop --no-distil")


class Split(NamedTuple):
    """The pages of a fit by their use.

    Attributes:
        how: How the validation pages were chosen, in words.
        trained: The digests of the training images, and of those of earlier rounds.
        notes: What the user should know of the choice.
    """

    train: Collection
    val: Collection
    how: str
    trained: set[str]
    notes: list[str]


class Inputs:
    """A request's pages, read once, and the model that it starts from.

    Attributes:
        pages, val: Those of all the sources, and those of ``--val``.
        start: The model of ``--from``, if that is given.
        asked: All that makes this fit differ from another, as JSON values.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.start = history.open_model(request.start) if request.start else None
        splits = [request.annotations, [request.val]] if request.val else [request.annotations]
        self.pages, *rest = parts = read_checked(splits, request.changes, request.skip_missing)
        self.val = rest[0] if rest else Collection([], self.pages.classes)
        classes, pages = list(self.pages.classes), self.pages.pages + self.val.pages
        for path, part in zip((request.annotations[0], request.val), parts, strict=False):
            require_scorable(str(path), part)
        if unknown := [name for name in request.text_classes if name not in classes]:
            raise InputError(f"--text-classes: {unknown} are not among {classes}")
        known, piles = (page.file_name for page in pages), request.unlabelled
        self.unlabelled = unlabelled_sources(piles, known, request.out) if piles else []
        options = dict(vars(request))
        del options["changes"], options["skip_missing"]  # these show in the pages
        if request.start and not zoo.is_name(request.start):
            options["start"] = Path(request.start)
        self.asked: dict[str, Any] = json.loads(json.dumps(options, default=_absolute))
        self.asked["pages"] = _digest(classes, pages)

    def split(self) -> Split:
        """Choose the validation pages: none that this round or an earlier one trains on."""
        request, start, notes = self.request, self.start, list[str]()
        earlier = history.training_images(start) if start else []
        files = [page.file_name for page in self.val.pages + self.pages.pages] + earlier
        with ThreadPoolExecutor(default_threads()) as pool:
            digests = dict(zip(files, pool.map(file_digest, files), strict=True))
        trained = history.read_digests(start.path) if start else set()
        trained |= {digests[file] for file in earlier}
        if start and not (trained or history.is_in_zoo(start)):
            notes.append(
                f"{request.start} does not list the pages that it was trained on. If some are "
                "among these, they may be scored on: give other pages as --val"
            )

        pages = self.pages
        files = [page.file_name for page in pages.pages + self.val.pages]
        seconds = max(_COMPARING_SHARE * 60 * request.minutes, _LEAST_COMPARING_SECONDS)
        images = compare_images(digests, files, trained, seconds)
        if images.unseen:
            notes.append(f"{images.unseen} images were compared by their bytes, not by their look")
        if request.val:
            train, val, how = pages, self._unseen_val(images), f"given as {request.val.name}"
            if left_out := len(self.val.pages) - len(val.pages):
                notes.append(f"{left_out} pages of --val are left out, as they are trained on")
        else:
            train, val, how = split_pages(pages, images, request.seed)
        if len(val.pages) > MAX_PAGES:
            val, how = val.spaced(MAX_PAGES), f"sampled from {len(val.pages)} {how}"

        classes = _classes(start.classes, train.classes) if start else train.classes
        if kept := [name for name in classes if name not in train.classes]:
            notes.append(f"Keeping the classes {kept}, of which these pages have no box")
        train, val = (part.relabelled(part.classes, classes) for part in (train, val))
        return Split(train, val, how, trained | {digests[p.file_name] for p in train.pages}, notes)

    def _unseen_val(self, images: Images) -> Collection:
        """The pages of ``--val``, which come last in ``images``, without those trained on."""
        first = len(images.same) - len(self.val.pages)
        seen = images.trained[first:] | np.isin(images.same[first:], images.same[:first])
        val = replace(self.val, pages=list(compress(self.val.pages, ~seen)))
        if not val.counts().any():
            raise InputError(
                f"{self.request.val}: its pages are among the training pages of this fit or of the "
                "model that it starts from: give others"
            )
        return val


def _classes(known: Sequence[str], labelled: Sequence[str]) -> tuple[str, ...]:
    """The starting model's classes, as the annotations spell them, and then the new ones.

    Where most of the labelled classes are new, they follow another scheme, which alone counts.
    """
    found = ((name, find_class(name, labelled)) for name in known)
    spelt = [name if index is None else labelled[index] for name, index in found]
    if 2 * len(set(spelt) & set(labelled)) < len(labelled):
        return tuple(labelled)
    return tuple(dict.fromkeys([*spelt, *labelled]))


def _absolute(path: Path) -> str:
    return str(path.resolve())


def _digest(classes: list[str], pages: list[Layout]) -> str:
    digest = hashlib.sha256(json.dumps(classes).encode())
    for page in pages:
        digest.update(json.dumps([page.file_name, page.document]).encode())
        digest.update(page.boxes.tobytes() + page.labels.tobytes())
        digest.update(b"" if page.crowd is None else page.crowd.tobytes())
    return digest.hexdigest()
