"""The check before training: labels against their images, and splits against each other."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from pathlib import Path

from read_d2.formats.classes import NO_CHANGES, ClassChanges
from read_d2.formats.finder import ImageFinder
from read_d2.formats.reading import read_pages, without_garbage_collection
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.files import file_digest
from read_d2.pages.images import require_labelled_size
from read_d2.pages.layout import Collection, Layout

OVERHANG = 0.25
"""A box may pass the edge of its page by this share of the page's side."""


def read_checked(
    paths: Sequence[Path | Sequence[Path]],
    changes: ClassChanges = NO_CHANGES,
    skip_missing: bool = False,
) -> list[Collection]:
    """Read and check splits, of which the first is the training set.

    Args:
        paths: For each split a file or a folder, or a list of them. Where two of a list label the
            same image, under any name, the later counts.
        skip_missing: Leave out the pages whose images are missing, and log their number.

    Returns:
        One collection for each, all with the classes that the first has regions of. A page's
        ``file_name`` is the absolute path of its image, and its size that of the upright image.

    Raises:
        InputError: With all the problems, by file and page.
    """
    problems, images = Problems(skip_missing), ImageFinder()
    groups = [[Path(path)] if isinstance(path, str | Path) else path for path in paths]
    names = [", ".join(map(str, group)) for group in groups]
    read = [[read_pages(path, images, problems) for path in group] for group in groups]
    all_read = not problems
    splits = [_joined([check_pages(part, images, problems) for part in parts]) for parts in read]
    _note_shared_images(names, splits, problems)
    if all_read:  # Otherwise a class may only seem to be absent.
        with problems.noting(names[0]):
            changes.require_known(names[0], [name for split in splits for name in split.classes])
        splits = _with_learnt_classes(names, list(map(changes.applied, splits)), problems)
    problems.raise_any()
    return splits


@without_garbage_collection()
def check_pages(
    collection: Collection, images: ImageFinder, problems: Problems, strict: bool = True
) -> Collection:
    """Hold each page to its image, and give it that image's absolute path and whole size.

    Args:
        strict: Also note boxes that are off their page, and images that two pages share.
    """
    pages, owners = [], dict[str, Layout]()
    for page in collection.pages:
        image, checked = "", page
        with problems.noting(page.source or page.file_name, page.source and _page_name(page)):
            # The pages of a dataset that is not from a file already have the paths of their images.
            image = images.find(page.source, page.file_name) if page.source else page.file_name
            if strict and (first := owners.setdefault(image, page)) is not page:
                raise InputError(f"its image {image!r} is labelled twice, also in {first.source}")
            size = images.size(image, (page.width, page.height))
            require_labelled_size(image, size, (page.width, page.height))
            checked = replace(page, file_name=image, width=size[0], height=size[1])
        if not image and problems.skip_missing:
            continue
        pages.append(checked)
        if strict and (cause := _off_page(page)):
            problems.add(page.source, cause, _page_name(page))
    return Collection(pages, collection.classes)


def numbered_by(collection: Collection, classes: Sequence[str], problems: Problems) -> Collection:
    """The pages with their labels numbered by ``classes``. Boxes of any other class are noted."""
    collection = collection.with_classes_first(classes)
    for label in collection.counts()[len(classes) :].nonzero()[0] + len(classes):
        page = next(page for page in collection.pages if label in page.labels)
        cause = f"it has the class {collection.classes[label]!r}, which is not among {[*classes]}"
        problems.add(page.source, f"{cause}: rename or drop it", os.path.basename(page.file_name))
    return Collection(collection.pages, tuple(classes))


def _joined(rounds: list[Collection]) -> Collection:
    """The pages of several rounds of annotation, with only the last labels of each image."""
    if len(rounds) == 1:
        return rounds[0]
    classes: tuple[str, ...] = ()
    pages, outdated = list[Layout](), {page for _, page, _ in repeated_images(rounds)}
    for collection in rounds:
        current = [page for page in collection.pages if page not in outdated]
        collection = Collection(current, collection.classes).with_classes_first(classes)
        classes = collection.classes
        pages += collection.pages
    return Collection([replace(page, page_id=n) for n, page in enumerate(pages, 1)], classes)


def _with_learnt_classes(
    paths: Sequence[str], splits: list[Collection], problems: Problems
) -> list[Collection]:
    """The splits with only those classes that the first has regions of."""
    for path, split in zip(paths, splits, strict=True):
        if not split.counts().any():
            problems.add(path, "none of its pages has a region")
    train = splits[0]
    learnt = Collection([page.without_crowds() for page in train.pages], train.classes).counts()
    used = {name: n for name, n, m in zip(train.classes, learnt, train.counts(), strict=True) if m}
    for name in (name for name, count in used.items() if not count):
        cause = f"every region of the class {name!r} has iscrowd 1, and so would not be learnt"
        problems.add(paths[0], f"{cause}: set it to 0, or drop the class")
    return [numbered_by(split, list(used), problems) for split in splits] if used else splits


def _page_name(page: Layout) -> str:
    return page.file_name or str(page.page_id)


def _off_page(page: Layout) -> str:
    width, height = page.width, page.height
    across, down = OVERHANG * width, OVERHANG * height
    for x0, y0, x1, y1 in page.boxes.tolist():
        fits_across = -across <= x0 <= width and 0 <= x1 <= width + across
        if not (fits_across and -down <= y0 <= height and 0 <= y1 <= height + down):
            box = f"the box from {x0:g},{y0:g} to {x1:g},{y1:g}"
            return f"{box} is off the page of {width:g} x {height:g}"
    return ""


def _note_shared_images(paths: Sequence[str], splits: list[Collection], problems: Problems) -> None:
    """No split may hold an image of an earlier one, under any name."""
    for number, twin, page in repeated_images(splits):
        cause = f"its image is in another split too, {paths[number]}, as {twin.file_name}"
        problems.add(page.source, cause, os.path.basename(page.file_name))


def repeated_images(parts: list[Collection]) -> Iterator[tuple[int, Layout, Layout]]:
    """For each page whose image a later part has too: its part's index, it, and the later page."""
    pages = [(n, page) for n, part in enumerate(parts) for page in part.pages]
    groups = [[row for row in pages if len(parts) > 1 and os.path.isfile(row[1].file_name)]]
    # Each test costs more than the last, and sees only the files that are still alike.
    for test in (os.path.getsize, _middle, file_digest):
        alike = defaultdict(list)
        for number, page in chain.from_iterable(groups):
            alike[test(page.file_name)].append((number, page))
        groups = [sorted(group, key=itemgetter(0)) for group in alike.values()]
        groups = [group for group in groups if group[0][0] != group[-1][0]]
    for *earlier, (last, twin) in groups:
        yield from ((number, page, twin) for number, page in earlier if number != last)


def _middle(file: str) -> int:
    """A hash of the bytes in the middle, since uncompressed scans may all have one size."""
    with open(file, "rb") as stream:
        stream.seek(os.path.getsize(file) // 2)
        return hash(stream.read(1 << 16))
