"""Lets Detectron2's unmodified scripts run our configs.

They hard-code their trainer, optimiser, loaders and evaluator, so the environment hook steps in
where those are made. Any other architecture's run passes straight through.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, wraps
from os.path import expandvars
from pathlib import Path
from typing import Any

from detectron2 import data, engine, evaluation, solver
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.engine import DefaultTrainer, defaults

from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.distill.rcnn import GraphKDRCNN
from graphkd_d2.engine.checkpoint import last_checkpoint, record_config
from graphkd_d2.engine.script import exported_folder, set_up_evaluation, set_up_training
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.evaluation.evaluators import build_evaluator


@cache
def install() -> None:
    """Step in, once. Only :func:`graphkd_d2.setup_environment` calls this."""
    DefaultTrainer.__new__ = staticmethod(_new_trainer)
    engine.default_setup = _default_setup
    evaluation.COCOEvaluator = _COCOEvaluator
    DatasetCatalog.get = _get_dataset
    # For --eval-only, plain_train_net.py and visualize_data.py, which make no trainer.
    for module in (data, defaults):
        _redirect(module, "build_detection_test_loader", Trainer.build_test_loader, 2)
    _redirect(data, "build_detection_train_loader", Trainer.build_train_loader, 1)
    _redirect(solver, "build_optimizer", Trainer.build_optimizer, 2)


def _is_ours(cfg: Any) -> bool:
    return isinstance(cfg, CfgNode) and GraphKDRCNN.__name__ == cfg.MODEL.META_ARCHITECTURE


def _new_trainer(cls: type, cfg: Any = None, *args: Any, **kwargs: Any) -> DefaultTrainer:
    """Put our trainer between the script's class and ``DefaultTrainer``."""
    if _is_ours(cfg) and not issubclass(cls, Trainer):
        cls = Trainer if cls is DefaultTrainer else type(cls.__name__, (cls, Trainer), {})
    return object.__new__(cls)


def _redirect(module: Any, name: str, ours: Callable[..., Any], arguments: int) -> None:
    """Send calls with our config to ``ours``, unless they bring more, such as their own mapper."""
    stock = getattr(module, name)

    @wraps(stock)
    def build(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != arguments or not _is_ours(args[0]):
            return stock(*args, **kwargs)
        if ours == Trainer.build_train_loader and not args[0].GRAPHKD.CLASS_NAMES:
            prepare_run(args[0])  # The script has not called default_setup.
        return ours(*args)

    setattr(module, name, build)


def _get_dataset(name: str) -> list:
    """Register an annotation file or folder when a script first asks for it as a dataset."""
    if name and name not in DatasetCatalog and Path(expandvars(name)).expanduser().exists():
        prepare_datasets([name])
    return type(DatasetCatalog).get(DatasetCatalog, name)


def _default_setup(cfg: Any, args: Namespace) -> None:
    if getattr(args, "eval_only", False) and (_is_ours(cfg) or exported_folder(args)):
        set_up_evaluation(cfg, args)
    elif _is_ours(cfg):
        set_up_training(cfg, args)
        prepare_run(cfg)
        if not last_checkpoint(cfg.OUTPUT_DIR):
            record_config(cfg)
    else:
        defaults.default_setup(cfg, args)


class _COCOEvaluator(evaluation.COCOEvaluator):
    """Detectron2's class, except on the test sets of our runs."""

    def __new__(
        cls, dataset_name: str = "", *args: Any, output_dir: str | None = None, **kwargs: Any
    ) -> Any:
        plain = cls is _COCOEvaluator and dataset_name and not args and not kwargs
        if plain and MetadataCatalog.get(dataset_name).get("scored_by_graphkd"):
            # plain_train_net.py appends the name to its folder, which a path would lead out of.
            is_path = MetadataCatalog.get(dataset_name).get("named_by_path")
            astray = is_path and str(output_dir).endswith(dataset_name)
            return build_evaluator(dataset_name, None if astray else output_dir)
        return super().__new__(cls)
