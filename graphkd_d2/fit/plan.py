"""Choosing the stages, and sharing the time between them."""

import math
from dataclasses import dataclass

import numpy as np

from graphkd_d2.export import edges
from graphkd_d2.fit.inputs import Request
from read_d2.pages.layout import Collection

# In steps of the student alone: a long budget, in all and for each page; and one for a teacher.
LONG_FROM, LONG_STEPS_A_PAGE, DISTIL_FROM = 1200, 15, 50_000
# Shares of the time that is left when the stage begins.
COPYING_SHARE, GENERATOR_SHARE, TEACHER_SHARE, LABELLING_SHARE = 0.08, 0.06, 0.4, 0.1
UNTIMED_TEACHER_COST = 2
_CPU_STEP, _CPU_STEP_SIZE = 0.2, 700  # export and scoring run on the CPU, however fast a GPU trains


@dataclass(frozen=True)
class Plan:
    """The stages of a fit, and what they cost.

    Attributes:
        long_budget: Whether so many steps on the real pages alone would overfit.
        size: The long side at which the models see a page.
        step_seconds: For a step of the student alone, at that size.
        closing_seconds: Kept back for the last evaluation, the export and the report.
        teacher_cost: What a step of the teacher costs, in steps of the student alone.
    """

    synthetic: bool
    distil: bool
    long_budget: bool
    size: int
    step_seconds: float
    closing_seconds: float
    teacher_cost: float = UNTIMED_TEACHER_COST

    def run_step_seconds(self, role: str) -> float:
        """For a step of the "teacher", or of the "student" under any teacher that it has."""
        if role == "teacher":
            return self.step_seconds * self.teacher_cost
        return self.step_seconds * (_distilled_cost(self.teacher_cost) if self.distil else 1)


def make_plan(
    request: Request,
    train: Collection,
    val_pages: int,
    *,
    size: int,
    seconds: float,
    step: float,
    decoding: float,
    teacher_cost: float = UNTIMED_TEACHER_COST,
    float32: bool = False,
) -> Plan:
    """The stages that ``seconds`` afford, unless the request says otherwise.

    Args:
        size: The request's size, or else :func:`input_size`.
        step: Seconds for a step of the student alone, at that size.
        decoding: Seconds to read the images of all the validation pages.
        float32: Whether the steps lack bfloat16, and so take twice as long beside detection.
    """
    steps, distil = seconds / step, request.distil
    if distil is None:
        distil = steps >= DISTIL_FROM or bool(request.unlabelled)
    if distil:
        steps *= (1 - TEACHER_SHARE) / _distilled_cost(teacher_cost)
    is_long = steps >= _long_budget(len(train.pages))
    synthetic = is_long if request.synthetic is None else request.synthetic
    timed = size
    if is_long and not request.size:
        size = max(timed, round(min(12 / _thinness(train), 896)))
    step *= (size / timed) ** 2
    cpu_step = max(step / 2 if float32 else step, _CPU_STEP * (size / _CPU_STEP_SIZE) ** 2)
    # Detecting on a page costs up to a fifth of a step, and the teacher looks at it too. The last
    # evaluation, the export's four passes and the report each decode it.
    closing = 10 + cpu_step * (40 + val_pages * (1 + 0.3 * teacher_cost if distil else 1))
    closing += decoding * (7 if distil else 6)
    # The edge refiner decodes the training pages, and learns from 300 boxes in the time of a step.
    closing += decoding / val_pages * min(len(train.pages), edges.MAX_PAGES)
    closing += cpu_step * min(int(train.counts().sum()), edges.MAX_BOXES) / 300
    return Plan(synthetic, distil, is_long, size, step, closing, teacher_cost)


def is_outdated(planned: float, actual: float, steps: int, seconds_left: float) -> bool:
    """Whether the plan was made at a busy moment, and it pays to make it and start its run again.

    Args:
        planned, actual: The seconds of a step.
        steps: Those of the run so far, which would be lost.
    """
    return planned > 1.5 * actual and seconds_left > max(60, 5 * steps * actual)


def minutes_needed(plan: Plan, steps: int, pages: int) -> int | None:
    """The minutes of a long budget, if the student's ``steps`` were far too few for its pages."""
    if steps >= max(LONG_FROM / 4, min(pages, DISTIL_FROM) / 2):
        return None
    share = 1 - TEACHER_SHARE if plan.distil else 1
    seconds = min(_long_budget(pages), DISTIL_FROM) * plan.run_step_seconds("student") / share
    return 5 * math.ceil(1.1 * (seconds + plan.closing_seconds) / 300)


def _distilled_cost(teacher_cost: float) -> float:
    """The teacher's forward pass and the losses add about half of its step to the student's."""
    return 1 + teacher_cost / 2


def _long_budget(pages: int) -> int:
    return max(LONG_FROM, LONG_STEPS_A_PAGE * pages)


def input_size(pages: Collection, least: int) -> int:
    """The long side: ``least``, or up to 1,400 to make thin blocks 7 pixels thick."""
    stored = np.median([max(page.width, page.height) for page in pages.pages])
    return round(max(min(7 / _thinness(pages), stored, 1400), least))


def _thinness(pages: Collection) -> float:
    """The 20th percentile of the blocks' short sides, as a share of their page's long side."""
    thickness = [
        (page.boxes[:, 2:] - page.boxes[:, :2]).min(axis=1) / max(page.width, page.height)
        for page in pages.pages
    ]
    return max(float(np.quantile(np.concatenate(thickness), 0.2)), 1e-6)
