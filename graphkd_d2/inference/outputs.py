"""The files of results that ``graphkd detect`` writes, all made from one record for each page."""

import json
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from graphkd_d2.inference.destinations import Destinations, relative_path
from graphkd_d2.inference.journal import Record
from graphkd_d2.inference.markdown import page_markdown
from read_d2.pages.documents import StoredPage
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout


def write_all_pages(
    records: Iterable[tuple[StoredPage, Record]], classes: Sequence[str], places: Destinations
) -> None:
    """Write the one file that holds all pages."""
    path = places.file
    assert path
    if places.format in ("jsonl", "markdown"):
        address = partial(relative_path, folder=path.parent)
        with atomic_write(path) as file:
            for _, record in records:
                is_json = places.format == "jsonl"
                text = json.dumps(record) + "\n" if is_json else page_markdown(record, address)
                file.write(text.encode(errors="replace"))
        return
    # The writers are imported here since the commonest outputs start faster without them.
    from read_d2.formats.coco import write_coco
    from read_d2.formats.label_studio import write_label_studio

    layouts, pages, boxes = [], [], list[Record]()
    for page, record in records:
        layouts.append(_layout(page, record, classes, places, path.parent))
        pages.append({"page": page.number})
        # Ids count from 1, through all pages.
        boxes += [_coco_fields(block, len(boxes) + 1, path.parent) for block in record["blocks"]]
    if places.format == "coco":
        write_coco(Collection(layouts, tuple(classes)), path, pages, boxes)
    else:
        write_label_studio(Collection(layouts, tuple(classes)), path)


def write_one_page(
    page: StoredPage, record: Record, classes: Sequence[str], places: Destinations
) -> None:
    """Write a page's PAGE-XML or ALTO file."""
    from read_d2.formats.alto import write_alto
    from read_d2.formats.page_xml import write_page

    path, write = places.xml(page), write_page if places.format == "page" else write_alto
    assert path
    write(_layout(page, record, classes, places, path.parent), classes, path)


def link_image(image: Path, link: Path) -> None:
    """Make an image appear in a folder of results: as a link, or a copy where links are not had."""
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    try:
        link.symlink_to(relative_path(image, link.parent))
    except OSError:
        with image.open("rb") as original, atomic_write(link) as copy:
            shutil.copyfileobj(original, copy)


def _layout(
    page: StoredPage, record: Record, classes: Sequence[str], places: Destinations, folder: Path
) -> Layout:
    """The page as a file in ``folder`` describes it. The images of one folder are one document."""
    blocks, image = record["blocks"], places.rendering(page) or places.link(page) or page.file
    texts = tuple(block.get("text", "") for block in blocks)
    return Layout(
        np.array([block["box"] for block in blocks], float).reshape(-1, 4),
        np.array([classes.index(block["type"]) for block in blocks], np.int64),
        record["width"],
        record["height"],
        relative_path(image, folder),
        document=str(page.file if page.number else page.file.parent),
        scores=np.array([block["score"] for block in blocks]),
        texts=texts if any(texts) else None,
    )


def _coco_fields(block: Record, first_id: int, folder: Path) -> Record:
    """What a block's record has beyond its layout."""
    fields = {"pdf_box": block["pdf_box"]} if "pdf_box" in block else {}
    if "caption" in block:
        fields["caption_id"] = first_id + block["caption"]
    if "crop" in block:
        fields["crop"] = relative_path(Path(block["crop"]), folder)
    return fields
