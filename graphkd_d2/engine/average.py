"""An exponential moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from detectron2.engine import HookBase
from torch import Tensor, nn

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
        self.spare: dict[str, Tensor] = {}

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
