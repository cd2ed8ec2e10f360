#!/usr/bin/env python
"""Train or evaluate a teacher, a baseline or a student. The flags are Detectron2's."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser, default_setup
from detectron2.evaluation import verify_results
from detectron2.utils import comm
from torch.multiprocessing import ProcessExitedException

import graphkd_d2
from graphkd_d2.config_files import override, read_config
from graphkd_d2.distill.teacher import remove_teacher
from graphkd_d2.engine.checkpoint import chosen_checkpoint, last_checkpoint, require_no_run
from graphkd_d2.engine.launch import keep_freed_memory, launch, pick_device
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.modeling.weights import load_whole, read_checkpoint
from read_d2.pages.errors import InputError

# At the top level, so that spawned processes register too.
graphkd_d2.register()


def command_config(args: Namespace) -> CfgNode:
    """The config file with the command line's overrides."""
    if not args.config_file:
        raise InputError("--config-file is required")
    cfg = read_config(args.config_file)
    override(cfg, args.opts or [])
    return cfg


def train(cfg: CfgNode, args: Namespace) -> None:
    if not args.resume:
        require_no_run(cfg.OUTPUT_DIR)
    cfg.freeze()
    default_setup(cfg, args)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    trainer.train()


def evaluate(cfg: CfgNode, args: Namespace) -> None:
    """Score the weights on the command line; else the run in OUTPUT_DIR; else the config's."""
    last = last_checkpoint(cfg.OUTPUT_DIR)
    if args.resume and last:
        cfg.MODEL.WEIGHTS = str(last)
    elif not cfg.MODEL.WEIGHTS or (last and "MODEL.WEIGHTS" not in args.opts):
        cfg.MODEL.WEIGHTS = str(chosen_checkpoint(cfg.OUTPUT_DIR))
    prepare_run(cfg, training=False)
    remove_teacher(cfg)
    # The log and the config go beside the results, and leave those of the training as they are.
    logged = cfg.clone()
    logged.OUTPUT_DIR = str(Path(cfg.OUTPUT_DIR, "inference"))
    default_setup(logged, args)
    model = Trainer.build_model(cfg)
    weights = cfg.MODEL.WEIGHTS
    load_whole(model, read_checkpoint(weights, cfg.GRAPHKD.ALLOW_PICKLE), weights)
    results = Trainer.test(cfg, model)
    if comm.is_main_process():
        verify_results(cfg, results)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, FloatingPointError, ProcessExitedException) as error:
        sys.exit(f"train_net.py: {error}")


def main(args: Namespace) -> None:
    keep_freed_memory()
    with plain_errors():
        (evaluate if args.eval_only else train)(command_config(args), args)


if __name__ == "__main__":
    args = default_argument_parser().parse_args()
    with plain_errors():
        launch(main, args, pick_device(command_config(args).MODEL.DEVICE))
