"""Painted pages on disk: a COCO folder for the user, and the cache behind registered sets."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from read_d2.formats.coco import read_coco, write_coco
from read_d2.generator.sampling import check_count, check_seed
from read_d2.pages.files import atomic_write, require_free
from read_d2.pages.layout import Collection, Layout
from read_d2.render.renderer import Renderer
from read_d2.synthetic.series import CHUNK, SyntheticPages

ANNOTATIONS = "annotations.json"
_CHUNKS = ".chunks"  # holds the labels of each chunk of pages that is complete
_worker_renderer: Renderer


def write_folder(pages: SyntheticPages, out: Path, count: int, seed: int, workers: int = 1) -> None:
    """Write ``images/`` into a new or empty folder, and last of all ``annotations.json``."""
    check_count(count, least=1)
    require_free(out)
    check_seed(seed)
    write_coco(_fill(pages, out, count, seed, workers), out / ANNOTATIONS)
    shutil.rmtree(out / _CHUNKS)


def cached_set(pages: SyntheticPages, count: int, seed: int) -> Path:
    """The annotation file of a seed's first pages, painting those that the cache lacks."""
    check_count(count, least=1)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "graphkd_d2")
    file = cache / "pages" / pages.fingerprint(seed) / f"first-{count}.json"
    write_coco(_fill(pages, file.parent, count, seed), file)
    return file


def _fill(pages: SyntheticPages, out: Path, count: int, seed: int, workers: int = 1) -> Collection:
    """Paint the chunks that a folder lacks, and return the labels of the first ``count`` pages.

    Every file appears whole or not at all, and a chunk's labels after its images. So any number
    of processes may fill one folder, and any of them may be killed.
    """
    spans = [range(first, min(first + CHUNK, count)) for first in range(0, count, CHUNK)]
    missing = [span for span in spans if not _labels_file(out, span).exists()]
    tasks = ((out, span, pages.plan(seed, span.start // CHUNK)) for span in missing)
    workers = max(min(workers, len(missing)), 1)
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(pages.renderer,))
    try:
        if workers > 1:
            painting = pool.map(_paint_in_worker, tasks)
        else:
            painting = (_paint(pages.renderer, *task) for task in tasks)
        for _ in tqdm(painting, "Painting", len(missing), unit_scale=CHUNK, disable=None, delay=1):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
    layouts = [page for span in spans for page in read_coco(_labels_file(out, span)).pages]
    return Collection([replace(page, page_id=None) for page in layouts], pages.classes)


def _labels_file(out: Path, span: range) -> Path:
    return out / _CHUNKS / f"{span.start}-{span.stop}.json"


def _paint(renderer: Renderer, out: Path, span: range, plan: list[tuple[Layout, str]]) -> None:
    layouts = []
    for number, (layout, seed) in zip(span, plan, strict=False):
        image, painted = renderer.render(layout, seed)
        layouts.append(replace(painted, file_name=f"{number:07d}.jpg"))
        with atomic_write(out / "images" / layouts[-1].file_name) as file:
            image.save(file, "JPEG", quality=92)
    write_coco(Collection(layouts, renderer.classes), _labels_file(out, span))


def _start_worker(renderer: Renderer) -> None:
    global _worker_renderer
    _worker_renderer = renderer


def _paint_in_worker(task: tuple[Path, range, list[tuple[Layout, str]]]) -> None:
    _paint(_worker_renderer, *task)
