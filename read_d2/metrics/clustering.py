"""Spectral clustering of pages by DocSim, which the paper uses to split a mixed collection."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from read_d2.metrics.pairs import docsim_matrix
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout

MAX_PAGES = 5000
"""Every pair of pages is matched, so time and memory grow with the square of their number."""


def cluster(
    pages: Sequence[Layout], groups: int, normalised: bool = True, seed: int = 0
) -> NDArray[np.int64]:
    """Return each page's group, from 0 to ``groups - 1``."""
    if len(pages) > MAX_PAGES:
        raise InputError(f"cannot cluster {len(pages)} pages: the limit is {MAX_PAGES}")
    if not 1 <= groups <= len(pages):
        raise InputError(f"cannot split {len(pages)} pages into {groups} groups")
    if groups in (1, len(pages)):
        return np.arange(len(pages)) % groups

    from sklearn.cluster import spectral_clustering  # Slow to import, and needed only here.

    # The floor keeps the graph connected when pages share no class.
    affinity = docsim_matrix(pages, normalised=normalised) + 1e-6
    return spectral_clustering(affinity, n_clusters=groups, random_state=seed).astype(np.int64)
