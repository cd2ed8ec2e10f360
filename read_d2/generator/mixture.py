"""The distribution of one edge: logistic components at its anchors, cut off at its bounds."""

import torch
from torch import Tensor
from torch.nn import functional as F

from read_d2.generator.anchors import Anchors
from read_d2.generator.network import choose

_MIN_SCALE = 2e-4


class EdgeMixture:
    """Built from (n, 3 * anchors) network outputs: weights, offsets and scales."""

    def __init__(self, outputs: Tensor, anchors: Anchors) -> None:
        logits, offsets, scales = outputs.chunk(3, 1)
        self._least = anchors.least
        self._log_weights = logits.log_softmax(1)
        self._means = anchors.positions + anchors.spreads * offsets
        self._scales = _MIN_SCALE + anchors.spreads / 2 * scales.clamp(-8, 4).exp()

    def log_density(self, values: Tensor) -> Tensor:
        """Return (n,) for (n,) values."""
        distances = ((values[:, None] - self._means) / self._scales).abs()
        # Bounded, because exponentials that underflow are many times slower.
        tails = 2 * F.softplus(-distances.clamp(max=30))
        terms = self._log_weights - distances - tails - self._scales.log()
        terms = torch.maximum(terms, terms.detach().amax(1, keepdim=True) - 30)
        low, high = self._cumulative_at_bounds(self._scales)
        mass = (self._log_weights.exp() * (high - low)).sum(1)
        return terms.logsumexp(1) - (mass + 1e-3).log()

    def sample(self, temperature: float, rng: torch.Generator) -> Tensor:
        """Draw (n,) values, nearer to the likeliest anchors at a temperature below 1."""
        scales = self._scales * temperature
        low, high = self._cumulative_at_bounds(scales)
        chosen = choose((self._log_weights / temperature).softmax(1) * (high - low), rng)[:, None]
        mean, scale, low, high = (x.gather(1, chosen) for x in (self._means, scales, low, high))
        quantile = low + (high - low) * torch.rand(low.shape, generator=rng)
        return torch.maximum((mean + scale * quantile.logit(1e-6)).clamp(max=1), self._least)[:, 0]

    def _cumulative_at_bounds(self, scales: Tensor) -> tuple[Tensor, Tensor]:
        low, high = (((x - self._means) / scales).clamp(-20, 20) for x in (self._least, 1))
        return low.sigmoid(), high.sigmoid()
