"""The trainer's own hooks: a moving average of the weights, and a schedule in minutes."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch import Tensor, nn

from graphkd_d2.data.loaders import PROGRESS
from read_d2.pages.errors import InputError


class WeightAverage(HookBase):
    """Keeps the average beside the model, and swaps it in for evaluation and checkpoints.

    A checkpoint is written while swapped, so its ``"model"`` is the average for any tool that
    loads it, and this hook's state is the live weights that training resumes from.
    """

    def __init__(self, model: nn.Module, decay: float, span: float) -> None:
        """
        Args:
            span: Until the decay takes over, the average covers about this share of the steps.
        """
        if not (0 <= decay <= 1 and 0 < span <= 1):
            raise InputError(
                "GRAPHKD.SOLVER.WEIGHT_AVERAGE is from 0 to 1, and AVERAGE_SPAN above 0 and at "
                f"most 1, not {decay} and {span}"
            )
        self.decay, self.span = decay, span
        tensors = model.state_dict().items() if decay else ()
        self.live = {name: tensor for name, tensor in tensors if tensor.is_floating_point()}
        self.spare: dict[str, Tensor] = {}  # whichever weights are not in the model

    def before_train(self) -> None:
        self.spare = self.spare or {name: tensor.clone() for name, tensor in self.live.items()}

    def after_step(self) -> None:
        if self.decay:
            share = max(1 - self.decay, 1 / (self.span * self.trainer.iter + 1))
            torch._foreach_lerp_(list(self.spare.values()), list(self.live.values()), share)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the model has the averaged weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def state_dict(self) -> dict[str, Tensor]:
        return self.spare

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.spare = {name: state[name].to(tensor) for name, tensor in self.live.items()}
        self._swap()

    def _swap(self) -> None:
        for name, spare in self.spare.items():
            live = self.live[name].clone()
            self.live[name].copy_(spare)
            spare.copy_(live)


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
        factor = warm + (1 - warm) * solver.WARMUP_FACTOR
        factor *= (1 + math.cos(math.pi * progress)) / 2
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = factor * group.get("initial_lr", solver.BASE_LR)
        logged = {"lr": factor * solver.BASE_LR, PROGRESS: progress}
        self.trainer.storage.put_scalars(smoothing_hint=False, **logged)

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
