"""Choosing the stages, and sharing the time between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphkd_d2.fit.request import Request
from read_d2.pages.layout import Collection

ZOO_SIZE = 700
"""The long side at which the zoo's student sees a page."""
# Budgets in steps of the student alone. The real pages are used up after so many steps for each.
AMPLE_FROM, AMPLE_STEPS_A_PAGE, DISTIL_FROM = 1200, 15, 50_000
# Shares of the time that is left when the stage begins.
COPYING_SHARE, GENERATOR_SHARE, TEACHER_SHARE, LABELLING_SHARE = 0.08, 0.06, 0.4, 0.1
DISTILLED_STEP = 2
"""What a step of the teacher, or of the distilled student, costs in steps of the student alone."""
_CPU_STEP = 0.2  # export and scoring run on the CPU, however fast a GPU trains
# The pixels that thin blocks should have, and the long side that this may lead to.
_THINNEST, _LARGEST = 7, 1400
_AMPLE_THINNEST, _AMPLE_LARGEST = 12, 896


class Costs(NamedTuple):
    """Measured seconds.

    Attributes:
        step: Of the student alone, at the size asked for or else at :func:`input_size`.
        decoding: Of all the validation pages.
    """

    step: float
    decoding: float


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        ample: Whether the time outlasts the real pages. More steps on them alone would overfit.
        size: The long side at which the models see a page.
        step_seconds: For a step of the student alone, at that size.
        closing_seconds: Kept back for the last evaluation, the export and the report.
    """

    synthetic: bool
    distil: bool
    ample: bool
    size: int
    step_seconds: float
    closing_seconds: float


def make_plan(
    request: Request,
    seconds: float,
    costs: Costs,
    train: Collection,
    val_pages: int,
    paintable: bool,
) -> Plan:
    """The stages that ``seconds`` afford, unless the request says otherwise.

    Args:
        paintable: Whether painted pages can look like the user's.
    """
    steps, distil = seconds / costs.step, request.distil
    if distil is None:
        distil = steps >= DISTIL_FROM or bool(request.unlabelled)
    if distil:
        steps *= (1 - TEACHER_SHARE) / DISTILLED_STEP
    ample = steps >= max(AMPLE_FROM, AMPLE_STEPS_A_PAGE * len(train.pages))
    synthetic = (paintable and ample) if request.synthetic is None else request.synthetic
    size = timed = request.size or input_size(train)
    if ample and not request.size:
        size = max(timed, round(min(_AMPLE_THINNEST / _thinness(train), _AMPLE_LARGEST)))
    step_seconds = costs.step * (size / timed) ** 2
    cpu_step = max(step_seconds, _CPU_STEP * (size / ZOO_SIZE) ** 2)
    # Scoring a page costs about a fifth of a step, or a third for the teacher. The last evaluation,
    # the export's two and the report each decode it.
    closing = 10 + cpu_step * (40 + val_pages * (1 if distil else 0.6))
    closing += costs.decoding * (5 if distil else 4)
    return Plan(synthetic, distil, ample, size, step_seconds, closing)


def input_size(pages: Collection) -> int:
    """The least long side: the zoo's, or more if a fifth of the blocks would be too thin."""
    stored = np.median([max(page.width, page.height) for page in pages.pages])
    return round(max(min(_THINNEST / _thinness(pages), stored, _LARGEST), ZOO_SIZE))


def _thinness(pages: Collection) -> float:
    """The share of a page's long side that a fifth of the blocks are thinner than."""
    thickness = [
        (page.boxes[:, 2:] - page.boxes[:, :2]).min(axis=1) / max(page.width, page.height)
        for page in pages.pages
    ]
    return max(float(np.quantile(np.concatenate(thickness), 0.2)), 1e-6)
