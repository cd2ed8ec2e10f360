"""Merging, renaming and dropping classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection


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

    def require_known(self, path: str | Path, names: Sequence[str]) -> None:
        """Refuse changes to classes that are not among the ``names`` of the annotations."""
        if unknown := [name for name in (*self.rename, *self.drop) if name not in names]:
            known = list(dict.fromkeys(names))
            raise InputError(f"{path}: there are no classes {unknown} to change, only {known}")

    def applied(self, collection: Collection) -> Collection:
        names = [None if n in self.drop else self.rename.get(n, n) for n in collection.classes]
        return collection.relabelled(names, list(dict.fromkeys(filter(None, names))))


NO_CHANGES = ClassChanges()
