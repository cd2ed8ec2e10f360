"""``graphkd convert``: annotations of any format as one COCO file."""

import argparse
from pathlib import Path

from graphkd_d2.cli.classes import add_class_arguments, add_skip_argument, class_changes
from read_d2.pages.errors import InputError


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "write COCO, PAGE-XML, ALTO, VOC, YOLO or Label Studio annotations as one COCO file"
    parser = commands.add_parser("convert", help=summary, description=summary)
    add = parser.add_argument
    add("annotations", metavar="ANNOTATIONS", type=Path, help="a file or a folder")
    add("--out", metavar="FILE.json", type=Path, required=True)
    add_class_arguments(parser)
    add_skip_argument(parser)
    add("--overwrite", action="store_true", help="replace --out if it exists")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from read_d2.formats import read_annotations
    from read_d2.formats.coco import write_coco
    from read_d2.formats.relocation import relocated

    out = args.out
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"{out}: give the name of a .json file")
    if out.exists() and not args.overwrite:
        raise InputError(f"{out}: already exists; give another name, or --overwrite")
    collection = read_annotations(args.annotations, class_changes(args), args.skip_missing)
    if out.exists() and out.resolve() in {Path(page.source).resolve() for page in collection.pages}:
        raise InputError(f"{out}: it is among the files to convert; write it elsewhere")

    collection, missing = relocated(collection, args.annotations, out.parent, args.skip_missing)
    write_coco(collection, out)

    counts = collection.counts()
    print(f"Wrote {len(collection.pages)} pages with {counts.sum()} regions to {out}")
    for count, name in zip(counts, collection.classes, strict=True):
        print(f"{count:8}  {name}")
    if missing:
        print(f"The images of {missing} pages were not found; training will need them.")
