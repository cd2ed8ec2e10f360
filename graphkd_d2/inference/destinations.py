"""Where ``graphkd detect`` puts the results of each page."""

import hashlib
import os
import re
from collections import Counter
from pathlib import Path

from graphkd_d2.inference.pictures import signature_of
from read_d2.pages.documents import StoredPage, list_files
from read_d2.pages.errors import InputError

_BY_SUFFIX = {".json": "coco", ".jsonl": "jsonl", ".md": "markdown", "": "page"}
_LONGEST_STEM = 220  # bytes, which leaves room for a digest, a page's and a block's number


class Destinations:
    """The input files, and the paths of their results. Folders of results mirror the inputs'.

    Args:
        out: A file for all pages, a folder, or None to print JSON Lines.
        format: "page", "alto" or "label-studio"; None goes by the suffix of ``out``.
        draw: A folder for the pages with their blocks drawn on them.
        crops: A folder for the tables and pictures.
        shard: Added to the names of the files that other processes would write too.

    Attributes:
        file: The file of all pages, if the format has one.
        folder: ``out``, if that is a folder. It gets every page's image, beside any XML.
        journal: The file in which an unfinished run keeps its results.
    """

    def __init__(
        self,
        inputs: list[Path],
        out: Path | None = None,
        format: str | None = None,
        draw: Path | None = None,
        crops: Path | None = None,
        shard: str = "",
    ) -> None:
        self.format, is_folder = _choose_format(out, format)
        self.draw, self.crops = draw, crops
        self.file = self.folder = self.journal = self._images = None
        if out and is_folder:
            self.folder, self._images, self.journal = out, out, out / f".progress{shard}"
            self.file = out / f"tasks{shard}.json" if self.format == "label-studio" else None
        elif out:
            self.file = out.with_name(f"{out.stem}{shard}{out.suffix}")
            self.journal = out.with_name(f".{self.file.name}.progress")
            if self.format == "markdown":
                self.crops = crops or out.with_name(f"{out.stem}_crops")
            elif self.format != "jsonl":
                self._images = out.with_name(f"{out.stem}_pages")
        # The deepest folder that holds all the inputs. Only what is written in there is searched.
        root = Path(
            os.path.commonpath([_without_drive(p if p.is_dir() else p.parent) for p in inputs])
        )
        written = (folder.resolve() for folder in (draw, self.crops, self._images) if folder)
        self._own = {folder for folder in written if folder not in root.resolve().parents}
        self._named = {path.resolve() for path in inputs}
        self.inputs = list_files(inputs, self._is_earlier_result)
        self._stems = _unique_stems({f: _without_drive(f).relative_to(root) for f in self.inputs})

    def xml(self, page: StoredPage) -> Path | None:
        """The page's own PAGE-XML or ALTO file."""
        return self._path(None if self.file else self.folder, page, ".xml")

    def rendering(self, page: StoredPage) -> Path | None:
        """Annotation tools need an image file for each page of a PDF or TIFF."""
        return self._path(self._images if page.number else None, page, ".jpg")

    def link(self, page: StoredPage) -> Path | None:
        """An image file's place in the folder of results: tools look for it there by its name."""
        path = self._path(None if page.number else self.folder, page, "")
        return path and path.with_name(page.file.name)

    def overlay(self, page: StoredPage) -> Path | None:
        return self._path(self.draw, page, ".png")

    def crop(self, page: StoredPage, index: int) -> Path | None:
        return self._path(self.crops, page, f"-block{index:03d}.png")

    def _path(self, folder: Path | None, page: StoredPage, ending: str) -> Path | None:
        number = f"-p{page.number:04d}" if page.number else ""
        return folder and folder / f"{self._stems[page.file]}{number}{ending}"

    def _is_earlier_result(self, path: Path) -> bool:
        """Whether this is a picture or a link that a run left in an output folder."""
        if not self._own or self._own.isdisjoint((path.parent.resolve() / path.name).parents):
            return False
        if path.is_symlink():  # ours lead to a file that the search finds in its own place
            target = path.resolve()
            is_ours = target.is_file() and target.name == path.name
            return is_ours and not self._named.isdisjoint(target.parents)
        return signature_of(path) is not None


def relative_path(file: Path, folder: Path) -> str:
    """How a file in ``folder`` refers to ``file``."""
    file = file.parent.resolve() / file.name
    try:
        return Path(os.path.relpath(file, folder.resolve())).as_posix()
    except ValueError:  # they are on two Windows drives
        return file.as_posix()


def _choose_format(out: Path | None, format: str | None) -> tuple[str, bool]:
    """The format, and whether ``out`` is a folder."""
    if out is None:
        if format:
            raise InputError(f"--format {format} needs --out DIR")
        return "jsonl", False
    by_suffix = _BY_SUFFIX.get("" if out.is_dir() else out.suffix.lower())
    if format == "label-studio" and by_suffix == "coco":
        return format, False
    if format and (by_suffix not in (None, "page") or out.suffix.lower() == ".xml"):
        raise InputError(f"{out}: --format {format} writes a folder, so give --out DIR")
    if chosen := format or by_suffix:
        return chosen, bool(format) or chosen == "page"
    raise InputError(f"{out}: give FILE.json for COCO, FILE.jsonl, FILE.md, or a folder")


def _without_drive(path: Path) -> Path:
    """An absolute path that compares with those on other Windows drives."""
    return Path(os.sep, *Path(os.path.abspath(path)).parts[1:])


def _unique_stems(paths: dict[Path, Path]) -> dict[Path, Path]:
    """Each path without its suffix; with a digest if it is cut, or its results would clash."""
    keys = {file: str(path.with_name(path.stem)).casefold() for file, path in paths.items()}
    counts = Counter(keys.values())
    # A file called report-p0001.jpg takes a name that report.pdf would give to its first page.
    counts.update(m[1] for key in keys.values() if (m := re.fullmatch(r"(.*)-p\d{4,}", key)))
    stems = {}
    for file, path in paths.items():
        is_long = len(os.fsencode(path.stem)) > _LONGEST_STEM
        stem = path.stem[:50] if is_long else path.stem
        if is_long or counts[keys[file]] > 1:
            stem += "-" + hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:8]
        stems[file] = path.with_name(stem)
    return stems
