"""Fitting a generator to a collection of pages."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from read_d2.generator.batch import MAX_LEAVES, Batch, trainable_pages
from read_d2.generator.config import Config, TrainingConfig
from read_d2.generator.network import RecursiveVAE
from read_d2.generator.prior import Prior
from read_d2.generator.sampling import Generator, build_network, seeded
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.nesting import nested_classes

_PRIOR_CODES = 5000
_THICKEST_SLIVER = 0.03


def train(
    collection: Collection,
    config: Config | None = None,
    seed: int = 0,
    progress: bool = False,
    seconds: float = math.inf,
) -> Generator:
    """Learn the layouts of a collection. Boxes are clipped to their page; empty pages are skipped.

    Args:
        seconds: Where the steps would take longer, the schedule is shortened to this time.

    Raises:
        InputError: No page has a box, a page has too many, or the settings make training diverge.
    """
    config, classes = config or Config(), len(collection.classes)
    pages = trainable_pages(collection)
    seed_32 = int(seeded(seed).integers(2**32))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed_32)
        network = build_network(config.model, classes, config.training.dropout)
        data = Batch.from_pages(pages, config.model.order, network.reference)
        steps, losses = _optimise(network, data, config.training, progress, seconds)
        network.half().float().eval()  # As stored, so that saving changes no sample.
        codes = _posterior_draws(network, data)
    prior = Prior.fit(codes, pages, classes, config.training.prior_components, seed_32)
    notes = {
        "pages": len(pages),
        "seed": seed,
        "steps": steps,
        "training": asdict(config.training),
        "losses_per_box": losses,
    }
    max_boxes = min(MAX_LEAVES, math.ceil(1.25 * max(map(len, pages))))
    min_sizes = _min_sizes(pages, classes)
    names = collection.classes
    nested = nested_classes(pages, names)
    return Generator(names, config.model, network, prior, max_boxes, min_sizes, nested, notes)


def _optimise(
    network: RecursiveVAE, data: Batch, config: TrainingConfig, progress: bool, seconds: float
) -> tuple[int, dict[str, float]]:
    """Return the number of steps, and the losses for each box over the last of them."""
    boxes = int(data.counts.sum())
    batches = math.ceil(boxes / config.batch_boxes)
    steps = min(config.max_steps, max(config.min_steps, config.epochs * batches))
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True
    )
    recent: dict[str, float] = {}
    schedule = islice(_batches(data.counts, batches), steps)
    bar = tqdm(schedule, "Training", steps, unit="step", disable=None if progress else True)
    start = time.monotonic()
    for step, pages in enumerate(bar, 1):
        done = min(max(step / (steps + 1), (time.monotonic() - start) / seconds), 1)
        rate = min(20 * done, 1) * (1 + math.cos(math.pi * done)) / 2
        optimiser.param_groups[0]["lr"] = config.learning_rate * rate
        losses = network(data.select(pages).jittered(config.jitter))
        weights = {"kl": config.kl_weight * min(3 * done, 1)}
        total = torch.stack([weights.get(name, 1) * loss for name, loss in losses.items()]).sum()
        optimiser.zero_grad()
        (total * batches / boxes).backward()
        if not torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True).isfinite():
            raise InputError(f"training diverged at step {step}: lower the learning_rate")
        optimiser.step()
        for name, loss in losses.items():
            share = max(1 / step, 0.01)
            recent[name] = (1 - share) * recent.get(name, 0) + share * loss.item() * batches / boxes
        bar.set_postfix(recent, refresh=False)
        if done == 1:
            break
    return step, {name: round(value, 3) for name, value in recent.items()}


def _batches(counts: Tensor, batches: int) -> Iterator[Tensor]:
    """Yield page indices for ever. A batch's pages are of similar length, to spare padding."""
    while True:
        order = (counts.log() + 0.4 * torch.randn(len(counts))).argsort()
        totals = counts[order].cumsum(0)
        groups = (totals - 1) * batches // totals[-1]
        names = groups.unique()
        for name in names[torch.randperm(len(names))]:
            yield order[groups == name]


@torch.no_grad()
def _posterior_draws(network: RecursiveVAE, data: Batch) -> np.ndarray:
    """Return (draws, pages, latent) codes of the training pages."""
    parts = torch.arange(len(data.counts)).split(128)
    moments = [network.encode(data.select(part)) for part in parts]
    mean, log_variance = (torch.cat(moment) for moment in zip(*moments, strict=True))
    draws = min(200, math.ceil(_PRIOR_CODES / len(mean)))
    return (mean + torch.randn(draws, *mean.shape) * (log_variance / 2).exp()).numpy()


def _min_sizes(pages: Sequence[Layout], classes: int) -> np.ndarray:
    """A sliver is thin, and well under the size of nearly all real boxes of its class."""
    boxes = np.concatenate([page.unit_boxes for page in pages])
    labels, sizes = np.concatenate([page.labels for page in pages]), boxes[:, 2:] - boxes[:, :2]
    least = np.zeros((classes, 2), np.float32)
    for label in np.unique(labels):
        least[label] = 0.6 * np.quantile(sizes[labels == label], 0.02, axis=0)
    return least.clip(max=_THICKEST_SLIVER)
