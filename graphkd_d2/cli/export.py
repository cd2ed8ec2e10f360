"""``graphkd export``."""

import argparse
from pathlib import Path

import graphkd_d2


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "write a training run's detector as a folder that can be moved"
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.add_argument("run_dir", metavar="RUN_DIR", type=Path, help="the run's OUTPUT_DIR")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="a new or empty folder"
    )
    parser.add_argument(
        "--checkpoint",
        metavar="FILE",
        type=Path,
        help="the weights to export (default: the run's best, or its last if it kept no best)",
    )
    parser.add_argument(
        "--score-threshold",
        metavar="T",
        type=float,
        help="the model's default threshold (default: chosen on the run's test sets)",
    )
    either = parser.add_mutually_exclusive_group().add_argument
    either("--no-onnx", action="store_true", help="leave out the ONNX file")
    either(
        "--int8",
        action="store_true",
        help="quantise it, if the run's test set loses at most 0.5 AP",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    graphkd_d2.register()
    from graphkd_d2.export.folder import export_run

    onnx = None if args.no_onnx else "int8" if args.int8 else "float"
    print(
        *export_run(args.run_dir, args.out, args.checkpoint, args.score_threshold, onnx), sep="\n"
    )
