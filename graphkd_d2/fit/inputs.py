"""The user's pages: read and checked before anything is written, then stored for the runs."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog
from PIL import Image

from graphkd_d2.data.datasets import require_scorable
from graphkd_d2.data.unlabelled import unlabelled_sources
from graphkd_d2.fit.request import Request
from graphkd_d2.fit.split import MAX_PAGES, sample_pages, split_pages
from graphkd_d2.inference.backends import default_threads
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.images import read_page, upright_size, with_square_pixels
from read_d2.pages.layout import Collection, Layout


@dataclass(frozen=True)
class Inputs:
    """
    Attributes:
        split: How the validation pages were chosen, in words.
        asked: All that makes this fit differ from another.
    """

    train: Collection
    val: Collection
    unlabelled: list[StoredPage]
    split: str
    asked: dict[str, Any]

    @classmethod
    def read(cls, request: Request) -> "Inputs":
        paths = [request.annotations, *([request.val] if request.val else [])]
        splits = read_checked(paths, request.changes)
        for path, part in zip(paths, splits, strict=True):
            require_scorable(str(path), part)
        classes = list(splits[0].classes)
        if unknown := [name for name in request.text_classes if name not in classes]:
            raise InputError(f"--text-classes: {unknown} are not among {classes}")
        if request.val:
            (train, val), split = splits, f"given as {request.val.name}"
        else:
            try:
                train, val, unit = split_pages(splits[0], request.seed)
            except InputError as error:
                raise InputError(f"{request.annotations}: {error}") from None
            split = f"held out by {unit}"
        if len(val.pages) > MAX_PAGES:
            val, split = sample_pages(val, MAX_PAGES), f"sampled from {len(val.pages)} {split}"

        pages = [page for part in splits for page in part.pages]
        known = (page.file_name for page in pages)
        unlabelled = (
            unlabelled_sources(request.unlabelled, known, request.out) if request.unlabelled else []
        )
        return cls(train, val, unlabelled, split, _asked(request, classes, pages))


def _asked(request: Request, classes: list[str], pages: list[Layout]) -> dict[str, Any]:
    digest = hashlib.sha256(json.dumps(classes).encode())
    for page in pages:
        digest.update(json.dumps([page.file_name, page.document]).encode())
        digest.update(page.boxes.tobytes() + page.labels.tobytes())
        digest.update(b"" if page.crowd is None else page.crowd.tobytes())
    asked = {key: value for key, value in asdict(request).items() if key != "changes"}
    asked["unlabelled"] = [str(path.resolve()) for path in request.unlabelled]
    for key in ("annotations", "out", "val"):
        asked[key] = asked[key] and str(asked[key].resolve())
    return {**asked, "pages": digest.hexdigest()}


def store(
    pages: Collection, file: Path, long_side: int, seconds: float, on_page: Callable[[], object]
) -> int:
    """Write a COCO file. For so many seconds, scans far above ``long_side`` get a smaller copy.

    Returns:
        How many such scans are left without one.
    """
    deadline = time.monotonic() + seconds

    def is_large(page: Layout) -> bool:
        return 0.6 * max(page.width, page.height) >= long_side

    def stored(number: int, page: Layout) -> Layout:
        if not is_large(page) or time.monotonic() > deadline:
            return page
        copy = Path("images", f"{Path(page.file_name).stem[:50]}.{file.stem}{number}.jpg")
        if not (file.parent / copy).exists():
            image = with_square_pixels(read_page(page.file_name))
            image.thumbnail((long_side, long_side), Image.Resampling.LANCZOS)
            with atomic_write(file.parent / copy) as stream:
                image.save(stream, "JPEG", quality=95)
        return _resized(page, upright_size(file.parent / copy), copy.as_posix())

    with ThreadPoolExecutor(default_threads()) as pool:
        ready = []
        for page in pool.map(stored, range(len(pages.pages)), pages.pages):
            ready.append(page)
            on_page()
    write_coco(Collection(ready, pages.classes), file)
    return sum(map(is_large, ready))


def decoding_seconds(dataset: str) -> float:
    """What reading all the images of a registered dataset takes, judged by a few."""
    records = DatasetCatalog.get(dataset)
    tried, start = records[:: math.ceil(len(records) / 4)], time.perf_counter()
    for record in tried:
        read_page(record["file_name"])
    return (time.perf_counter() - start) * len(records) / len(tried)


def _resized(page: Layout, size: tuple[int, int], file_name: str) -> Layout:
    scale = np.divide(size, (page.width, page.height))
    outlines = page.segmentations and tuple(
        [(polygon * np.resize(scale, len(polygon))).tolist() for polygon in mask]
        if isinstance(mask, list)
        else None  # a fit learns boxes; only the painter uses outlines, and only polygons
        for mask in page.segmentations
    )
    boxes = page.boxes * np.tile(scale, 2)
    width, height = size
    return replace(
        page, boxes=boxes, width=width, height=height, file_name=file_name, segmentations=outlines
    )
