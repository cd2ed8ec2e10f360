"""Choosing the stages, and sharing the time between them."""

from dataclasses import dataclass

import numpy as np

from graphkd_d2.fit.inputs import Request
from read_d2.pages.layout import Collection

ZOO_SIZE = 700
"""The long side at which the zoo's student sees a page."""
# In steps of the student alone: a long budget, in all and for each page; and one for a teacher.
LONG_FROM, LONG_STEPS_A_PAGE, DISTIL_FROM = 1200, 15, 50_000
# Shares of the time that is left when the stage begins.
COPYING_SHARE, GENERATOR_SHARE, TEACHER_SHARE, LABELLING_SHARE = 0.08, 0.06, 0.4, 0.1
DISTILLED_STEP = 2
"""What a step of the teacher, or of the distilled student, costs in steps of the student alone."""
_CPU_STEP = 0.2  # export and scoring run on the CPU, however fast a GPU trains


@dataclass(frozen=True)
class Plan:
    """The stages of a fit, and what they cost.

    Attributes:
        long_budget: Whether so many steps on the real pages alone would overfit.
        size: The long side at which the models see a page.
        step_seconds: For a step of the student alone, at that size.
        closing_seconds: Kept back for the last evaluation, the export and the report.
    """

    synthetic: bool
    distil: bool
    long_budget: bool
    size: int
    step_seconds: float
    closing_seconds: float


def make_plan(
    request: Request,
    train: Collection,
    val_pages: int,
    *,
    seconds: float,
    step: float,
    decoding: float,
    paintable: bool,
) -> Plan:
    """The stages that ``seconds`` afford, unless the request says otherwise.

    Args:
        step: Seconds for a step of the student alone, at the request's size or :func:`input_size`.
        decoding: Seconds to read the images of all the validation pages.
        paintable: Whether painted pages can look like the user's.
    """
    steps, distil = seconds / step, request.distil
    if distil is None:
        distil = steps >= DISTIL_FROM or bool(request.unlabelled)
    if distil:
        steps *= (1 - TEACHER_SHARE) / DISTILLED_STEP
    is_long = steps >= max(LONG_FROM, LONG_STEPS_A_PAGE * len(train.pages))
    synthetic = (paintable and is_long) if request.synthetic is None else request.synthetic
    size = timed = request.size or input_size(train)
    if is_long and not request.size:
        size = max(timed, round(min(12 / _thinness(train), 896)))
    step *= (size / timed) ** 2
    cpu_step = max(step, _CPU_STEP * (size / ZOO_SIZE) ** 2)
    # Scoring a page costs about a fifth of a step, or a third for the teacher. The last evaluation,
    # the export's two and the report each decode it.
    closing = 10 + cpu_step * (40 + val_pages * (1.4 if distil else 0.8))
    return Plan(synthetic, distil, is_long, size, step, closing + decoding * (5 if distil else 4))


def input_size(pages: Collection) -> int:
    """The least long side: the zoo's, or up to 1,400 to make thin blocks 7 pixels thick."""
    stored = np.median([max(page.width, page.height) for page in pages.pages])
    return round(max(min(7 / _thinness(pages), stored, 1400), ZOO_SIZE))


def _thinness(pages: Collection) -> float:
    """The 20th percentile of the blocks' short sides, as a share of their page's long side."""
    thickness = [
        (page.boxes[:, 2:] - page.boxes[:, :2]).min(axis=1) / max(page.width, page.height)
        for page in pages.pages
    ]
    return max(float(np.quantile(np.concatenate(thickness), 0.2)), 1e-6)
