"""``graphkd eval``."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from graphkd_d2.cli.classes import add_class_arguments, add_skip_argument, class_changes
from read_d2.pages.errors import InputError


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "score a model on annotated pages"
    parser = commands.add_parser("eval", help=summary, description=summary)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a zoo name, an exported folder or a fit's folder")
    add("annotations", metavar="ANNOTATIONS", type=Path, help="a file or a folder, as for fit")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", metavar="FILE.html", type=Path, help="write a report with the worst pages")
    add_class_arguments(parser)
    add_skip_argument(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from graphkd_d2.evaluation.models import measure, read_truth
    from graphkd_d2.evaluation.report import page_names, write_html
    from graphkd_d2.fit.history import count_trained, open_model, short_name

    if args.report and args.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{args.report}: the name of a report ends in .html")
    model, changes = open_model(args.model), class_changes(args)
    truth = read_truth(args.annotations, model, changes, args.skip_missing)
    measured, count, notes = measure(model, truth, changes), len(truth.pages), []
    if trained := count_trained(model, truth):
        notes.append(f"The model was trained on {trained} of these pages: new ones score lower.")
    if unknown := ", ".join(measured.figures["unknown_classes"]):
        notes.append(
            f"The model lacks {unknown}, whose boxes count as missed: rename or drop them."
        )
    figures = {key.lower(): value for key, value in measured.figures.items()}
    figures |= {"pages": count, "pages_trained_on": trained}
    print(json.dumps(figures, indent=2) if args.json else _table(figures))
    for note in notes:
        print(f"graphkd: {note}", file=sys.stderr)
    if args.report:
        write_html(
            args.report,
            {"Model": measured},
            page_names(truth.pages),
            model_name=short_name(model),
            pages=f"{count} pages of {args.annotations.resolve().name}",
            notes=notes,
        )


def _table(figures: dict[str, Any]) -> str:
    counts = figures["counts_by_class"]
    width = max(map(len, ["Class", *counts]))
    lines = [f"{'Class':{width}}     AP   Found  Missed   False"]
    for name, row in counts.items():
        ap = figures["ap_by_class"][name]
        cells = "".join(f"{row[key]:8}" for key in ("found", "missed", "false"))
        mark = "  too few boxes to judge" if row["few"] else ""
        lines.append(f"{name:{width}}{'-' if ap is None else f'{ap:.1f}':>7}{cells}{mark}")
    summary = "AP {ap:.1f}, AP50 {ap50:.1f}, F1 {f1:.1f} and DocSim {docsim_normalised:.3f}"
    return "\n".join([*lines, "", f"{summary} on {{pages}} pages".format(**figures)])
