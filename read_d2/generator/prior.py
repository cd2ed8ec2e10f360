"""The distribution that latent codes and page sizes are drawn from."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from read_d2.pages.layout import Layout

_MAX_SIZES = 64
_PAGES_PER_COMPONENT = 20  # With fewer, a component would stand for single training pages.


@dataclass(frozen=True)
class Prior:
    """A Gaussian mixture over latent codes.

    Attributes:
        means: (components, latent)
        factors: (components, latent, latent) Cholesky factors of the covariances.
        weights: (components,) training pages in each component.
        class_weights: (classes, components) those of them that hold each class.
        size_weights: (components, sizes) those of them that are nearest to each page size.
        page_sizes: (sizes, 2) widths and heights.
    """

    means: np.ndarray
    factors: np.ndarray
    weights: np.ndarray
    class_weights: np.ndarray
    size_weights: np.ndarray
    page_sizes: np.ndarray

    @classmethod
    def fit(
        cls, codes: np.ndarray, pages: Sequence[Layout], classes: int, components: int, seed: int
    ) -> "Prior":
        """Fit to (draws, pages, latent) posterior draws. No components: the standard normal."""
        latent = codes.shape[2]
        means, factors = np.zeros((1, latent)), np.eye(latent)[None]
        members = np.ones((len(pages), 1))
        if components:
            from sklearn.exceptions import ConvergenceWarning  # Sampling needs no scikit-learn.
            from sklearn.mixture import GaussianMixture

            components = min(components, max(1, len(pages) // _PAGES_PER_COMPONENT))
            mixture = GaussianMixture(components, reg_covar=1e-3, random_state=seed)
            flat = codes.reshape(-1, latent).astype(float)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                mixture.fit(flat)
            means, factors = mixture.means_, np.linalg.cholesky(mixture.covariances_)
            members = mixture.predict_proba(flat).reshape(*codes.shape[:2], -1).mean(0)
        holds = np.array([np.bincount(page.labels, minlength=classes) > 0 for page in pages])
        page_sizes, nearest = _typical_sizes(pages)
        size_weights = members.T @ np.eye(len(page_sizes))[nearest]
        arrays = (means, factors, members.sum(0), holds.T @ members, size_weights, page_sizes)
        return cls(*(array.astype(np.float32) for array in arrays))

    def sample(
        self, count: int, rng: np.random.Generator, label: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw codes and page sizes, from the components of pages with ``label`` if it is given."""
        weights = (self.weights if label is None else self.class_weights[label]).astype(float)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        codes = rng.standard_normal((count, self.means.shape[1]), np.float32)
        for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            codes[chosen == component] = mean + codes[chosen == component] @ factor.T
        totals = self.size_weights[chosen].cumsum(1)
        sizes = (totals[:, :-1] <= rng.random((count, 1)) * totals[:, -1:]).sum(1)
        return codes, self.page_sizes[sizes]


def _typical_sizes(pages: Sequence[Layout]) -> tuple[np.ndarray, np.ndarray]:
    """Return real page sizes that span the range of shapes, and each page's nearest in shape."""
    sizes = np.array([(page.width, page.height) for page in pages], float)
    shapes = np.log(sizes[:, 0] / sizes[:, 1])
    ranks = ((np.arange(_MAX_SIZES) + 0.5) * len(pages) / _MAX_SIZES).astype(int)
    picked = np.argsort(shapes, kind="stable")[ranks]
    picked = picked[np.unique(shapes[picked], return_index=True)[1]]
    return sizes[picked], np.abs(shapes[:, None] - shapes[picked]).argmin(1)
