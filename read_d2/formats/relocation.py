"""Naming the images of some pages for an annotation file in another folder."""

import os
from dataclasses import replace
from pathlib import Path

from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import folder_document
from read_d2.pages.errors import MissingImageError, Problems
from read_d2.pages.layout import Collection


def relocated(
    collection: Collection, root: Path, folder: Path, skip_missing: bool
) -> tuple[Collection, int]:
    """The pages with paths relative to ``folder``, and how many are kept without their image.

    Args:
        root: The file or folder that they were read from.
    """
    problems, images, folder = Problems(skip_missing), ImageFinder(), folder.resolve()
    pages, missing = [], 0
    for page in collection.pages:
        with problems.noting(page.source, page.file_name):
            try:
                name = os.path.relpath(images.find(page.source, page.file_name), folder)
            except MissingImageError:
                if skip_missing:
                    raise
                name = _stated_name(page.file_name, Path(page.source), root)
                missing += 1
            pages.append(replace(page, file_name=name.replace(os.sep, "/")))
    problems.raise_any()
    return replace(collection, pages=pages), missing


def _stated_name(name: str, source: Path, root: Path) -> str:
    """An absent image's name, under the folder of its document: each book may have a 0001.jpg."""
    name = name or (source.stem if source.suffix != ".json" else "")
    folder = folder_document(source.parent, root) if root.is_dir() else ""
    return f"{folder}/{name}" if folder and name and "/" not in name else name
