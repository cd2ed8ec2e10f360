"""The files that ``graphkd detect`` writes, all made from one record for each page."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import PngImagePlugin

from graphkd_d2.inference.drawing import draw_blocks
from graphkd_d2.inference.journal import Record
from graphkd_d2.inference.results import PageResult
from read_d2.formats.coco import write_coco
from read_d2.formats.page_xml import write_page
from read_d2.pages.documents import StoredPage, list_files
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.images import open_page
from read_d2.pages.layout import Collection, Layout

_FORMATS = {".json": "coco", ".jsonl": "jsonl", "": "page"}
_SIGNATURE = "GraphKD-D2"  # the comment in the pictures that we save
_LONGEST_STEM = 230  # bytes, which leaves room for a digest, a page number and a suffix


class Outputs:
    """Names and writes the results for some inputs.

    Args:
        out: A ``.json`` or ``.jsonl`` file, a folder for PAGE-XML, or None to print JSON Lines.
        draw: A folder for the pages with their blocks drawn on them.
        shard: Added to the names of the files that other processes would write too.
    """

    def __init__(self, inputs: list[Path], out: Path | None, draw: Path | None, shard: str) -> None:
        self.format = _FORMATS.get("" if out.is_dir() else out.suffix.lower()) if out else "jsonl"
        if self.format is None:
            raise InputError(
                f"{out}: give FILE.json for COCO, FILE.jsonl, or a folder for PAGE-XML"
            )
        self.out, self.draw, self.page_images, self.journal = out, draw, None, None
        if out and self.format == "page":
            self.page_images, self.journal = out / "rendered_pages", out / f".progress{shard}"
        elif out:
            self.out = out.with_name(f"{out.stem}{shard}{out.suffix}")
            self.journal = out.with_name(f".{self.out.name}.progress")
            self.page_images = out.with_name(f"{out.stem}_pages") if self.format == "coco" else None
        ours = {f.resolve() for f in (draw, self.page_images) if f} - {p.resolve() for p in inputs}
        self.inputs = list_files(inputs, lambda p: p.resolve().parent in ours and _is_signed(p))
        self._stems = _unique_stems(self.inputs)

    def paths(self, pages: Iterable[StoredPage]) -> Iterator[Path]:
        """Every file that the results of these pages go into."""
        if self.out and self.format != "page":
            yield self.out
        for page in pages:
            yield from filter(None, (self._page_image(*page[:2]), self._overlay(*page[:2])))
            if self.format == "page":
                yield self.xml(page)

    def xml(self, page: StoredPage) -> Path:
        return Path(self.out or "", f"{self._name(page.file, page.number)}.xml")

    def save_pictures(self, result: PageResult) -> None:
        """Save what needs a page's pixels, which its record does not hold."""
        assert result.image and result.blocks is not None
        if image := self._page_image(result.file, result.page):
            image.parent.mkdir(parents=True, exist_ok=True)
            result.image.save(image, quality=90, comment=_SIGNATURE)
        if overlay := self._overlay(result.file, result.page):
            overlay.parent.mkdir(parents=True, exist_ok=True)
            text = PngImagePlugin.PngInfo()
            text.add_text("comment", _SIGNATURE)
            picture = draw_blocks(result.image, result.blocks, result.classes)
            picture.save(overlay, compress_level=1, pnginfo=text)

    def write_all(self, records: Iterable[Record], classes: Sequence[str]) -> None:
        """Write the one file that holds all pages."""
        assert self.out
        if self.format == "jsonl":
            with atomic_write(self.out) as file:
                file.writelines(json.dumps(record).encode() + b"\n" for record in records)
            return
        layouts, pages, boxes = [], [], []
        for record in records:
            layouts.append(self._layout(record, classes, self.out.parent))
            pages.append({"doc": record["file"], "page": record["page"]})
            boxes += [{k: b[k] for k in ("score", "pdf_box") if k in b} for b in record["blocks"]]
        write_coco(Collection(layouts, tuple(classes)), self.out, pages, boxes)

    def write_xml(self, page: StoredPage, record: Record, classes: Sequence[str]) -> None:
        file = self.xml(page)
        write_page(self._layout(record, classes, file.parent), classes, file)

    def _layout(self, record: Record, classes: Sequence[str], folder: Path) -> Layout:
        image = self._page_image(Path(record["file"]), record["page"]) or Path(record["file"])
        name = Path(os.path.relpath(image.parent.resolve() / image.name, folder.resolve()))
        boxes = np.array([block["box"] for block in record["blocks"]], float).reshape(-1, 4)
        labels = np.array([classes.index(block["type"]) for block in record["blocks"]], np.int64)
        scores = np.array([block["score"] for block in record["blocks"]], float)
        return Layout(
            boxes, labels, record["width"], record["height"], name.as_posix(), scores=scores
        )

    def _name(self, file: Path, number: int | None) -> str:
        return self._stems[file] + (f"-p{number:04d}" if number else "")

    def _overlay(self, file: Path, number: int | None) -> Path | None:
        return self.draw and self.draw / f"{self._name(file, number)}.png"

    def _page_image(self, file: Path, number: int | None) -> Path | None:
        """Annotation tools need an image file for each page of a PDF or TIFF."""
        folder = self.page_images if number else None
        return folder and folder / f"{self._name(file, number)}.jpg"


def page_record(result: PageResult) -> Record:
    """A line of JSON Lines."""
    image, found = result.image, result.blocks
    assert image and found is not None and found.scores is not None
    boxes, scores = found.boxes.astype(float).round(2), found.scores.astype(float).round(4)
    blocks = [
        {"type": result.classes[label], "score": score, "box": box}
        for label, score, box in zip(found.labels, scores.tolist(), boxes.tolist(), strict=True)
    ]
    if result.pdf_boxes is not None:
        for block, box in zip(blocks, result.pdf_boxes.round(2).tolist(), strict=True):
            block["pdf_box"] = box
    size = {"width": image.width, "height": image.height}
    return {"file": str(result.file), "page": result.page, **size, "blocks": blocks}


def _is_signed(file: Path) -> bool:
    """Whether an earlier run saved this picture."""
    try:
        with open_page(file) as image:
            return image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
    except InputError:
        return file.suffix in (".jpg", ".png") and not file.stat().st_size  # it was interrupted


def _unique_stems(files: list[Path]) -> dict[Path, str]:
    """Each file's stem, with a digest of its path if it is cut, or another has that name."""
    counts, stems = Counter(file.stem.casefold() for file in files), {}
    for file in files:
        own = file.stem.casefold()
        paged = re.fullmatch(r"(.*)-p\d{4,}", own)
        is_long = len(os.fsencode(file.stem)) > _LONGEST_STEM
        stems[file] = file.stem[:50] if is_long else file.stem
        if is_long or counts[own] > 1 or (paged and paged[1] in counts):
            stems[file] += "-" + hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:8]
    return stems
