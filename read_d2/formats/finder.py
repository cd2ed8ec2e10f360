"""Finding the image of a page, in the folder layouts that annotation tools export."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from read_d2.formats.folders import IMAGE_FOLDERS, LABEL_FOLDER, is_structural
from read_d2.pages.errors import InputError, MissingImageError
from read_d2.pages.images import IMAGE_SUFFIXES, upright_size

_ADDED_PREFIX = re.compile(r"^(?:[0-9a-f]{8}(?:-|__)|pc-)")  # by Label Studio, and by PRImA
_ABSOLUTE = re.compile(r"/|\w+:/")  # a POSIX or Windows path, or a URL
_LOST_IN_UPLOAD = re.compile(r"[^-\w.]")
_DEPTH = 4  # How far above an annotation file its folder of labels may be.
_MAX_NAME = 1024


class _Listing:
    def __init__(self, folder: str) -> None:
        self.path = os.path.realpath(folder)
        self.files: set[str] = set()
        self.folders: dict[str, list[str]] = defaultdict(list)
        self.images: dict[str, list[str]] = defaultdict(list)
        self.uploads: dict[str, list[str]] = defaultdict(list)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    self.folders[_key(entry.name)].append(entry.name)
                elif entry.is_file():
                    self.files.add(entry.name)
                    if entry.name.lower().endswith(IMAGE_SUFFIXES) and entry.name[0] != ".":
                        self.images[key := _key(_stem(entry.name))].append(entry.name)
                        if (uploaded := _LOST_IN_UPLOAD.sub("", key)) != key:
                            self.uploads[uploaded].append(entry.name)


class ImageFinder:
    """Lists each folder once, however many pages there are, and opens each image once."""

    def __init__(self, root: Path | None = None) -> None:
        """
        Args:
            root: The one folder to look under, in place of those near each annotation file.
        """
        self._root = root
        self._listings: dict[str, _Listing] = {}
        self._near: dict[tuple[str, str], list[str]] = {}
        self._sizes: dict[str, tuple[int, int]] = {}

    def find(self, source: str, name: str) -> str:
        """The absolute path of the image that an annotation file names, or is named after."""
        if "\0" in name or len(name) > _MAX_NAME:
            raise MissingImageError("the name of its image cannot be that of a file")
        parent, file = os.path.split(source)
        stem, suffix = os.path.splitext(file)
        subset = stem.removeprefix("instances_") if suffix.lower() == ".json" else ""
        folders = self._folders(parent, subset)
        kept = _telling_parts(name, parent) if suffix.lower() == ".json" else 0
        found = self._search(folders, name, kept) if name else None
        if suffix.lower() == ".xml" and _key(_stem(name)) != _key(stem):
            namesake = self._search(folders, stem)
            if found and namesake and _key(_stem(found)) != _key(_stem(namesake)):
                raise InputError(f"it names the image {found!r}, but is named after {namesake!r}")
            found = found or namesake
        if not found:
            where = " or ".join(folders)
            raise MissingImageError(f"the image {name or stem!r} is not in {where}")
        return found

    def size(self, image: str, expected: tuple[float, float] = (0, 0)) -> tuple[int, int]:
        """The width and height of an image, once it is upright."""
        if image not in self._sizes:
            self._sizes[image] = upright_size(image, expected)
        return self._sizes[image]

    def size_for(self, source: str, name: str) -> tuple[int, int]:
        """The size of the image, for a page that states none in pixels."""
        try:
            return self.size(self.find(source, name))
        except MissingImageError as error:
            raise MissingImageError(f"it states no size, and {error}") from error

    def images_in(self, folder: str) -> list[str]:
        listing = self._list(folder)
        return sorted(os.path.join(listing.path, n) for ns in listing.images.values() for n in ns)

    def _search(self, folders: list[str], name: str, kept: int = 0) -> str | None:
        """The most of the name's path that exists; there the very name, or else one like it.

        Args:
            kept: So many of the path's last folders must be there.
        """
        *parts, base = name.split("/")
        if os.path.isabs(name) and os.path.isfile(name):
            return os.path.join(os.path.realpath(os.path.dirname(name)), base)
        for start in range(len(parts) + 1 - kept):
            # A path may also start one folder up, as those of an OCR-D workspace do.
            bases = [*folders, os.path.join(folders[0], "..")] if parts[start:] else folders
            below = (self._descend(folder, parts[start:]) for folder in bases)
            listings = [self._list(folder) for folder in below if folder]
            for listing in listings:
                if base in listing.files and not base.lower().endswith((".txt", ".xml")):
                    return os.path.join(listing.path, base)
            for alike in dict.fromkeys((base, _ADDED_PREFIX.sub("", unquote(base)))):
                for listing in listings:
                    names = listing.images.get(key := _key(_stem(alike)), [])
                    if alike != base:
                        names = names + listing.uploads.get(key, [])
                    names = [n for n in names if _key(n) == _key(alike)] or names
                    if len(names) > 1:
                        raise InputError(f"its image may be any of {sorted(names)}")
                    if names:
                        return os.path.join(listing.path, names[0])
        return None

    def _folders(self, parent: str, subset: str) -> list[str]:
        """Where the images of an annotation file in ``parent`` may be, the likeliest first."""
        key = parent, subset
        if key not in self._near:
            near = [str(self._root)] if self._root else self._around(Path(parent).absolute())
            folders = [folder for folder in near if folder]
            # As in COCO itself, and CVAT's export of it: instances_train.json and images/train/.
            subsets = [self._descend(folder, [subset]) for folder in folders]
            self._near[key] = list(dict.fromkeys(filter(None, folders + subsets)))
        return self._near[key]

    def _around(self, folder: Path) -> Iterator[str | None]:
        """Beside and below the file; then the same place in the tree of images."""
        for name in ("", *IMAGE_FOLDERS):
            yield self._descend(str(folder), [name])
        for above in (folder, *folder.parents)[:_DEPTH]:
            if LABEL_FOLDER.fullmatch(above.name):
                for name in (*IMAGE_FOLDERS, ""):
                    path = [name, *folder.relative_to(above).parts]
                    yield self._descend(str(above.parent), path)

    def _descend(self, folder: str, parts: list[str]) -> str | None:
        for part in parts:
            if part == "..":
                folder = os.path.dirname(self._list(folder).path)
            elif part not in ("", "."):
                names = self._list(folder).folders.get(_key(part), [])
                if part not in names and len(names) != 1:
                    return None
                folder = os.path.join(folder, part if part in names else names[0])
        return folder

    def _list(self, folder: str) -> _Listing:
        if folder not in self._listings:
            self._listings[folder] = _Listing(folder)
        return self._listings[folder]


def _telling_parts(name: str, folder: str) -> int:
    """How many of the last folders in an image's path tell its book from others.

    In ``scans/book2/jpg/0001.jpg`` they are two: any other book may have a ``0001.jpg``. A folder
    that the annotation file is in tells nothing, nor does a path from another machine.
    """
    *parts, base = name.split("/")
    if not parts or _ABSOLUTE.match(name) or _ADDED_PREFIX.match(base):
        return 0
    around = {"", ".", "..", *map(_key, os.path.abspath(folder).split(os.sep))}
    telling = (not (is_structural(part) or _key(part) in around) for part in reversed(parts))
    return next((count for count, tells in enumerate(telling, 1) if tells), 0)


def _stem(name: str) -> str:
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] if base.lower().endswith(IMAGE_SUFFIXES) else base


def _key(name: str) -> str:
    """A name without what Windows, macOS or an upload may change in it."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")
