"""``graphkd detect``."""

import argparse
import os
import sys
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
    add("--pages", metavar="3-10,15", help="which pages of each file, from 1 (default: all)")
    add(
        "--out",
        metavar="FILE_OR_DIR",
        type=Path,
        help="FILE.json for COCO, FILE.jsonl, FILE.md, or a folder (default: print JSON Lines)",
    )
    add("--format", choices=["page", "alto", "label-studio"], help="of a folder (default: page)")
    add("--crops", metavar="DIR", type=Path, help="save tables and pictures, from PDFs at 300 dpi")
    add("--draw", metavar="DIR", type=Path, help="save each page with its blocks on it")
    add("--no-text-layer", action="store_true", help="treat PDFs as images, and give no text")
    add("--direction", choices=["ltr", "rtl"], help="of reading (default: by the text layer)")
    add("--score-threshold", metavar="T", type=float, help="default: the model's own")
    add("--backend", choices=["onnx", "torch"], help="default: the fastest that works")
    add("--threads", metavar="N", type=int, help="default: all cores")
    add("--page-timeout", metavar="SECONDS", type=float, help="to draw a PDF's page (default: 20)")
    add("--no-tidy", action="store_true", help="keep overlapping blocks, and sort by score")
    add("--overwrite", action="store_true", help="replace results that exist")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from graphkd_d2.inference.destinations import Destinations
    from graphkd_d2.inference.job import DetectionJob
    from read_d2.pages import pdfs
    from read_d2.pages.documents import PageRanges, pages_of

    rank, ranks = _torchrun_rank()
    shard, text = f".rank{rank}" if ranks > 1 else "", not args.no_text_layer
    wanted = None if args.pages is None else PageRanges(args.pages)
    places = Destinations(args.inputs, args.out, args.format, args.draw, args.crops, shard)
    if any(file.suffix.lower() == ".pdf" for file in places.inputs):
        pdfs.start_worker()  # which gets ready while the model loads
    detector = graphkd_d2.load(
        args.model,
        args.backend,
        args.score_threshold,
        threads=args.threads,
        tidy=not args.no_tidy,
        text_layer=text,
        direction=args.direction,
    )
    timeout = pdfs.PAGE_TIMEOUT if args.page_timeout is None else args.page_timeout
    pages = list(pages_of(places.inputs, wanted, text=text, timeout=timeout))[rank::ranks]
    model_id = graphkd_d2.find_model(args.model).identity
    job = DetectionJob(detector, model_id, pages, places, args.overwrite)
    job.run(_wait_for_other_ranks)
    if job.scans:
        note = "have no text layer, so their blocks have no text: scans need OCR"
        print(f"graphkd: {job.scans} of {len(pages)} pages {note}", file=sys.stderr)
    if job.failures:
        raise InputError(f"{job.failures} of {len(pages)} pages or files failed")


def _torchrun_rank() -> tuple[int, int]:
    """This process's rank, and the number of ranks. Clusters set these for a lone process too."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _wait_for_other_ranks() -> None:
    """torchrun kills every rank as soon as one exits with a failure."""
    if _torchrun_rank()[1] > 1:
        from torch import distributed

        distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.barrier()
        distributed.destroy_process_group()
