"""``graphkd convert``: annotations of any format as one COCO file."""

import os
from dataclasses import replace
from pathlib import Path

from read_d2.formats.classes import NO_CHANGES, ClassChanges
from read_d2.formats.coco import write_coco
from read_d2.formats.decoding import without_collector
from read_d2.formats.finder import ImageFinder, MissingImageError
from read_d2.formats.folders import folder_document
from read_d2.formats.pages import Page, Unit
from read_d2.formats.problems import Problems
from read_d2.formats.reading import finish, located, read_split
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection


def convert(
    path: Path, out: Path, changes: ClassChanges = NO_CHANGES, overwrite: bool = False
) -> tuple[Collection, int]:
    """Write a COCO file whose file names lead from its folder to the images.

    Returns:
        What was written, and how many of its images were not found. Those keep their names.
    """
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"{out}: give the name of a .json file")
    if out.exists() and not overwrite:
        raise InputError(f"{out}: already exists; give another name, or --overwrite")
    problems, finder, folder = Problems(), ImageFinder(), out.parent.resolve()
    pages, missing = [], 0
    with without_collector():
        split = read_split(path, finder, problems)
        if out.exists() and any(map(out.samefile, {page.source for page in split.pages})):
            raise InputError(f"{out}: it is among the files to convert; write it elsewhere")
        for page in split.pages:
            with problems.noting(page.source, page.name):
                try:
                    name = os.path.relpath(finder.find(page.source, page.layout.file_name), folder)
                    in_lengths = page.unit is Unit.LENGTH
                except MissingImageError:
                    name, in_lengths, missing = _own_name(page, split.path), False, missing + 1
                sized = located(page, finder) if page.needs_image or in_lengths else page
                layout = replace(sized.layout, file_name=name.replace(os.sep, "/"))
                pages.append(replace(sized, layout=layout))
        collection = finish(split, pages, changes, problems)
        write_coco(collection, out)
    return collection, missing


def _own_name(page: Page, root: Path) -> str:
    """The stated name, under the folder of its document: each book may have a 0001.jpg."""
    name = page.layout.file_name or (page.source.stem if page.source.suffix != ".json" else "")
    folder = folder_document(page.source.parent, root) if page.source != root else ""
    return f"{folder}/{name}" if folder and name and "/" not in name else name
