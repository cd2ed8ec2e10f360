"""Choosing the stages, and sharing the time between them."""

from dataclasses import dataclass

import numpy as np

from graphkd_d2.fit.request import Request
from read_d2.layout import Collection

ZOO_SIZE = 700
"""The long side at which the zoo's student sees a page."""
# The least budgets for a stage, in steps of the student alone. Painted pages add nothing until the
# real ones are used up, so they also wait for so many steps for each training page.
SYNTHETIC_FROM, SYNTHETIC_STEPS_A_PAGE, DISTIL_FROM = 2000, 15, 20_000
# Shares of the time that is left when the stage begins.
COPYING_SHARE, GENERATOR_SHARE, TEACHER_SHARE, LABELLING_SHARE = 0.08, 0.06, 0.4, 0.1
_CPU_STEP = 0.2  # export and scoring run on the CPU, however fast a GPU trains
_THINNEST, _LARGEST = 7, 1400


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        step_seconds: Measured, for a step of the student alone.
        closing_seconds: Kept back for the last evaluation, the export and the report.
    """

    synthetic: bool
    distil: bool
    step_seconds: float
    closing_seconds: float


def make_plan(
    request: Request, seconds: float, step_seconds: float, pages: tuple[int, int], paintable: bool
) -> Plan:
    """The stages that ``seconds`` afford, unless the request says otherwise.

    Args:
        pages: How many there are for training and for validation.
        paintable: Whether painted pages can look like the user's.
    """
    steps, (train_pages, val_pages) = seconds / step_seconds, pages
    synthetic = request.synthetic
    if synthetic is None:
        synthetic = paintable and steps >= max(SYNTHETIC_FROM, SYNTHETIC_STEPS_A_PAGE * train_pages)
    distil = request.distil
    if distil is None:
        distil = steps >= DISTIL_FROM or bool(request.unlabelled)
    # Scoring a page costs about a fifth of a step, or a third for the teacher.
    closing = 10 + max(step_seconds, _CPU_STEP) * (40 + val_pages * (1 if distil else 0.6))
    return Plan(synthetic, distil, step_seconds, closing)


def input_size(pages: Collection) -> int:
    """The student's long side: the zoo's, or more if a fifth of the blocks would be too thin."""
    thickness = np.concatenate(
        [
            (page.boxes[:, 2:] - page.boxes[:, :2]).min(axis=1) / max(page.width, page.height)
            for page in pages.pages
        ]
    )
    needed = _THINNEST / max(np.quantile(thickness, 0.2), 1e-6)
    stored = np.median([max(page.width, page.height) for page in pages.pages])
    return round(max(min(needed, stored, _LARGEST), ZOO_SIZE))
