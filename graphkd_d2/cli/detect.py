"""``graphkd detect``."""

import argparse
import os
from datetime import timedelta
from pathlib import Path

import graphkd_d2
from read_d2.pages.errors import InputError


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "find the blocks in images, TIFFs, PDFs and folders of them"
    parser = commands.add_parser("detect", help=summary, description=summary)
    add = parser.add_argument
    add("inputs", metavar="INPUT", type=Path, nargs="+")
    add("--model", metavar="NAME_OR_DIR", help=f"default: {graphkd_d2.zoo.DEFAULT}")
    add(
        "--out",
        metavar="FILE_OR_DIR",
        type=Path,
        help="FILE.json for COCO, FILE.jsonl, or a folder for PAGE-XML (default: print JSON Lines)",
    )
    add("--draw", metavar="DIR", type=Path, help="save each page with its blocks on it")
    add("--score-threshold", metavar="T", type=float, help="default: the model's own")
    add("--backend", choices=["onnx", "torch"], help="default: the fastest that is installed")
    add("--threads", metavar="N", type=int, help="default: all cores")
    add("--no-tidy", action="store_true", help="keep overlapping blocks, and sort by score")
    add("--overwrite", action="store_true", help="replace results that exist")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from graphkd_d2.inference.job import DetectionJob
    from graphkd_d2.inference.outputs import Outputs
    from read_d2.pages.documents import pages_of

    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    outputs = Outputs(args.inputs, args.out, args.draw, f".rank{rank}" if ranks > 1 else "")
    job = DetectionJob(list(pages_of(outputs.inputs))[rank::ranks], outputs, args.overwrite)
    detector = graphkd_d2.load(
        args.model, args.backend, args.score_threshold, threads=args.threads, tidy=not args.no_tidy
    )
    job.run(detector, graphkd_d2.find_model(args.model).identity, _wait_for_other_ranks)
    if job.failures:
        raise InputError(f"{job.failures} of {len(job.pages)} pages or files failed")


def _wait_for_other_ranks() -> None:
    """torchrun kills every rank as soon as one exits with a failure."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        from torch import distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.barrier()
        distributed.destroy_process_group()
