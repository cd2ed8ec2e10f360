#!/usr/bin/env python
"""Train or evaluate a teacher, a baseline or a student. The flags are Detectron2's."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser
from detectron2.evaluation import verify_results
from detectron2.utils import comm
from torch.multiprocessing import ProcessExitedException

import graphkd_d2
from graphkd_d2.config_files import override, read_config
from graphkd_d2.engine.launch import launch, pick_device
from graphkd_d2.engine.script import set_up_evaluation, set_up_training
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
    set_up_training(cfg, args)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    trainer.train()


def evaluate(cfg: CfgNode, args: Namespace) -> None:
    set_up_evaluation(cfg, args)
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
    with plain_errors():
        (evaluate if args.eval_only else train)(command_config(args), args)


if __name__ == "__main__":
    args = default_argument_parser().parse_args()
    with plain_errors():
        launch(main, args, pick_device(command_config(args).MODEL.DEVICE))
