"""What both forms of the recursive VAE share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from read_d2.generator.batch import Batch
from read_d2.generator.hierarchy import Reference, Relation


class Drafts(NamedTuple):
    """Decoded pages: (pages, leaves, 4) unit boxes, their labels, and which of them exist."""

    boxes: np.ndarray
    labels: np.ndarray
    mask: np.ndarray


class RecursiveVAE(nn.Module, ABC):
    """Folds a hierarchy into a latent code, and unfolds a code into a page."""

    reference: ClassVar[Reference]

    @abstractmethod
    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the mean and log variance of each page's code, both (pages, latent)."""

    @abstractmethod
    def reconstruction_losses(self, batch: Batch, latents: Tensor) -> dict[str, Tensor]:
        """Return ``leaf``, ``position`` and ``classifier`` (Eq. 4 to 6), summed over the batch."""

    @abstractmethod
    def decode(
        self, latents: Tensor, conditions: Tensor, max_boxes: int, rng: torch.Generator
    ) -> Drafts:
        """Unfold each code into 1 to ``max_boxes`` boxes."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the four losses of Eq. 3, summed over the batch."""
        mean, log_variance = self.encode(batch)
        latents = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return self.reconstruction_losses(batch, latents) | {"kl": kl}


class PerRelation(nn.Module):
    """One module for each relation. Every row goes through that of its own relation."""

    def __init__(self, build: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.each = nn.ModuleList(build() for _ in Relation)

    def forward(self, rows: Tensor, relations: Tensor) -> Tensor:
        order = relations.argsort(stable=True)
        groups = rows.index_select(0, order).split(relations.bincount().tolist())
        results = [module(g) for module, g in zip(self.each, groups, strict=False) if len(g)]
        return torch.cat(results).index_select(0, order.argsort())


def choose(weights: Tensor, rng: torch.Generator) -> Tensor:
    """Draw one column from each row of non-negative weights; much faster than ``multinomial``."""
    totals = weights.cumsum(1)
    marks = torch.rand(len(totals), 1, generator=rng) * totals[:, -1:]
    return (totals[:, :-1] <= marks).sum(1)
