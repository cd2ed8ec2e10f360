"""Lets Detectron2's unmodified ``train_net.py`` run our configs.

That script hard-codes SGD, its mapper and its evaluator, so the environment hook wraps the few
functions that build them. Each wrapper passes any other architecture's run straight through.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

from detectron2 import engine, evaluation
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.engine import DefaultTrainer
from detectron2.utils import comm

from graphkd_d2.distill.rcnn import GraphKDRCNN
from graphkd_d2.distill.teacher import remove_teacher
from graphkd_d2.engine.checkpoint import BEST, Checkpointer, last_checkpoint
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.evaluation.evaluators import build_evaluator
from read_d2.pages.errors import InputError


@cache
def install() -> None:
    """Wrap, once. Only :func:`graphkd_d2.setup_environment` calls this."""
    for name in ("build_model", "build_optimizer", "build_train_loader", "build_test_loader"):
        setattr(DefaultTrainer, name, _builder(name))
    DefaultTrainer.build_hooks = _with_atomic_checkpoints(DefaultTrainer.build_hooks)
    engine.default_setup = _with_prepared_run(engine.default_setup)
    evaluation.COCOEvaluator = _COCOEvaluator


def _is_ours(cfg: Any) -> bool:
    return isinstance(cfg, CfgNode) and GraphKDRCNN.__name__ == cfg.MODEL.META_ARCHITECTURE


def _builder(name: str) -> Any:
    stock, ours = (getattr(trainer, name).__func__ for trainer in (DefaultTrainer, Trainer))

    @wraps(stock)
    def build(cls: type, cfg: CfgNode, *args: Any, **kwargs: Any) -> Any:
        if not _is_ours(cfg):
            return stock(cls, cfg, *args, **kwargs)
        if not cfg.GRAPHKD.CLASS_NAMES:  # a script that has not called default_setup
            prepare_run(cfg)
        for dataset_name in cfg.DATASETS.TEST:
            MetadataCatalog.get(dataset_name).scored_by_graphkd = True
        return ours(cls, cfg, *args, **kwargs)

    return classmethod(build)


def _with_atomic_checkpoints(stock: Callable[[Any], list]) -> Callable[[Any], list]:
    @wraps(stock)
    def build_hooks(self: DefaultTrainer) -> list:
        if _is_ours(self.cfg):
            if self.cfg.GRAPHKD.SOLVER.MINUTES:
                raise InputError(
                    "this script counts steps: set GRAPHKD.SOLVER.MINUTES 0.0 and SOLVER.MAX_ITER"
                )
            self.checkpointer = Checkpointer.for_trainer(self)
            # This trainer keeps no best, and export would prefer an earlier run's to its last.
            if comm.is_main_process() and (best := Path(self.cfg.OUTPUT_DIR, BEST)).exists():
                best.rename(best.with_stem(f"model_best_until_{time.strftime('%Y%m%d_%H%M%S')}"))
        return stock(self)

    return build_hooks


def _with_prepared_run(stock: Callable[..., None]) -> Callable[..., None]:
    @wraps(stock)
    def default_setup(cfg: Any, args: Namespace) -> None:
        if not _is_ours(cfg):
            return stock(cfg, args)
        eval_only = getattr(args, "eval_only", False)
        if eval_only:
            if getattr(args, "resume", False) and (last := last_checkpoint(cfg.OUTPUT_DIR)):
                cfg.MODEL["WEIGHTS"] = str(last)
            if not cfg.MODEL.WEIGHTS:
                raise InputError("--eval-only needs MODEL.WEIGHTS, or --resume and a checkpoint")
        keep_freed_memory()
        prepare_run(cfg, training=not eval_only)
        stock(cfg, args)
        if eval_only:
            remove_teacher(cfg)

    return default_setup


class _COCOEvaluator(evaluation.COCOEvaluator):
    """Detectron2's class, except on the test sets of our runs."""

    def __new__(
        cls, dataset_name: str = "", *args: Any, output_dir: str | None = None, **kwargs: Any
    ) -> Any:
        plain = cls is _COCOEvaluator and dataset_name and not args and not kwargs
        if plain and MetadataCatalog.get(dataset_name).get("scored_by_graphkd"):
            return build_evaluator(dataset_name, output_dir)
        return super().__new__(cls)
