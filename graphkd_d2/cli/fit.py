"""``graphkd fit``."""

import argparse
import shlex
from pathlib import Path

from graphkd_d2.cli.classes import add_class_arguments, add_skip_argument, class_changes


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "train a small, fast detector on your annotated pages"
    parser = commands.add_parser("fit", help=summary, description=summary)
    add, either = parser.add_argument, argparse.BooleanOptionalAction
    formats = "COCO, PAGE-XML, ALTO, Pascal VOC, YOLO or Label Studio"
    add(
        "annotations",
        metavar="ANNOTATIONS",
        type=Path,
        nargs="+",
        help=f"files or folders of {formats}",
    )
    add("--out", metavar="DIR", type=Path, required=True, help="a new folder, or one to continue")
    start = "a zoo name, an exported folder or an earlier fit (default: the zoo's best match)"
    add("--from", dest="start", metavar="NAME_OR_DIR", help=start)
    add("--val", metavar="ANNOTATIONS", type=Path, help="pages to score on (default: held out)")
    pile = "images or PDFs for the teacher to label; may be repeated"
    add("--unlabelled", metavar="DIR", type=Path, action="append", default=[], help=pile)
    add("--minutes", metavar="N", type=float, default=30.0, help="for the whole fit (default: 30)")
    text = "the classes that distillation treats as text"
    add("--text-classes", metavar="NAME", nargs="+", default=[], help=text)
    add_class_arguments(parser)
    add_skip_argument(parser)
    add("--synthetic", action=either, help="add painted pages (default: if the time allows)")
    add("--distil", action=either, help="train a teacher first (default: if the time allows)")
    add("--size", metavar="PIXELS", type=int, help="the long side (default: 700 or more)")
    add("--seed", metavar="S", type=int, default=0)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    import detectron2  # noqa: F401  # of all that can be missing, this names the whole remedy

    from graphkd_d2.fit.inputs import Request
    from graphkd_d2.fit.pipeline import fit

    options = {key: value for key, value in vars(args).items() if key in Request.__annotations__}
    results = fit(Request(**options, changes=class_changes(args)))
    student, pages = results["student"], results["pages"]["validation"]
    print(
        f"AP {student['AP'] or 0:.1f} and AP50 {student['AP50'] or 0:.1f} on {pages} validation "
        f"pages, at {student['ms_a_page']:.0f} ms a page",
        f"Report: {args.out / 'report.html'}",
        f"Model:  {args.out / 'model'}",
        sep="\n",
    )
    if minutes := results.get("minutes_needed"):
        print(f"The time was far too short, at {results['steps']} steps. To go on from here, run:")
        print(" ", shlex.join(_next_command(args, minutes)))


def _next_command(args: argparse.Namespace, minutes: int) -> list[str]:
    """The same fit for longer, from its result."""
    out = args.out if args.out.name not in ("", "..") else args.out.resolve()
    words = ["graphkd", "fit", *args.annotations, "--from", out / "model"]
    words += ["--out", out.with_name(f"{out.name}_longer"), "--minutes", minutes]
    words += [f"--{key}={value}" for key in ("val", "size", "seed") if (value := vars(args)[key])]
    words += [f"--{key}={value}" for key in ("unlabelled", "drop") for value in vars(args)[key]]
    words += [f"--rename={old}={new}" for old, new in args.rename]
    words += ["--skip-missing"] if args.skip_missing else []
    chosen = {key: vars(args)[key] for key in ("synthetic", "distil")}
    words += [f"--{key}" if on else f"--no-{key}" for key, on in chosen.items() if on is not None]
    words += ["--text-classes", *args.text_classes] if args.text_classes else []
    return list(map(str, words))
