"""The distillation losses of one page. Each is 0 where there is nothing to compare."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

SIGMA_FLOOR = 0.05
TEXT_RATIO_RANGE = (0.1, 1.0)


def _l1(student: Tensor, teacher: Tensor) -> Tensor:
    return (student - teacher).abs().mean(dim=1)


def _l2(student: Tensor, teacher: Tensor) -> Tensor:
    return (student - teacher).square().mean(dim=1)


def _cosine(student: Tensor, teacher: Tensor) -> Tensor:
    # Half the squared distance of unit vectors is 1 - cosine, and is 0 for two zero vectors too.
    return (_unit(student) - _unit(teacher)).square().sum(dim=1) / 2


def _unit(rows: Tensor) -> Tensor:
    return rows * rows.square().sum(dim=1, keepdim=True).clamp(min=1e-12).rsqrt()


def _mahalanobis(student: Tensor, teacher: Tensor) -> Tensor:
    """With a diagonal covariance, which is all that one page can estimate."""
    variance = (teacher - teacher.mean(dim=0)).square().mean(dim=0)
    sigma = variance.sqrt().clamp(min=SIGMA_FLOOR).detach()
    return torch.linalg.vector_norm((student - teacher) / sigma, dim=1) / teacher.shape[1] ** 0.5


# From two (n, D) tensors to (n,) distances, whose scale does not grow with D.
DISTANCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": _l1,
    "l2": _l2,
    "cosine": _cosine,
    "mahalanobis": _mahalanobis,
}


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


def node_losses(
    student: Tensor, teacher: Tensor, is_text: Tensor, distance: str
) -> tuple[Tensor, Tensor]:
    """The mean distance between (n, D) nodes: over the text nodes, and over the others."""
    distances = DISTANCES[distance](student, teacher)
    text, nontext = ((distances * x).sum() / x.sum().clamp(min=1) for x in (is_text, ~is_text))
    return text, nontext


def edge_loss(student: Tensor, teacher: Tensor, distance: str) -> Tensor:
    """The mean distance between (m, m) edges, without the diagonal.

    The cosine distance needs vectors, so it compares each node's row of edges.
    """
    count = len(teacher)
    if count < 2:
        return student.sum() * 0
    # In rows one longer, the diagonal becomes a column. A mask would make a GPU wait for its count.
    student, teacher = (x.flatten()[1:].view(-1, count + 1)[:, :-1] for x in (student, teacher))
    shape = (count, -1) if distance == "cosine" else (-1, 1)
    return DISTANCES[distance](student.reshape(shape), teacher.reshape(shape)).mean()


def text_ratio(is_text: Tensor) -> Tensor:
    """N_nontext / N_text of equation 2, clamped so that a batch of only text still teaches."""
    return ((~is_text).sum() / is_text.sum().clamp(min=1)).clamp(*TEXT_RATIO_RANGE)


def logit_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """KL(teacher || student) of (n, classes) logits, times the temperature squared."""
    student, teacher = ((logits / temperature).log_softmax(dim=1) for logits in (student, teacher))
    divergence = F.kl_div(student, teacher, reduction="none", log_target=True)
    return _mean(divergence.sum(dim=1)) * temperature**2


def feature_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """1 - Pearson correlation of (cells, C) maps, averaged over channels (Cao et al. 2022)."""
    if len(student) < 2:
        return student.sum() * 0
    student, teacher = (
        F.batch_norm(x, None, None, training=True, eps=1e-6) for x in (student, teacher)
    )
    return F.mse_loss(student, teacher) / 2
