"""Annotation files and folders as Detectron2 datasets."""

import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from detectron2.data import DatasetCatalog, MetadataCatalog

from read_d2.formats.check import check_pages, note_other_classes
from read_d2.formats.classes import NO_CHANGES, collect, used_classes
from read_d2.formats.decoding import without_collector
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import fingerprint
from read_d2.formats.pages import Page
from read_d2.formats.problems import Problems
from read_d2.formats.reading import Split, read_split
from read_d2.pages.records import Record, page_record


class Source(NamedTuple):
    """Where a dataset is read from.

    Attributes:
        images: The folder of the images; by default they are looked for near the annotations.
        select: Picks or changes the pages before they are checked.
        published: Whether the labels are taken as they are, since they are not the user's to mend.
    """

    path: Path
    images: Path | None = None
    select: Callable[[Split], Split] | None = None
    published: bool = False


class _Checked(NamedTuple):
    fingerprint: int | None
    classes: tuple[str, ...]
    used: dict[str, Page]
    records: bytes  # Pickled: that is compact, and gives each caller a copy of its own.


_CACHE: dict[Source, _Checked] = {}


def register_file(
    name: str,
    source: Source,
    classes: Sequence[str] | None = None,
    text_classes: Sequence[str] = (),
) -> None:
    """Register annotations, which are read and checked when the dataset is first asked for.

    A name that the user has already registered is left as it is.

    Args:
        classes: Number the labels by this list, matching by name. By default, by the file's own.
    """
    if name in DatasetCatalog:
        return
    metadata = MetadataCatalog.get(name)
    metadata.set(evaluator_type="coco", text_classes=list(text_classes), checks_itself=True)
    if classes is not None:
        metadata.thing_classes = list(classes)

    def load() -> list[Record]:
        problems = Problems()
        with without_collector():
            checked = _checked(source, problems)
            if names := list(classes or checked.classes):
                metadata.thing_classes = names
            note_other_classes(checked.used, names, problems)
            problems.raise_any()
            records: list[Record] = pickle.loads(checked.records)
        if names != list(checked.classes):
            labels = {checked.classes.index(used): names.index(used) for used in checked.used}
            for block in (block for record in records for block in record["annotations"]):
                block["category_id"] = labels[block["category_id"]]
        return records

    DatasetCatalog.register(name, load)


def _checked(source: Source, problems: Problems) -> _Checked:
    """Read and check annotations, unless they were sound and have not changed since."""
    key, stamp = source._replace(path=source.path.absolute()), fingerprint(source.path)
    if key in _CACHE and _CACHE[key].fingerprint == stamp:
        return _CACHE[key]
    finder = ImageFinder(source.images)
    split = read_split(source.path, finder, problems)
    split = source.select(split) if source.select else split
    pages = check_pages(split, finder, problems, strict=not source.published)
    layouts = collect([] if problems else pages, NO_CHANGES, split.classes).pages
    records = pickle.dumps([page_record(page) for page in layouts])
    checked = _Checked(stamp, split.classes, used_classes(split.pages, NO_CHANGES), records)
    if not problems:
        _CACHE[key] = checked
    return checked
