"""Painted pages on disk: as a COCO folder for the user, or in the cache for a registered set."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import starmap
from multiprocessing import parent_process
from pathlib import Path
from threading import Thread

from tqdm import tqdm

from read_d2.formats.coco import read_coco, write_coco
from read_d2.generator.sampling import check_count, check_seed
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write, discard_partial_files, require_free
from read_d2.pages.layout import Collection, Layout
from read_d2.render.renderer import Renderer
from read_d2.synthetic import cache
from read_d2.synthetic.series import CHUNK, SyntheticPages

ANNOTATIONS = "annotations.json"
_worker_renderer: Renderer


def write_folder(pages: SyntheticPages, out: Path, count: int, seed: int, workers: int = 1) -> None:
    """Write ``images/`` and last of all ``annotations.json``.

    Args:
        out: A new or empty folder, or one in which the same call was interrupted.
    """
    check_count(count, least=1)
    check_seed(seed)
    chunks = out / f".unfinished-{count}-{pages.fingerprint(seed)}"
    if not chunks.is_dir():
        if any(out.glob(".unfinished-*")):
            raise InputError(
                f"{out}: holds an unfinished set that was painted with other options or files; "
                "use those to finish it, or give a new or empty folder"
            )
        require_free(out)
        chunks.mkdir(parents=True)
    write_coco(_fill(pages, chunks, count, seed, workers), out / ANNOTATIONS)
    for folder in (out, out / "images"):
        discard_partial_files(folder)
    shutil.rmtree(chunks)


def cached_set(pages: SyntheticPages, count: int, seed: int) -> Path:
    """The annotation file of a seed's first pages, painting those that the cache lacks."""
    check_count(count, least=1)
    folder = cache.claim(pages.fingerprint(seed))
    file = folder / f"first-{count}.json"
    write_coco(_fill(pages, folder / "chunks", count, seed), file)
    cache.evict()
    return file


def _fill(
    pages: SyntheticPages, chunks: Path, count: int, seed: int, workers: int = 1
) -> Collection:
    """Paint the chunks that a folder lacks, and return the labels of the first ``count`` pages.

    Every file appears whole or not at all, and a chunk's labels after its images. So any number
    of processes may fill one folder, and any of them may be killed.

    Args:
        chunks: The folder for the labels of each complete chunk. ``images/`` lies beside it.
    """
    spans = [range(first, min(first + CHUNK, count)) for first in range(0, count, CHUNK)]
    missing = [span for span in spans if not _labels_file(chunks, span).exists()]
    tasks = ((chunks, span, pages.plan(seed, span.start // CHUNK)) for span in missing)
    workers = max(min(workers, len(missing)), 1)
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(pages.renderer,))
    try:
        here = starmap(partial(_paint, pages.renderer), tasks)
        painting = pool.map(_paint_in_worker, tasks) if workers > 1 else here
        for _ in tqdm(painting, "Painting", len(missing), unit_scale=CHUNK, disable=None, delay=1):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
    layouts = [page for span in spans for page in read_coco(_labels_file(chunks, span)).pages]
    return Collection([replace(page, page_id=None) for page in layouts], pages.classes)


def _labels_file(chunks: Path, span: range) -> Path:
    return chunks / f"{span.start}-{span.stop}.json"


def _paint(renderer: Renderer, chunks: Path, span: range, plan: list[tuple[Layout, str]]) -> None:
    layouts = []
    for number, (layout, seed) in zip(span, plan, strict=False):
        image, painted = renderer.render(layout, seed)
        layouts.append(replace(painted, file_name=f"{number:07d}.jpg"))
        with atomic_write(chunks.parent / "images" / layouts[-1].file_name) as file:
            image.save(file, "JPEG", quality=92)
    write_coco(Collection(layouts, renderer.classes), _labels_file(chunks, span))


def _start_worker(renderer: Renderer) -> None:
    global _worker_renderer
    _worker_renderer = renderer
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever, once their parent is killed."""
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _paint_in_worker(task: tuple[Path, range, list[tuple[Layout, str]]]) -> None:
    _paint(_worker_renderer, *task)
