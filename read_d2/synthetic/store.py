"""Painted pages on disk: a COCO folder for the user, and the cache behind registered sets."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from read_d2.formats.coco import read_coco, write_coco
from read_d2.generator.sampling import check_count, check_seed
from read_d2.pages.files import require_free
from read_d2.pages.layout import Collection, Layout
from read_d2.render.renderer import Renderer
from read_d2.synthetic.series import CHUNK, Job, SyntheticPages

ANNOTATIONS = "annotations.json"
_worker_renderer: Renderer


def write_folder(pages: SyntheticPages, out: Path, count: int, seed: int, workers: int = 1) -> None:
    """Write ``images/`` into a new or empty folder, and last of all ``annotations.json``."""
    check_count(count, least=1)
    require_free(out)
    check_seed(seed)
    (out / "images").mkdir(parents=True)
    tasks = (
        (pages.jobs(seed, first // CHUNK)[: count - first], out / "images", first)
        for first in range(0, count, CHUNK)
    )
    layouts: list[Layout] = []
    with tqdm(total=count, desc="Painting", unit="page", disable=None) as bar:
        for painted in _paint_all(pages.renderer, tasks, min(workers, count // CHUNK)):
            layouts += painted
            bar.update(len(painted))
    write_coco(Collection(layouts, pages.classes), out / ANNOTATIONS)


def cached_set(pages: SyntheticPages, count: int, seed: int) -> Path:
    """The annotation file of a seed's first pages, painting those that the cache lacks.

    A chunk of pages appears whole or not at all, so any number of processes may fill the cache,
    and any of them may be killed.
    """
    check_count(count, least=1)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "graphkd_d2")
    folder = cache / "pages" / pages.fingerprint(seed)
    folder.mkdir(parents=True, exist_ok=True)
    layouts = []
    for chunk in tqdm(
        range(-(-count // CHUNK)), "Painting", unit_scale=CHUNK, disable=None, delay=1
    ):
        part = folder / f"{chunk:05d}"
        if not part.is_dir():
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
                draft = Path(scratch, "chunk")
                draft.mkdir()
                painted = _paint(pages.renderer, pages.jobs(seed, chunk), draft, chunk * CHUNK)
                write_coco(Collection(painted, pages.classes), draft / ANNOTATIONS)
                try:
                    draft.rename(part)
                except OSError:
                    if not part.is_dir():  # otherwise another process was quicker
                        raise
        stored = read_coco(part / ANNOTATIONS).pages
        layouts += [replace(page, file_name=f"{part.name}/{page.file_name}") for page in stored]
    file = folder / f"first-{count}.json"
    write_coco(Collection(layouts[:count], pages.classes), file)
    return file


def _paint(renderer: Renderer, jobs: list[Job], folder: Path, first: int) -> list[Layout]:
    layouts = []
    for number, job in enumerate(jobs, first):
        image, layout = renderer.render(*job)
        layouts.append(replace(layout, file_name=f"{number:07d}.jpg"))
        image.save(folder / layouts[-1].file_name, quality=92)
    return layouts


def _paint_all(
    renderer: Renderer, tasks: Iterable[tuple[list[Job], Path, int]], workers: int
) -> Iterator[list[Layout]]:
    if workers <= 1:
        yield from (_paint(renderer, *task) for task in tasks)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(renderer,))
    try:
        yield from pool.map(_paint_in_worker, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(renderer: Renderer) -> None:
    global _worker_renderer
    _worker_renderer = renderer


def _paint_in_worker(task: tuple[list[Job], Path, int]) -> list[Layout]:
    return _paint(_worker_renderer, *task)
