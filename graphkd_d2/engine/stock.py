"""Lets Detectron2's unmodified ``train_net.py`` run our configs.

That script hard-codes its trainer and its evaluator, so the environment hook steps in where they
are made. Any other architecture's run passes straight through.
"""

from argparse import Namespace
from typing import Any

from detectron2 import engine, evaluation
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.engine import DefaultTrainer, defaults

from graphkd_d2.distill.rcnn import GraphKDRCNN
from graphkd_d2.distill.teacher import remove_teacher
from graphkd_d2.engine.checkpoint import last_checkpoint, require_no_run
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.evaluation.evaluators import build_evaluator
from read_d2.pages.errors import InputError

_stock_test_loader = DefaultTrainer.build_test_loader


def install() -> None:
    """Step in. Only :func:`graphkd_d2.setup_environment` calls this."""
    DefaultTrainer.__new__ = staticmethod(_new_trainer)
    DefaultTrainer.build_test_loader = staticmethod(_build_test_loader)
    engine.default_setup = _default_setup
    evaluation.COCOEvaluator = _COCOEvaluator


def _is_ours(cfg: Any) -> bool:
    return isinstance(cfg, CfgNode) and GraphKDRCNN.__name__ == cfg.MODEL.META_ARCHITECTURE


def _new_trainer(cls: type, cfg: Any = None, *args: Any, **kwargs: Any) -> DefaultTrainer:
    """Put our trainer between the script's class and ``DefaultTrainer``."""
    if _is_ours(cfg) and not issubclass(cls, Trainer):
        cls = Trainer if cls is DefaultTrainer else type(cls.__name__, (cls, Trainer), {})
    return object.__new__(cls)


def _build_test_loader(cfg: CfgNode, dataset_name: str) -> Any:
    """For ``--eval-only``, which makes no trainer."""
    return (Trainer.build_test_loader if _is_ours(cfg) else _stock_test_loader)(cfg, dataset_name)


def _default_setup(cfg: Any, args: Namespace) -> None:
    if not _is_ours(cfg):
        return defaults.default_setup(cfg, args)
    eval_only, resume = getattr(args, "eval_only", False), getattr(args, "resume", None)
    if eval_only and resume and (last := last_checkpoint(cfg.OUTPUT_DIR)):
        cfg.MODEL["WEIGHTS"] = str(last)
    if eval_only and not cfg.MODEL.WEIGHTS:
        raise InputError("--eval-only needs MODEL.WEIGHTS, or --resume and a checkpoint")
    if not eval_only and resume is False:
        require_no_run(cfg.OUTPUT_DIR)
    keep_freed_memory()
    prepare_run(cfg, training=not eval_only)
    defaults.default_setup(cfg, args)
    if eval_only:
        remove_teacher(cfg)


class _COCOEvaluator(evaluation.COCOEvaluator):
    """Detectron2's class, except on the test sets of our runs."""

    def __new__(
        cls, dataset_name: str = "", *args: Any, output_dir: str | None = None, **kwargs: Any
    ) -> Any:
        plain = cls is _COCOEvaluator and dataset_name and not args and not kwargs
        if plain and MetadataCatalog.get(dataset_name).get("scored_by_graphkd"):
            return build_evaluator(dataset_name, output_dir)
        return super().__new__(cls)
