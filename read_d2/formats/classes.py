"""Merging, renaming and dropping classes, and numbering those that remain."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from read_d2.formats.pages import Page
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout


@dataclass(frozen=True)
class ClassChanges:
    """Changes to classes, which are named as in the annotations. All apply at once.

    Attributes:
        rename: The new name for each old one. Classes that end with one name are merged.
        drop: Classes whose regions are left out.
    """

    rename: Mapping[str, str] = field(default_factory=dict, hash=False)
    drop: Sequence[str] = field(default=(), hash=False)

    def __post_init__(self) -> None:
        if both := sorted(set(self.rename) & set(self.drop)):
            raise InputError(f"the classes {both} cannot be both renamed and dropped")
        if not all(self.rename.values()):
            raise InputError("a class cannot be renamed to nothing: drop it")

    def new_name(self, name: str) -> str | None:
        return None if name in self.drop else self.rename.get(name, name)

    def new_names(self, names: Iterable[str]) -> tuple[str, ...]:
        renamed = map(self.new_name, names)
        return tuple(dict.fromkeys(name for name in renamed if name is not None))

    def require_known(self, names: Sequence[str]) -> None:
        if unknown := [name for name in (*self.rename, *self.drop) if name not in names]:
            raise InputError(f"there are no classes {unknown} to change, only {list(names)}")


NO_CHANGES = ClassChanges()


def used_classes(pages: Iterable[Page], changes: ClassChanges) -> dict[str, Page]:
    """For each class that has regions after the changes, the first page with one."""
    first: dict[str, Page] = {}
    for page in pages:
        for label in set(page.layout.labels.tolist()):
            first.setdefault(page.classes[label], page)
    renamed = ((changes.new_name(name), page) for name, page in reversed(first.items()))
    return {name: page for name, page in renamed if name is not None}


def collect(pages: Iterable[Page], changes: ClassChanges, classes: Sequence[str]) -> Collection:
    """The pages with the changes made and their labels numbered by ``classes``."""
    numbers: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    layouts, names, table = [], None, np.zeros(0, np.int64)
    for page in pages:
        if page.classes is not names:  # All the pages of a COCO file share one list.
            names = page.classes
            table = np.array([numbers.get(changes.new_name(n), -1) for n in names], np.int64)
        layouts.append(_relabelled(page.layout, table[page.layout.labels]))
    return Collection(layouts, tuple(classes))


def _relabelled(layout: Layout, labels: np.ndarray) -> Layout:
    kept = labels >= 0
    if kept.all():
        return replace(layout, labels=labels)
    masks = tuple(compress(layout.segmentations or (), kept))
    crowd = None if layout.crowd is None else layout.crowd[kept]
    return replace(
        layout,
        boxes=layout.boxes[kept],
        labels=labels[kept],
        segmentations=masks if any(masks) else None,
        crowd=crowd if crowd is not None and crowd.any() else None,
    )
