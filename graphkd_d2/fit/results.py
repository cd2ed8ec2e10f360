"""Measuring a fit's exported models, through the call that their users make."""

import json
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from detectron2.data import DatasetCatalog
from PIL import Image

import graphkd_d2
from graphkd_d2.evaluation.scoring import score_detector
from graphkd_d2.modeling.weights import read_checkpoint
from graphkd_d2.zoo.folder import ONNX, WEIGHTS
from read_d2.metrics import normalised_docsim
from read_d2.pages.images import read_page
from read_d2.pages.layout import Layout
from read_d2.pages.records import record_layout

_LOW, _TIMED_PAGES = 0.01, 12


class ScoredPage(NamedTuple):
    """A validation page, and the blocks above the model's own threshold."""

    docsim: float
    truth: Layout
    found: Layout


def measure(model: Path, dataset: str) -> tuple[dict[str, Any], list[ScoredPage]]:
    """A model's figures on a registered dataset; and the pages that are not empty, worst first."""
    folder = graphkd_d2.find_model(model)
    backend, file_name = ("onnx", ONNX) if ONNX in folder.checksums else ("torch", WEIGHTS)
    detector = graphkd_d2.load(model, backend, _LOW)
    threshold, found = folder.settings.score_threshold, list[Layout]()

    def find(page: Image.Image) -> Layout:
        blocks = detector.find(page)
        found.append(blocks.take(blocks.scores > threshold))
        return blocks

    scores = score_detector(find, dataset).get("bbox", {})
    truths = list(map(record_layout, DatasetCatalog.get(dataset)))
    pages = [
        ScoredPage(normalised_docsim(truth, guess), truth, guess)
        for truth, guess in zip(truths, found, strict=True)
        if len(truth) or len(guess)
    ]
    detector.score_threshold = threshold
    times = []
    for truth in truths[:_TIMED_PAGES]:
        image, start = read_page(truth.file_name), time.perf_counter()
        detector.find(image)
        times.append(time.perf_counter() - start)

    tensors = read_checkpoint(folder.path / WEIGHTS)["model"]
    learnt = [t for name, t in tensors.items() if ".running_" not in name and t.ndim]
    # With one class, Detectron2 gives no figures by class.
    keys = [f"AP-{name}" for name in folder.classes] if folder.classes[1:] else ["AP"]
    by_class = {name: _number(scores.get(k)) for name, k in zip(folder.classes, keys, strict=True)}
    figures = {
        "AP": _number(scores.get("AP")),
        "AP50": _number(scores.get("AP50")),
        "AP_by_class": by_class,
        "docsim_normalised": statistics.fmean([page.docsim for page in pages] or [0]),
        "score_threshold": threshold,
        "parameters": sum(tensor.numel() for tensor in learnt),
        "file": file_name,
        "file_bytes": (folder.path / file_name).stat().st_size,
        "ms_a_page": 1000 * statistics.median(times),
    }
    return figures, sorted(pages, key=lambda page: page.docsim)


def _number(score: float | None) -> float | None:
    """JSON has no NaN, which is the AP of a class without boxes."""
    return None if score is None or math.isnan(score) else float(score)


def logged_rows(run: Path) -> Iterator[dict[str, Any]]:
    """The rows of a run's ``metrics.json``, but for any that an interruption cut short."""
    file = run / "metrics.json"
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValueError):
            yield json.loads(line)


def curve(run: Path, key: str) -> dict[int, float]:
    """A logged figure by step. After an interruption, a step's later value counts."""
    values = {row["iteration"]: row[key] for row in logged_rows(run) if key in row}
    return dict(sorted(values.items()))
