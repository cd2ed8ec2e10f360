"""A fit's pages as its runs read them: COCO files, with small copies of large scans."""

import hashlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from graphkd_d2.inference.backends import default_threads
from read_d2.formats.coco import write_coco
from read_d2.pages.files import atomic_write
from read_d2.pages.images import read_page, upright_size, with_square_pixels
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.records import register_collection


def store(
    pages: Collection, file: Path, long_side: int, seconds: float, on_page: Callable[[], object]
) -> int:
    """Write a COCO file, and register the pages under its path, so that no run reads it again.

    For so many ``seconds``, scans far above ``long_side`` get a copy of that size.

    Returns:
        How many such scans are left without one.
    """
    deadline = time.monotonic() + seconds

    def is_large(page: Layout) -> bool:
        return 0.6 * max(page.width, page.height) >= long_side

    def stored(number: int, page: Layout) -> Layout:
        if is_large(page) and time.monotonic() < deadline:
            mark = hashlib.sha256(os.fsencode(page.file_name)).hexdigest()[:12]
            name = f"{Path(page.file_name).stem[:50]}.{mark}.jpg"
            page = _copied(page, file.parent / "images" / name, long_side)
        # The file holds 64ths exactly, so a run that is continued from it sees the same labels.
        return replace(page, page_id=number + 1, boxes=np.round(page.boxes * 64).astype(int) / 64)

    with ThreadPoolExecutor(default_threads()) as pool:
        ready = Collection([], pages.classes)
        for page in pool.map(stored, range(len(pages.pages)), pages.pages):
            ready.pages.append(page)
            on_page()
    write_coco(ready, file)
    register_collection(str(file), ready)
    return sum(map(is_large, ready.pages))


def _copied(page: Layout, copy: Path, long_side: int) -> Layout:
    if not copy.exists():
        image = with_square_pixels(read_page(page.file_name))
        image.thumbnail((long_side, long_side), Image.Resampling.LANCZOS)
        with atomic_write(copy) as stream:
            image.save(stream, "JPEG", quality=95)
    width, height = upright_size(copy)
    scale = np.array([width / page.width, height / page.height])
    outlines = page.segmentations and tuple(
        [(polygon * np.resize(scale, len(polygon))).tolist() for polygon in mask]
        if isinstance(mask, list)
        else None  # a fit learns boxes; only the painter uses outlines, and only polygons
        for mask in page.segmentations
    )
    page = replace(page, boxes=page.boxes * np.tile(scale, 2), segmentations=outlines)
    return replace(page, width=width, height=height, file_name=str(copy))
