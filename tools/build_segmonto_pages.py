#!/usr/bin/env python
"""Build the pages of the zoo's SegmOnto models in $DETECTRON2_DATASETS/segmonto.

BOOKS holds {train,dev}/{print,manuscript}/BOOK/, each with scans and their ALTO or PAGE-XML files.
To get the zoo's own books, clone each repository OWNER/NAME that tools/zoo_data/sources.tsv marks
as "historical" into CLONES/OWNER+NAME, and give --clones: BOOKS is then filled with the pages of
tools/zoo_data/segmonto_books.tsv. No book is in both splits. Several libraries claim rights in
their scans, so do not pass them on.

The result is images/, with small copies of the scans, and four COCO files. train_print.json and
train_manuscripts.json hold all the training pages. train_by_book.json holds a few of each book
again, so that listing it too in DATASETS.TRAIN weighs small books more. dev.json has its labels as
they were published. Images that are already built are kept, so the command can be run again.
"""

import argparse
import hashlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from build_zoo_pages import committed_file, table
from PIL import Image
from tqdm import tqdm

from graphkd_d2.data.builtin import datasets_root
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.pages.boxes import areas, connected, enclosing
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.images import input_size, open_page, visible
from read_d2.pages.layout import Collection, Layout, merge
from read_d2.pages.segmonto import covering_name

CLASSES = (
    "MainZone", "MarginTextZone", "RunningTitleZone", "NumberingZone", "QuireMarksZone",
    "DropCapitalZone", "GraphicZone", "StampZone",
)  # fmt: skip
MAIN, GRAPHIC = CLASSES.index("MainZone"), CLASSES.index("GraphicZone")
CATEGORIES = {"print": "print", "manuscript": "manuscripts"}  # by the name of their folder
LONG_SIDE = 1024
PAGES_PER_BOOK = 5
BODY_AREA = 0.15
"""On a page with no MainZone, text that covers this share of it is its body."""
SMALLEST_SIDE = 3
"""A box with a side of fewer pixels, at ``LONG_SIDE``, was a stray click."""


def listed_files() -> Iterator[tuple[Path, str, str]]:
    """Each file of the zoo's books: its place under BOOKS, its repository, and its path there."""
    for row in table("segmonto_books.tsv"):
        book = Path(row["split"], row["kind"], row["book"])
        for page in row["pages"].split("|"):
            for path in (row[column].replace("*", page) for column in ("labels", "scans")):
                yield book / Path(path).name, row["repo"], path


def copy_books(clones: Path, books: Path) -> None:
    for place, repository, path in tqdm(list(listed_files()), unit="file", disable=None):
        if not (books / place).exists():
            with atomic_write(books / place) as file:
                file.write(committed_file(repository, path, clones))


def with_body(page: Layout) -> Layout:
    """The page with its body as MainZone, where that was given another class by mistake."""
    if MAIN in page.labels:
        return page
    is_body = (areas(page.unit_boxes) > BODY_AREA) & (page.labels != GRAPHIC)
    return replace(page, labels=np.where(is_body, MAIN, page.labels))


def with_columns(page: Layout) -> Layout:
    """The page with one MainZone for all those that lie above one another."""
    paragraphs, others = page.boxes[page.labels == MAIN], page.take(page.labels != MAIN)
    left, right = paragraphs[:, :1], paragraphs[:, 2:3]
    middle = (left + right).T / 2
    groups = connected(len(paragraphs), np.argwhere((left < middle) & (middle < right)))
    boxes = np.vstack([*(enclosing(paragraphs[group]) for group in groups), others.boxes])
    return replace(page, boxes=boxes, labels=np.r_[np.full(len(groups), MAIN), others.labels])


def small_page(page: Layout, book: str) -> Layout:
    """The page's boxes at ``LONG_SIDE``, still with the scan as its image."""
    height, width = input_size(int(page.height), int(page.width), (LONG_SIDE, LONG_SIDE))
    boxes = (page.unit_boxes.clip(0, 1) * (width, height, width, height)).round(1)
    return Layout(boxes, page.labels, width, height, page.file_name, document=book)


def read_book(folder: Path, mend: bool) -> Collection:
    """A book's pages in our classes. To ``mend`` is to hold them to most books' conventions."""
    (book,) = read_checked([folder])
    marks_paragraphs = any(name.startswith("MainZone-") for name in book.classes)
    book = book.relabelled([covering_name(name, CLASSES) for name in book.classes], CLASSES)
    pages = [small_page(page, folder.name) for page in book.pages]
    if mend:
        pages = [p.take((p.boxes[:, 2:] - p.boxes[:, :2]).min(1) >= SMALLEST_SIDE) for p in pages]
        pages = [with_columns(p) if marks_paragraphs else with_body(p) for p in pages if len(p)]
    return Collection(pages, CLASSES)


def with_small_image(page: Layout, images: Path) -> Layout:
    """Write the small copy of a page's scan. Its name is plain, which many scans' names are not."""
    key = f"{page.document}/{Path(page.file_name).name}"
    target = images / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.webp"
    if not target.exists():
        size = int(page.width), int(page.height)
        with open_page(page.file_name) as scan:
            scan.draft("RGB", size)
            image = visible(scan).resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
        with atomic_write(target) as file:
            image.save(file, "WEBP", quality=45, method=2)
    return replace(page, file_name=target.name)


def build(books: Path, out: Path) -> None:
    folders = [
        (split, category, book)
        for split in ("train", "dev")
        for kind, category in CATEGORIES.items()
        for book in sorted((books / split / kind).glob("*/"))
    ]
    if not folders:
        raise InputError(f"{books}: it has no books, as in train/print/BOOK/")
    files: dict[str, list[Collection]] = {}
    categories = {folder.name: category for _, category, folder in folders}
    for split, category, folder in tqdm(folders, unit="book", disable=None):
        pages = read_book(folder, mend=split == "train").pages
        book = Collection([with_small_image(page, out / "images") for page in pages], CLASSES)
        files.setdefault("dev" if split == "dev" else f"train_{category}", []).append(book)
        if split == "train":
            files.setdefault("train_by_book", []).append(book.spaced(PAGES_PER_BOOK))
    for name, parts in files.items():
        whole = merge(parts)
        fields = ({"doc_category": categories[page.document]} for page in whole.pages)
        write_coco(whole, out / f"{name}.json", fields)
        boxes = whole.counts().sum()
        print(f"{name}.json: {len(parts)} books, {len(whole.pages)} pages, {boxes} boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", type=Path, metavar="BOOKS", help="the folder of the books")
    parser.add_argument("--clones", type=Path, help="first fill BOOKS from this folder of clones")
    args = parser.parse_args()
    if args.clones:
        copy_books(args.clones, args.books)
    build(args.books, datasets_root() / "segmonto")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
