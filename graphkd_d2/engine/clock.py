"""A schedule in minutes rather than steps."""

import math
import sys
import time

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm

from graphkd_d2.data.loaders import PROGRESS
from read_d2.pages.errors import InputError


class Clock(HookBase):
    """Lets the learning rate fall with the time spent, and ends the run when that is up.

    The run so ends on time and fully annealed, even if the machine's load changes. The time
    spent is in each checkpoint, and the time between a kill and ``--resume`` does not count.
    """

    def __init__(self, cfg: CfgNode) -> None:
        self.solver, self.seconds = cfg.SOLVER, 60 * cfg.GRAPHKD.SOLVER.MINUTES
        if not 0 < self.seconds < math.inf or self.solver.LR_SCHEDULER_NAME != "WarmupCosineLR":
            raise InputError(
                "GRAPHKD.SOLVER.MINUTES needs a positive number, and SOLVER.LR_SCHEDULER_NAME "
                "WarmupCosineLR"
            )
        self.spent = 0.0

    def before_train(self) -> None:
        self._origin = time.monotonic() - self.spent
        self._stop_at(self.trainer.start_iter)

    def before_step(self) -> None:
        solver, progress = self.solver, self.spent / self.seconds
        warm = min(self.trainer.iter / solver.WARMUP_ITERS, 1) if solver.WARMUP_ITERS else 1
        rate = solver.BASE_LR * (warm + (1 - warm) * solver.WARMUP_FACTOR)
        rate *= (1 + math.cos(math.pi * progress)) / 2
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = rate
        self.trainer.storage.put_scalars(smoothing_hint=False, lr=rate, **{PROGRESS: progress})

    def after_step(self) -> None:
        # All processes follow the first one's clock, and so stop at the same step.
        self.spent = comm.all_gather(time.monotonic() - self._origin)[0]
        self._stop_at(self.trainer.iter + 1)

    def _stop_at(self, step: int) -> None:
        self.trainer.max_iter = step if self.spent >= self.seconds else sys.maxsize

    def state_dict(self) -> dict[str, float]:
        return {"spent": self.spent}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.spent = state["spent"]
