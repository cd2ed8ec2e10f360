"""One page's graph of region features (sections 3.1 to 3.4 of the paper)."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional as F


def cosine_edges(nodes: Tensor, groups: Tensor | None = None) -> Tensor:
    """Equation 1: the cosine similarity of every pair of (n, D) nodes.

    Args:
        groups: (m, n) from :func:`group_nodes`. The edges are then those of the groups' means.
    """
    products = nodes @ nodes.T
    if groups is not None:
        products = groups @ products @ groups.T
    scale = products.diagonal().clamp(min=1e-12).rsqrt()
    return scale[:, None] * products * scale


def cell_correlation(regions: Tensor) -> Tensor:
    """The mean Pearson correlation between two different cells of each (n, cells, C) region."""
    count = regions.shape[1]
    cells = F.normalize(regions - regions.mean(dim=2, keepdim=True), dim=2)
    all_pairs = cells.sum(dim=1).square().sum(dim=1)
    return (all_pairs - cells.square().sum(dim=(1, 2))) / max(count * (count - 1), 1)


def index_nodes(teacher_logits: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """Algorithm 1: (n,) flags on the nodes that the teacher finds hard to classify."""
    return F.cross_entropy(teacher_logits, labels, reduction="none") > threshold


def group_nodes(teacher_nodes: Tensor, mergeable: Tensor, distance: float) -> Tensor:
    """Merge nodes that a chain of edges shorter than ``distance`` connects.

    Args:
        teacher_nodes: (n, D).
        mergeable: (n,) flags. Every other node is a group of its own.

    Returns:
        (m, n) weights, each row averaging the nodes of one group.
    """
    near = (1 - cosine_edges(teacher_nodes) < distance) & mergeable & mergeable[:, None]
    count, components = connected_components(near.cpu().numpy(), directed=False)
    groups = teacher_nodes.new_tensor(components == np.arange(count)[:, None])
    return groups / groups.sum(dim=1, keepdim=True)
