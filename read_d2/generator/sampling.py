"""A trained generator: new pages from the prior, and variations of a given page."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from read_d2.generator.anchored import AnchoredVAE
from read_d2.generator.batch import Batch, page_conditions, trainable
from read_d2.generator.config import ModelConfig
from read_d2.generator.network import RecursiveVAE
from read_d2.generator.paper import PaperVAE
from read_d2.generator.postprocess import clean_up
from read_d2.generator.prior import Prior
from read_d2.metrics import docsim_matrix
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

MAX_COUNT = 1_000_000
"""The most pages that one call makes."""
_BATCH = 2048
_TRIES = 32  # Decodings for each variation at strength 0.
_PATIENCE = 4 * _BATCH  # Pages in a row that may be unusable before sampling gives up.

# Draws so many latent codes, (n, latent), and page sizes, (n, 2).
CodeSampler = Callable[[int], tuple[np.ndarray, np.ndarray]]


def build_network(config: ModelConfig, classes: int, dropout: float = 0.0) -> RecursiveVAE:
    """Return an untrained network of the configured form."""
    return (PaperVAE if config.form == "paper" else AnchoredVAE)(config, classes, dropout)


def seeded(seed: int) -> np.random.Generator:
    """Return the source of all randomness for one call."""
    check_seed(seed)
    return np.random.default_rng(seed)


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"the seed must not be negative: {seed}")


def check_count(count: int, least: int = 0) -> None:
    """Refuse a number of pages that is too small or would exhaust the memory."""
    if not least <= count <= MAX_COUNT:
        raise InputError(f"the count must be from {least} to {MAX_COUNT}, not {count}")


@dataclass(frozen=True, eq=False)
class Generator:
    """Made by ``train`` or ``load``. The same arguments give the same pages on one machine.

    Attributes:
        max_boxes: Decoding stops at this many boxes on a page.
        min_sizes: (classes, 2) the unit width and height below which a box is a sliver.
        nested: Pairs of an outer and an inner class, whose boxes may lie inside each other.
        notes: How it was trained, for people to read.
    """

    classes: tuple[str, ...]
    config: ModelConfig
    network: RecursiveVAE
    prior: Prior
    max_boxes: int
    min_sizes: np.ndarray
    nested: Sequence[list[str]] = ()
    notes: dict[str, Any] = field(default_factory=dict)

    def sample(
        self,
        count: int,
        seed: int = 0,
        postprocess: bool = True,
        with_classes: Mapping[str, float] | None = None,
        progress: bool = False,
    ) -> Collection:
        """Draw ``count`` pages from the latent prior. None is empty.

        Args:
            postprocess: Clip and snap the boxes, and remove slivers and unwanted overlaps.
            with_classes: For each class name, a share of the pages that is sure to hold it.
        """
        check_count(count)
        rng, pages = seeded(seed), list[Layout]()
        quotas = self._quotas(count, with_classes or {})
        hidden = None if progress else True  # None: a bar in a terminal only
        with tqdm(total=count, desc="Sampling", unit="page", disable=hidden) as bar:
            for label, quota in quotas.items():
                source = partial(self.prior.sample, rng=rng, label=label)
                pages += self._collect(source, quota, rng, postprocess, label, bar.update)
        return Collection([pages[i] for i in rng.permutation(count)], self.classes)

    def vary(
        self,
        page: Layout,
        classes: Sequence[str],
        count: int,
        seed: int = 0,
        strength: float = 0.0,
        postprocess: bool = True,
    ) -> Collection:
        """Draw ``count`` pages like ``page``, whose labels index ``classes``.

        A latent code fixes only the outline of a page, so it is decoded several times for each
        variation, and the result nearest to the page is kept.

        Args:
            strength: From 0, which keeps as near as it can, to 1, which forgets the page.
        """
        check_count(count)
        if not 0 <= strength <= 1:
            raise InputError(f"the strength must be from 0 to 1, not {strength}")
        page = trainable(page)
        if not len(page):
            raise InputError("cannot vary a page that has no boxes")
        labels = np.array([self._label(classes[label]) for label in page.labels])
        page = Layout(page.boxes, labels, page.width, page.height)
        with torch.inference_mode():
            batch = Batch.from_pages([page], self.config.order, self.network.reference)
            own = self.network.encode(batch)[0].numpy()
        rng = seeded(seed)

        def source(size: int) -> tuple[np.ndarray, np.ndarray]:
            codes = math.sqrt(1 - strength**2) * own + strength * self.prior.sample(size, rng)[0]
            return codes, np.tile((page.width, page.height), (size, 1))

        tries, pages = round(_TRIES ** (1 - strength)), list[Layout]()
        while missing := min(count - len(pages), _BATCH // tries):
            drafts = self._collect(source, missing * tries, rng, postprocess)
            best = docsim_matrix([page], drafts, normalised=True).reshape(missing, tries).argmax(1)
            pages += [drafts[group * tries + index] for group, index in enumerate(best)]
        return Collection(pages, self.classes)

    def _label(self, name: str) -> int:
        learnt = [c for c, w in zip(self.classes, self.prior.class_weights, strict=True) if w.any()]
        if name not in learnt:
            raise InputError(f"the generator has seen no {name!r}, only {', '.join(learnt)}")
        return self.classes.index(name)

    def _quotas(self, count: int, shares: Mapping[str, float]) -> dict[int | None, int]:
        """Return how many pages to draw for each label, and under None how many freely."""
        if not (all(share > 0 for share in shares.values()) and sum(shares.values()) < 1 + 1e-9):
            raise InputError(f"class shares must be above 0 and sum to at most 1: {dict(shares)}")
        quotas: dict[int | None, int] = {}
        for name, share in shares.items():
            left = count - sum(quotas.values())
            quotas[self._label(name)] = min(math.ceil(round(share * count, 6)), left)
        return quotas | {None: count - sum(quotas.values())}

    def _collect(
        self,
        source: CodeSampler,
        count: int,
        rng: np.random.Generator,
        postprocess: bool,
        label: int | None = None,
        advance: Callable[[int], object] = lambda pages: None,
    ) -> list[Layout]:
        """Decode codes from ``source`` until ``count`` pages have a box, of ``label`` if given."""
        pages: list[Layout] = []
        tried = fruitless = 0
        while missing := count - len(pages):
            size = min(_BATCH, missing * (tried + 1) // (len(pages) + 1))
            usable = self._decode(*source(size), rng, postprocess, label)[:missing]
            pages += usable
            advance(len(usable))
            tried, fruitless = tried + size, 0 if usable else fruitless + size
            if fruitless >= _PATIENCE:
                expected = "a box" if label is None else repr(self.classes[label])
                raise InputError(f"none of {fruitless} samples holds {expected}: train for longer")
        return pages

    def _decode(
        self,
        codes: np.ndarray,
        sizes: np.ndarray,
        rng: np.random.Generator,
        postprocess: bool,
        label: int | None,
    ) -> list[Layout]:
        noise = torch.Generator().manual_seed(int(rng.integers(2**63)))
        with torch.inference_mode():
            latents = torch.from_numpy(codes).float()
            drafts = self.network.decode(latents, page_conditions(sizes), self.max_boxes, noise)
        nests = np.array([[[a, b] in self.nested for b in self.classes] for a in self.classes])
        boxes, labels, mask = clean_up(drafts, self.min_sizes, nests) if postprocess else drafts
        mask = mask & self.prior.class_weights.any(1)[labels]  # Never a class that was not seen.
        boxes = boxes * np.tile(sizes, 2)[:, None]
        usable = (mask if label is None else mask & (labels == label)).any(1)
        widths, heights = sizes.T.tolist()
        return [
            Layout(boxes[i, mask[i]], labels[i, mask[i]], widths[i], heights[i])
            for i in np.flatnonzero(usable)
        ]
