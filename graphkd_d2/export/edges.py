"""Training a model's :class:`EdgeRefiner`: it learns to put displaced true boxes back."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from graphkd_d2.evaluation.scores import Matches
from graphkd_d2.evaluation.threshold import ScoredPages
from graphkd_d2.inference.edges import INWARDS, STEPS, EdgeRefiner, edge_features, shifts
from graphkd_d2.inference.selection import select_blocks
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.images import read_page, with_square_pixels
from read_d2.pages.layout import Collection, Layout

MIN_BOXES = 200
MIN_GAIN = 0.3
"""The AP that a refiner must add to be worth its time."""
MAX_PAGES, MAX_BOXES = 2000, 30_000
_COPIES = 5  # of each box, each displaced in another way
_WIDTH, _BATCH, _EPOCHS, _MIN_STEPS = 128, 512, 6, 400
_ERRORS = np.array([0.55, 0.8, 0.9, 0.6])  # a detector's usual ones at each side, in its pixels


def train_refiner(pages: Collection, long_side: int) -> EdgeRefiner:
    """Learn from labelled pages, for a detector that sees them with that long side."""
    rng = np.random.default_rng(0)
    count = len(pages.pages) * MAX_BOXES // int(pages.counts().sum())
    chosen = [page.without_crowds() for page in pages.spaced(min(count + 1, MAX_PAGES)).pages]
    parts = [_examples(page, len(pages.classes), long_side, rng) for page in chosen if len(page)]
    features, targets, weights = (torch.cat(column) for column in zip(*parts, strict=True))

    arrays = []
    for inputs, outputs in pairwise((features.shape[1], _WIDTH, _WIDTH, 1)):
        arrays += [rng.normal(0, (3 * inputs) ** -0.5, (inputs, outputs)), np.zeros(outputs)]
    tensors = [torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in arrays]
    steps = max(math.ceil(_EPOCHS * len(features) / _BATCH), _MIN_STEPS) if len(features) else 0
    optimizer = torch.optim.AdamW(tensors, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps + 1, pct_start=0.05)
    for _ in range(steps):
        rows = torch.from_numpy(rng.integers(len(features), size=_BATCH))
        optimizer.zero_grad()
        ((shifts(tensors, features[rows]) - targets[rows]).abs() * weights[rows]).mean().backward()
        optimizer.step()
        schedule.step()
    return EdgeRefiner(tuple(tensor.detach().numpy() for tensor in tensors))


def refiner_if_helpful(
    train: Collection, test: ScoredPages, settings: Settings
) -> tuple[EdgeRefiner | None, str]:
    """A refiner, if it adds ``MIN_GAIN`` to the AP on the test pages, and a line that says so."""
    if (count := train.counts().sum()) < MIN_BOXES:
        return None, f"No edge refiner: it needs {MIN_BOXES} training boxes, and there are {count}"
    refiner = train_refiner(train, settings.size[1])
    plain, refined = [], []
    for page, output in zip(test.truth.pages, test.outputs, strict=True):
        grey, blocks = _grey(page), select_blocks(*output, settings)
        zoom = np.tile(np.divide(grey.size, (page.width, page.height)), 2)
        moved = refiner(grey, replace(blocks, boxes=blocks.boxes * zoom), len(settings.classes))
        plain.append(blocks)
        refined.append(replace(moved, boxes=moved.boxes / zoom))
    before, after = (
        Matches(test.truth, x).average_precision()["AP"] or 0 for x in (plain, refined)
    )
    helps = after - before >= MIN_GAIN
    verdict = f"AP {before:.2f} without the edge refiner and {after:.2f} with it"
    return refiner if helps else None, f"{verdict}: {'kept' if helps else 'left out'}"


def _examples(
    page: Layout, classes: int, long_side: int, rng: np.random.Generator
) -> tuple[Tensor, ...]:
    """For displaced edges of a page's boxes: features, the steps back, and weights in the loss."""
    grey = _grey(page)
    if rng.random() < 0.25:  # users' pages may be coarser
        side = round(STEPS * rng.uniform(0.6, 1))
        grey.thumbnail((side, side))
    step, page = max(grey.size) / STEPS, page.take(np.arange(len(page)).repeat(_COPIES))
    truth = page.unit_boxes * (grey.size * 2)
    sizes = np.tile(truth[:, 2:] - truth[:, :2], 2) / step
    spread = _ERRORS * STEPS / long_side * (1 + sizes[:, 1:2].clip(0, 150) / 150)
    errors = rng.standard_t(3, truth.shape) * spread
    features, seen = edge_features(grey, truth + errors * step, page.labels, classes)
    columns = features, -errors * INWARDS, sizes.clip(min=4) ** -0.5  # a thin box loses more IoU
    return tuple(torch.tensor(column[seen], dtype=torch.float32) for column in columns)


def _grey(page: Layout) -> Image.Image:
    return with_square_pixels(read_page(page.file_name)).convert("L")
