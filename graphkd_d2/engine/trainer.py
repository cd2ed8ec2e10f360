"""The trainer of teachers, baselines and students."""

import logging
import zlib
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from detectron2.config import CfgNode
from detectron2.engine import DefaultTrainer, defaults, hooks
from detectron2.evaluation import DatasetEvaluator, verify_results
from detectron2.utils import comm
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from graphkd_d2.data import loaders as data
from graphkd_d2.distill.teacher import Teacher, distils
from graphkd_d2.engine import optimizer
from graphkd_d2.engine.checkpoint import (
    Checkpointer,
    claim,
    last_checkpoint,
    record_config,
    require_no_run,
)
from graphkd_d2.engine.hooks import Clock, WeightAverage
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.evaluation import evaluators as evaluation
from read_d2.pages.errors import InputError


class Trainer(DefaultTrainer):
    """``DefaultTrainer`` with a weight average, a best checkpoint, a clock and CPU processes.

    It stands where ``DefaultTrainer`` would, and its builders and hooks are overridden in the same
    way. It checks the datasets, and writes their classes into the config that it is given, which
    so serves ``DefaultPredictor`` afterwards.

    Attributes:
        results: The last evaluation.
    """

    checkpointer: Checkpointer
    max_iter: Any

    def __init__(self, cfg: CfgNode) -> None:
        if cfg.SOLVER.AMP.ENABLED:
            raise InputError("SOLVER.AMP is not used: GRAPHKD.SOLVER.BF16 mixes precisions")
        if cfg.SOLVER.IMS_PER_BATCH % comm.get_world_size() and not cfg.SOLVER.REFERENCE_WORLD_SIZE:
            raise InputError("SOLVER.IMS_PER_BATCH must be a multiple of the number of processes")
        if cfg.TEST.PRECISE_BN.ENABLED:
            raise InputError("TEST.PRECISE_BN is not used: the weight average covers BatchNorm too")
        self._claim, self._may_continue = claim(cfg.OUTPUT_DIR), False
        prepare_run(cfg)
        if distils(cfg):
            Teacher.from_config(cfg).load()
        self.results: dict[str, Any] = {}
        # DefaultTrainer has no method to override here, and its function knows only GPUs.
        with patch.object(defaults, "create_ddp_model", _distributed):
            super().__init__(cfg)
        self.checkpointer.model.register_forward_hook(_require_finite)

    def resume_or_load(self, resume: bool = True) -> None:
        super().resume_or_load(resume)
        self._may_continue = resume
        if len(set(comm.all_gather(self.start_iter))) > 1:
            raise InputError(
                f"the machines see different checkpoints in {self.cfg.OUTPUT_DIR}: share the "
                "folder, or copy it from the first machine"
            )

    def train(self) -> dict[str, Any]:
        """Train, and return the last evaluation. An earlier run is continued or left alone."""
        if not self._may_continue:
            require_no_run(self.cfg.OUTPUT_DIR)
        self._may_continue = True
        record_config(self.cfg)
        try:
            self._run_steps()
        finally:
            self._claim.release(force=True)
        if self.cfg.TEST.EXPECTED_RESULTS and comm.is_main_process():
            verify_results(self.cfg, self.results)
        return self.results

    def _run_steps(self) -> None:
        """Detectron2's loop, except that the clock may move ``max_iter``."""
        self.iter = self.start_iter
        logging.getLogger("detectron2").info("Starting training from iteration %d", self.iter)
        with EventStorage(self.start_iter) as self.storage:
            self.before_train()
            try:
                while self.iter < self.max_iter:
                    self.before_step()
                    self.run_step()
                    self.after_step()
                    self.iter += 1
            finally:
                self.after_train()

    def build_hooks(self) -> list[hooks.HookBase | None]:
        """Also makes the weight average, and the checkpointer that saves it."""
        main, period = comm.is_main_process(), self.cfg.SOLVER.CHECKPOINT_PERIOD
        node, model = self.cfg.GRAPHKD.SOLVER, self.checkpointer.model
        self.average = WeightAverage(model, node.WEIGHT_AVERAGE, node.AVERAGE_SPAN)
        parts = self.checkpointer.checkpointables
        if "state_dict" not in vars(DefaultTrainer):  # Detectron2 0.6 forgets the optimiser
            parts["optimizer"] = self.optimizer
        self.checkpointer = Checkpointer(model, self.cfg, self.average.applied, **parts)
        if node.MINUTES:
            self.max_iter = None  # The clock sets it, and the log then shows no time of arrival.
        kept = node.KEPT_CHECKPOINTS or None
        return [
            hooks.IterationTimer(),
            Clock(self.cfg) if node.MINUTES else hooks.LRScheduler(),
            self.average,
            _PeriodicCheckpointer(self.checkpointer, period, max_to_keep=kept) if main else None,
            _EvalHook(self.cfg.TEST.EVAL_PERIOD, self._evaluate),
            hooks.PeriodicWriter(self.build_writers(), period=20) if main else None,
        ]

    def _evaluate(self) -> dict[str, Any]:
        """Score the averaged weights, and keep them if their first box AP is the best so far."""
        names = self.cfg.DATASETS.TEST
        with self.average.applied():
            self.results = self.test(self.cfg, self.checkpointer.model)
            if names and comm.is_main_process():
                first = self.results[names[0]] if len(names) > 1 else self.results
                score = first.get("bbox", {}).get("AP", float("nan"))
                facts = {"score_threshold": first["f1"]["threshold"]} if "f1" in first else {}
                step = min(self.iter, self.max_iter - 1)
                self.checkpointer.save_if_best(score, iteration=step, **facts)
        return self.results

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
        return optimizer.build_optimizer(cfg, model)

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Any:
        cfg = cfg.clone()  # Detectron2's main branch seeds some samplers from the config
        if cfg.SEED < 0:
            cfg["SEED"] = int(comm.shared_random_seed())
        elif last := last_checkpoint(cfg.OUTPUT_DIR):
            # A resumed run would otherwise be shown its first pages again.
            cfg["SEED"] = zlib.crc32(f"{cfg.SEED} {last.name}".encode()) // 2
            seed_all_rng(cfg.SEED + comm.get_rank())
        return data.build_train_loader(cfg)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Any:
        return data.build_test_loader(cfg, dataset_name)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        folder = Path(cfg.OUTPUT_DIR, "inference")
        if len(cfg.DATASETS.TEST) > 1:
            folder /= str(list(cfg.DATASETS.TEST).index(dataset_name))
        return evaluation.build_evaluator(dataset_name, str(folder))


class _PeriodicCheckpointer(hooks.PeriodicCheckpointer):
    def after_step(self) -> None:
        self.max_iter = self.trainer.max_iter
        super().after_step()


class _EvalHook(hooks.EvalHook):
    def after_train(self) -> None:
        if self.trainer.iter >= self.trainer.max_iter:  # and not if the last step failed
            super().after_train()


def _distributed(model: nn.Module, **_: Any) -> nn.Module:
    if comm.get_world_size() == 1:
        return model
    devices = [comm.get_local_rank()] if model.device.type == "cuda" else None
    # A stock pyramid can have levels that no head reads.
    return DistributedDataParallel(model, device_ids=devices, find_unused_parameters=True)


def _require_finite(model: nn.Module, inputs: tuple, losses: dict[str, Tensor]) -> None:
    if model.training and not torch.isfinite(sum(losses.values(), torch.tensor(0.0))):
        names = [name for name, loss in losses.items() if not torch.isfinite(loss)]
        pages = [page.get("file_name") for page in inputs[0]]
        raise FloatingPointError(
            f"{', '.join(names)} turned non-finite on the pages {pages}. The checkpoints are "
            "sound: lower SOLVER.BASE_LR or that loss's weight, and start from the last one."
        )
