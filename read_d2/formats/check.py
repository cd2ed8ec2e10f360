"""The check before training: labels against their images, and splits against each other."""

import filecmp
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from read_d2.formats.classes import NO_CHANGES, ClassChanges, collect, used_classes
from read_d2.formats.decoding import without_collector
from read_d2.formats.finder import ImageFinder
from read_d2.formats.pages import Page
from read_d2.formats.problems import Problems
from read_d2.formats.reading import Split, read_split
from read_d2.pages.images import require_labelled_size, upright_size
from read_d2.pages.layout import Collection, Layout

OVERHANG = 0.25
"""A box may pass the edge of its page by this share of the page's side."""


def read_checked(paths: Sequence[Path], changes: ClassChanges = NO_CHANGES) -> list[Collection]:
    """Read and check splits, of which the first is the training set.

    Returns:
        One collection for each, all with the classes that the first has regions of. A page's
        ``file_name`` is the absolute path of its image, and its size that of the upright image.

    Raises:
        InputError: With all the problems, by file and page.
    """
    problems, finder = Problems(), ImageFinder()
    with without_collector():
        splits = [read_split(path, finder, problems) for path in paths]
        checked = [check_pages(split, finder, problems) for split in splits]
        _note_shared_images(splits, checked, problems)
        train = splits[0]
        listed = list(dict.fromkeys(name for split in splits for name in split.classes))
        if all(split.whole for split in splits):
            with problems.noting(train.path):
                changes.require_known(listed)
        used = [used_classes(split.pages, changes) for split in splits]
        classes = [name for name in changes.new_names(train.classes) if name in used[0]]
        for split, own in zip(splits, used, strict=True):
            if split.whole and split.pages and not own:
                problems.add(split.path, "none of its pages has a region")
        for name in _only_crowds(train.pages, changes, classes):
            cause = f"every region of the class {name!r} has iscrowd 1, and so would not be learnt"
            problems.add(train.path, f"{cause}: set it to 0, or drop the class")
        for own in used[1:] if train.whole and classes else ():
            note_other_classes(own, classes, problems)
        problems.raise_any()
        return [collect(pages, changes, classes) for pages in checked]


def check_pages(
    split: Split, finder: ImageFinder, problems: Problems, strict: bool = True
) -> list[Page]:
    """The pages that agree with their images, in those images' pixels and with their paths.

    Args:
        strict: Also note boxes that are off their page, and images that two pages share.
    """
    if split.whole and not split.pages:
        problems.add(split.path, "it lists no pages")
    pages, owners = [], dict[str, Page]()
    for page in split.pages:
        sized = page
        with problems.noting(page.source, page.name):
            image = finder.find(page.source, page.layout.file_name)
            if strict and (first := owners.setdefault(image, page)) is not page:
                raise ValueError(f"its image {image!r} is labelled twice, also in {first.source}")
            size = upright_size(image, (page.layout.width, page.layout.height))
            sized = page.on_image(*size)
            require_labelled_size(image, size, (sized.layout.width, sized.layout.height))
            layout = replace(sized.layout, file_name=image, width=size[0], height=size[1])
            pages.append(replace(sized, layout=layout))
        if strict and sized.layout.width and (cause := _off_page(sized.layout)):
            problems.add(page.source, cause, page.name)
    return pages


def note_other_classes(used: dict[str, Page], classes: Sequence[str], problems: Problems) -> None:
    """Note the classes that a split uses beyond those of the training set."""
    for name in sorted(used.keys() - set(classes)):
        cause = f"it has the class {name!r}, which is not among {list(classes)}: rename or drop it"
        problems.add(used[name].source, cause, used[name].name)


def _only_crowds(pages: list[Page], changes: ClassChanges, classes: list[str]) -> list[str]:
    if all(page.layout.crowd is None for page in pages):
        return []
    learnt = {
        changes.new_name(page.classes[label])
        for page in pages
        for index, label in enumerate(page.layout.labels.tolist())
        if page.layout.crowd is None or not page.layout.crowd[index]
    }
    return [name for name in classes if name not in learnt]


def _off_page(layout: Layout) -> str:
    for x0, y0, x1, y1 in layout.boxes.tolist():
        for low, high, side in ((x0, x1, layout.width), (y0, y1, layout.height)):
            if low > side or high < 0 or max(-low, high - side) > OVERHANG * side:
                return (
                    f"the box from {x0:g},{y0:g} to {x1:g},{y1:g} is off the page of "
                    f"{layout.width:g} x {layout.height:g}"
                )
    return ""


def _note_shared_images(splits: list[Split], checked: list[list[Page]], problems: Problems) -> None:
    """No split may hold an image of an earlier one: the file, a link to it, or a namesake copy."""
    earlier: dict[object, tuple[Split, str]] = {}
    for split, pages in zip(splits, checked, strict=True) if len(splits) > 1 else ():
        own: dict[object, tuple[Split, str]] = {}
        for page in pages:
            image = page.layout.file_name
            with problems.noting(page.source, name := os.path.basename(image)):
                stat = os.stat(image)
                keys = (stat.st_dev, stat.st_ino), (name, stat.st_size)
                own.update(dict.fromkeys(keys, (split, image)))
                for other, twin in filter(None, map(earlier.get, keys)):
                    if filecmp.cmp(image, twin, shallow=False):
                        raise ValueError(f"its image is in another split too, {other.path}")
        earlier.update(own)
