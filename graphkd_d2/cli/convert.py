"""``graphkd convert``."""

import argparse
from collections import Counter
from pathlib import Path

from graphkd_d2.cli.classes import add_class_arguments, class_changes


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "write COCO, PAGE-XML, ALTO, VOC, YOLO or Label Studio annotations as one COCO file"
    parser = commands.add_parser("convert", help=summary, description=summary)
    add = parser.add_argument
    add("annotations", metavar="ANNOTATIONS", type=Path, help="a file or a folder")
    add("--out", metavar="FILE.json", type=Path, required=True)
    add_class_arguments(parser)
    add("--overwrite", action="store_true", help="replace --out if it exists")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from read_d2.formats.conversion import convert

    written, missing = convert(args.annotations, args.out, class_changes(args), args.overwrite)
    counts = Counter(label for page in written.pages for label in page.labels.tolist())
    print(f"Wrote {len(written.pages)} pages with {counts.total()} regions to {args.out}")
    for label, name in enumerate(written.classes):
        print(f"{counts[label]:8}  {name}")
    if missing:
        print(f"The images of {missing} pages were not found; training will need them.")
