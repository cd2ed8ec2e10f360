"""An exported model's figures on annotated pages, as its users would get them."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from graphkd_d2.evaluation.scores import AP_THRESHOLD, Matches, mean_docsim
from graphkd_d2.inference.backends import Network, default_threads
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.edges import EdgeRefiner
from graphkd_d2.zoo.folder import ONNX, WEIGHTS, ModelFolder
from read_d2.formats import ClassChanges
from read_d2.formats.check import check_pages
from read_d2.formats.classes import NO_CHANGES
from read_d2.formats.finder import ImageFinder
from read_d2.formats.reading import read_pages
from read_d2.metrics.pairs import stack_boxes
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection, Layout, find_class
from read_d2.pages.segmonto import covering_name

FEW_BOXES = 20
"""A class with fewer true boxes than this is marked: one box more or less moves its scores."""


@dataclass(frozen=True)
class Measurement:
    """How a model does on some pages.

    Attributes:
        figures: JSON values; ``docs/fitting.md`` lists them.
        truth: The pages, with the classes of the annotations and then the model's others.
        found: Each page's blocks at the model's default settings, with those classes.
    """

    figures: dict[str, Any]
    truth: Collection
    found: list[Layout]


def read_truth(
    path: Path, model: ModelFolder, changes: ClassChanges, skip_missing: bool
) -> Collection:
    """Read and check annotations to score a model on. ``changes`` may name its classes too.

    A SegmOnto zone that neither the model nor ``changes`` know counts as the class that covers it.
    """
    problems, images = Problems(skip_missing=skip_missing), ImageFinder()
    truth = check_pages(read_pages(path, images, problems), images, problems)
    problems.raise_any()
    changes.require_known(path, [*truth.classes, *model.classes])
    known = [*model.classes, *changes.rename, *changes.drop]
    covering = [covering_name(name, known) for name in truth.classes]
    truth = changes.applied(truth.relabelled(covering, list(dict.fromkeys(covering))))
    stack_boxes(truth.pages)  # refuses a page that is too dense for DocSim
    names = _names(model, truth, changes)
    labelled = [name for name, count in zip(truth.classes, truth.counts(), strict=True) if count]
    if not labelled:
        raise InputError(f"{path}: none of its pages has a region")
    if not set(labelled) & set(names):
        raise InputError(
            f"{path} has the classes {labelled}, and the model {list(model.classes)}: match them "
            "with --rename OLD=NEW"
        )
    return truth


def measure(
    model: ModelFolder, truth: Collection, changes: ClassChanges = NO_CHANGES
) -> Measurement:
    """Detect on each page twice: at the default settings, and with every guess, as AP needs.

    Args:
        changes: Those made to ``truth``. A class that they remove is changed for the model too.
    """
    backend, file = ("onnx", ONNX) if ONNX in model.checksums else ("torch", WEIGHTS)
    network, refiner = Network(model, backend), EdgeRefiner.of(model)
    default = Detector(network, default_threads(), model.settings, refiner=refiner)
    low = Detector(network, default.threads, model.settings, AP_THRESHOLD, refiner=refiner)
    guesses, found, times = [], [], []
    for page in tqdm(truth.pages, "Scoring", unit="page", leave=False, disable=None):
        guesses.append(low.find(image := read_page(page.file_name)))
        start = time.perf_counter()
        found.append(default.find(image))
        times.append(time.perf_counter() - start)

    names = _names(model, truth, changes)
    truth = replace(truth, classes=tuple(dict.fromkeys([*truth.classes, *filter(None, names)])))
    guesses, found = (
        Collection(pages, model.classes).relabelled(names, truth.classes).pages
        for pages in (guesses, found)
    )
    ap, matches = Matches(truth, guesses).average_precision(), Matches(truth, found, ious=1)
    counts = {
        name: {"found": right, "missed": missed, "false": false, "few": right + missed < FEW_BOXES}
        for name, (right, missed, false) in zip(
            truth.classes, matches.counts().tolist(), strict=True
        )
    }
    figures = {
        "AP": ap["AP"],
        "AP50": ap["AP50"],
        "AP_by_class": {name: ap[f"AP-{name}"] for name in truth.classes},
        "F1": matches.f1()["given"],
        "counts_by_class": counts,
        "unknown_classes": [name for name in truth.classes if name not in names],
        "docsim_normalised": mean_docsim(truth.pages, found),
        "score_threshold": model.settings.score_threshold,
        "file": file,
        "file_bytes": (model.path / file).stat().st_size,
        "ms_a_page": 1000 * float(np.median(times)),
    }
    return Measurement(figures, truth, found)


def _names(model: ModelFolder, truth: Collection, changes: ClassChanges) -> list[str | None]:
    """What the annotations call each of the model's classes; None for one that is dropped."""

    def spelt(name: str) -> str | None:
        index = find_class(name, truth.classes)
        return None if index is None else truth.classes[index]

    renamed = (changes.rename.get(name, name) for name in model.classes)
    return [
        spelt(name) or (None if name in changes.drop else spelt(new) or new)
        for name, new in zip(model.classes, renamed, strict=True)
    ]
