#!/usr/bin/env python
"""Train or evaluate a teacher, a baseline or a student. The flags are Detectron2's."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from detectron2.engine import default_argument_parser
from torch.multiprocessing import ProcessExitedException

import graphkd_d2
from graphkd_d2.engine.device import pick_device
from graphkd_d2.engine.launch import launch
from graphkd_d2.engine.run import command_config, run
from read_d2.pages.errors import InputError

# At the top level, so that spawned processes register too.
graphkd_d2.register()


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, FloatingPointError, ProcessExitedException) as error:
        sys.exit(f"train_net.py: {error}")


def main(args: Namespace) -> None:
    with plain_errors():
        run(args)


if __name__ == "__main__":
    args = default_argument_parser().parse_args()
    with plain_errors():
        launch(main, args, pick_device(command_config(args).MODEL.DEVICE))
