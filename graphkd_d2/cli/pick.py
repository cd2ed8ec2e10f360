"""``graphkd pick``."""

import argparse
import sys
from pathlib import Path

import graphkd_d2
from graphkd_d2.cli.classes import add_skip_argument
from read_d2.pages.errors import InputError


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "choose the pages most worth labelling next, and write them with their predictions"
    parser = commands.add_parser("pick", help=summary, description=summary)
    add = parser.add_argument
    add("inputs", metavar="INPUT", type=Path, nargs="+", help="images, TIFFs, PDFs or folders")
    add("--count", metavar="N", type=int, required=True, help="how many pages")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add("--model", metavar="NAME_OR_DIR", default=graphkd_d2.zoo.DEFAULT, help="or a fit's folder")
    labelled = "pages to leave out, and to keep away from; may be repeated"
    add("--labelled", metavar="ANNOTATIONS", type=Path, action="append", default=[], help=labelled)
    add("--format", choices=["page", "alto", "label-studio"], default="page", help="default: page")
    add_skip_argument(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from graphkd_d2.fit.history import open_model
    from graphkd_d2.fit.picking import pick_pages
    from graphkd_d2.inference.destinations import Destinations
    from graphkd_d2.inference.job import DetectionJob
    from read_d2.formats import read_checked
    from read_d2.pages.documents import pages_of
    from read_d2.pages.files import require_free
    from read_d2.pages.layout import Collection

    if args.count < 1:
        raise InputError(f"--count is at least 1, not {args.count}")
    places = Destinations(args.inputs, args.out, args.format)
    if not (places.journal and places.journal.exists()):  # which an interrupted run leaves
        require_free(args.out)
    model, labelled = open_model(args.model), Collection([], ())
    if args.labelled:
        (labelled,) = read_checked([args.labelled], skip_missing=args.skip_missing)
    detector, errors = graphkd_d2.load(model.path), list[InputError]()
    pages = list(pages_of(places.inputs))
    picked = pick_pages(detector, pages, args.count, labelled, errors.append)
    for error in errors:
        print(f"graphkd: {error}", file=sys.stderr)
    if not picked:
        raise InputError(f"all {len(pages)} pages are labelled already, blank or unreadable")
    if len(picked) < args.count:
        print(f"graphkd: only {len(picked)} pages are neither labelled nor blank", file=sys.stderr)
    job = DetectionJob(detector, model.identity, picked, places, overwrite=False)
    job.run(wait=lambda: None)
    for page in picked:
        print(f"{page.file}, page {page.number}" if page.number else page.file)
    if failures := len(errors) + job.failures:
        raise InputError(f"{failures} of {len(pages)} pages or files failed")
