"""Unlabelled pages, given the teacher's boxes."""

import hashlib
import math
import random
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from os.path import expandvars
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils import comm
from tqdm import tqdm

from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.data.labeller import Labeller
from graphkd_d2.inference.journal import Journal, page_key
from read_d2.formats.coco import write_coco
from read_d2.pages.documents import StoredPage, list_files, pages_of
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.images import with_square_pixels
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.records import dataset_pages

ANNOTATIONS = "annotations.json"
_LONG_SIDE = 2048  # of the copy that is kept of a page of a PDF or TIFF, or of a larger scan
_RUN, _LEAST_PAGES = 4, 8


class NothingFound(InputError):
    """The teacher gave no page a box."""


def unlabelled_sources(
    inputs: Iterable[str | Path], known: Iterable[str | Path], out: Path
) -> list[StoredPage]:
    """The pages of some files and folders, in a fixed random order.

    Args:
        known: Image files that have labels, and are left out.
        out: The folder of the run, which is not searched.
    """
    inputs = [Path(path).expanduser() for path in inputs]
    taken = {Path(path).resolve() for path in known}
    files = (file.resolve() for file in list_files(inputs, lambda p: p.resolve() == out.resolve()))
    sources = list(pages_of(file for file in files if file not in taken))
    if not sources:
        raise InputError(f"{', '.join(map(str, inputs))}: every page there has labels already")
    # In runs of pages, since opening a PDF can take longer than rendering a page of it.
    runs = [sources[start : start + _RUN] for start in range(0, len(sources), _RUN)]
    random.Random(0).shuffle(runs)
    return [source for run in runs for source in run]


def label_pages(
    labeller: Labeller,
    sources: Sequence[StoredPage],
    folder: Path,
    seconds: float = math.inf,
    on_page: Callable[[], object] = lambda: None,
) -> Path:
    """Write the teacher's boxes as a COCO file in ``folder``, and return it.

    Finished pages are remembered there. A page that cannot be read is named and left out, and
    so is one on which the teacher finds nothing: it is more likely missed than blank.

    Args:
        seconds: After this long, and the first few pages, no further one is labelled.
    """
    pages, deadline = list[Layout](), time.monotonic() + seconds
    identity = labeller.identity  # which reads the teacher's weights
    with closing(Journal(folder / "journal.jsonl")) as journal:
        for number, source in enumerate(sources):
            key = page_key(identity, source.file, source.number)
            if number >= _LEAST_PAGES and key not in journal and time.monotonic() > deadline:
                break
            try:
                if key not in journal:
                    copy = folder / "images" / f"{hashlib.sha256(key).hexdigest()[:20]}.jpg"
                    journal[key] = _label(labeller, source, copy)
            except InputError as error:
                tqdm.write(f"Left out {error}", sys.stderr)
            else:
                fields = journal[key]
                boxes, labels = np.reshape(fields.pop("boxes"), (-1, 4)), fields.pop("labels")
                if labels:
                    pages.append(Layout(boxes, np.array(labels, np.int64), **fields))
            on_page()
    if not pages:
        raise NothingFound(
            f"the teacher finds no block above the score {labeller.threshold} on the unlabelled "
            f"pages, such as {sources[0].file}, or they all look like test pages"
        )
    write_coco(Collection(pages, tuple(labeller.classes)), folder / ANNOTATIONS)
    return folder / ANNOTATIONS


def _label(labeller: Labeller, source: StoredPage, copy: Path) -> dict[str, Any]:
    (image, found), file = labeller(source.load()), source.file
    if len(found) and (source.number or max(image.size) > _LONG_SIDE):
        image, file = with_square_pixels(image).copy(), copy
        image.thumbnail((_LONG_SIDE, _LONG_SIDE))
        with atomic_write(copy) as stream:
            image.save(stream, "JPEG", quality=95)
    return {
        "file_name": str(file.resolve()),
        "width": image.width,
        "height": image.height,
        "boxes": (found.unit_boxes * (image.size * 2)).round(2).tolist(),
        "labels": found.labels.tolist(),
    }


def label_for_run(cfg: CfgNode) -> str:
    """Label ``GRAPHKD.UNLABELLED.PAGES``, unless ``BOXES`` is set, in each machine's first process.

    Returns:
        The COCO file of the teacher's boxes, now also in ``BOXES``; "" without such pages.
    """
    node = cfg.GRAPHKD.UNLABELLED
    if not (node.PAGES or node.BOXES):
        return ""
    if not 0 <= node.RATIO <= 1:
        raise InputError(f"GRAPHKD.UNLABELLED.RATIO must be from 0 to 1, not {node.RATIO}")
    if cfg.MODEL.MASK_ON:
        raise InputError("unlabelled pages get boxes and no masks: set MODEL.MASK_ON False")
    if node.BOXES:
        return node.BOXES
    names = {*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST}
    if not cfg.DATASETS.TRAIN:
        prepare_datasets(cfg.DATASETS.TEST)
    known = [page.file_name for name in names for page in dataset_pages(name).pages]
    folder = Path(cfg.OUTPUT_DIR, "unlabelled").resolve()
    # Machines may or may not share the folder, so they take turns.
    machines = comm.get_world_size() // comm.get_local_size()
    for turn in range(machines):
        if comm.get_rank() == turn * comm.get_local_size():
            sources = unlabelled_sources(map(expandvars, node.PAGES), known, Path(cfg.OUTPUT_DIR))
            sources = sources[: node.MAX_PAGES or None]
            labeller = Labeller(cfg)
            with tqdm(desc="Labelling", total=len(sources), unit="page", mininterval=5) as bar:
                label_pages(labeller, sources, folder, on_page=bar.update)
        comm.synchronize()
    node.BOXES = str(folder / ANNOTATIONS)
    return node.BOXES
