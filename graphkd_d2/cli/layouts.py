"""``graphkd layouts``."""

import argparse
import json
from pathlib import Path

from graphkd_d2.cli import render
from graphkd_d2.cli.classes import add_class_arguments, class_changes


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "learn, sample, compare and paint page layouts"
    parser = commands.add_parser("layouts", help=summary, description=summary)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, summary, add_arguments, run in (
        ("train", "learn the layouts of annotated pages", _train_arguments, _train),
        ("sample", "write new layouts as a COCO file", _sample_arguments, _sample),
        ("score", "compare generated layouts with real ones", _score_arguments, _score),
        ("render", "paint new layouts into a COCO folder", render.add_arguments, render.run),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        add_arguments(action)
        action.set_defaults(run=run)


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("annotations", metavar="ANNOTATIONS", type=Path, help="a file or a folder, of any format")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add("--config", metavar="FILE", type=Path, help="settings, as in configs/read/")
    add("--seed", metavar="S", type=int, default=0)
    add_class_arguments(parser)


def _train(args: argparse.Namespace) -> None:
    from read_d2.jobs import SHEET, train_generator

    train_generator(args.annotations, args.out, args.config, args.seed, class_changes(args))
    print(f"Saved the generator to {args.out}; {args.out / SHEET} shows what it makes")


def _sample_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--count", metavar="N", type=int, required=True, help="how many pages")
    add("--out", metavar="FILE.json", type=Path, required=True)
    add("--model", metavar="NAME_OR_DIR", help="the generator (default: read_doclaynet_v1)")
    add("--seed", metavar="S", type=int, default=0)
    add("--raw", action="store_true", help="skip the post-processing")
    either(
        "--with-class",
        metavar="NAME=SHARE",
        type=_class_share,
        action="append",
        default=[],
        help="at least this share of the pages holds the class, as in Title=0.3; may be repeated",
    )
    either("--like", metavar="PAGE", help="vary the page of --real with this file name or id")
    add("--strength", type=float, default=0.0, help="how far from --like: 0 (default) to 1")
    add("--sheet", metavar="FILE.png", type=Path, help="draw the first samples")
    add("--real", metavar="ANNOTATIONS", type=Path, help="real pages, for --like and --sheet")
    add("--overwrite", action="store_true", help="replace --out and --sheet if they exist")


def _class_share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        return name, float(share)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=SHARE, as in Title=0.3") from None


def _sample(args: argparse.Namespace) -> None:
    from read_d2.jobs import sample_pages

    sample_pages(
        args.model,
        args.count,
        args.out,
        seed=args.seed,
        postprocess=not args.raw,
        with_classes=dict(args.with_class),
        real=args.real,
        like=args.like,
        strength=args.strength,
        sheet_file=args.sheet,
        overwrite=args.overwrite,
    )
    print(f"Wrote {args.count} layouts to {args.out}")


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("real", metavar="REAL", type=Path, help="a file or a folder, of any format")
    add("generated", metavar="GENERATED", type=Path, help="likewise; a COCO file of any size")
    add("--train", metavar="PATH", type=Path, help="training pages, to count near copies of them")
    add("--json", action="store_true", help="print JSON instead of a table")


def _score(args: argparse.Namespace) -> None:
    from read_d2.jobs import format_report, score_files

    report = score_files(args.real, args.generated, args.train)
    print(json.dumps(report, indent=2) if args.json else format_report(report))
