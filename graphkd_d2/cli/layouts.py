"""``graphkd layouts``."""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from graphkd_d2.cli.classes import add_class_arguments, class_changes
from read_d2.pages.errors import InputError
from read_d2.pages.files import require_free
from read_d2.render.settings import RenderSettings


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "learn, sample, compare and paint page layouts"
    parser = commands.add_parser("layouts", help=summary, description=summary)
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, summary, add_arguments, run in (
        ("train", "learn the layouts of annotated pages", _train_arguments, _train),
        ("sample", "write new layouts as a COCO file", _sample_arguments, _sample),
        ("score", "compare generated layouts with real ones", _score_arguments, _score),
        ("render", "paint new layouts into a COCO folder", _render_arguments, _render),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        add_arguments(action)
        if name in ("sample", "render"):
            add = action.add_argument
            add("--count", metavar="N", type=int, required=True, help="how many pages")
            add("--model", metavar="NAME_OR_DIR", help="the generator (default: read_doclaynet_v1)")
        if name != "score":
            action.add_argument("--seed", metavar="S", type=int, default=0)
        action.set_defaults(run=run)


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("annotations", metavar="ANNOTATIONS", type=Path, nargs="+", help="files or folders")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add("--config", metavar="FILE", type=Path, help="settings, as in configs/read/")
    add_class_arguments(parser)


def _train(args: argparse.Namespace) -> None:
    from read_d2 import generator
    from read_d2.formats import read_annotations
    from read_d2.generator import sheet
    from read_d2.pages.layout import merge

    config = generator.read_config(args.config) if args.config else None
    real = merge([read_annotations(path, class_changes(args)) for path in args.annotations])
    require_free(args.out)
    args.out.mkdir(parents=True, exist_ok=True)  # An unwritable place fails before training.
    with _naming(*args.annotations):
        trained = generator.train(real, config, args.seed, progress=True)
    generator.save(trained, args.out)
    sheet.write_sheet(trained.sample(sheet.PAGES, args.seed), args.out / "samples.png", real)
    print(f"Saved the generator to {args.out}; {args.out / 'samples.png'} shows what it makes")


def _sample_arguments(parser: argparse.ArgumentParser) -> None:
    add, either = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--out", metavar="FILE.json", type=Path, required=True)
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
    from read_d2 import generator
    from read_d2.formats import read_annotations
    from read_d2.formats.coco import write_coco
    from read_d2.generator import sheet

    outputs = [path.resolve() for path in (args.out, args.sheet) if path]
    if len(set(outputs)) < len(outputs) or (args.real and args.real.resolve() in outputs):
        raise InputError("--out, --sheet and --real must be different files")
    for path in outputs:
        if path.exists() and not args.overwrite:
            raise InputError(f"{path}: already exists; give another name, or --overwrite")
    generator.sampling.check_count(args.count, least=1)
    model = generator.load(args.model or generator.store.DEFAULT)
    real = read_annotations(args.real) if args.real else None
    if args.like is None:
        shares = dict(args.with_class)
        samples = model.sample(args.count, args.seed, not args.raw, shares, progress=True)
    elif real is None:
        raise InputError("--like names a page of --real, which is missing")
    else:
        like = [page for page in real.pages if args.like in (page.file_name, str(page.page_id))]
        if len(like) != 1:
            raise InputError(
                f"{args.real}: {len(like)} pages have the file name or id {args.like!r}"
            )
        samples = model.vary(
            like[0], real.classes, args.count, args.seed, args.strength, not args.raw
        )
    write_coco(samples, args.out)
    if args.sheet:
        sheet.write_sheet(samples, args.sheet, real)
    print(f"Wrote {args.count} layouts to {args.out}")


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("real", metavar="REAL", type=Path, help="a file or a folder, of any format")
    add("generated", metavar="GENERATED", type=Path, help="likewise; a COCO file of any size")
    add("--train", metavar="PATH", type=Path, help="training pages, to count near copies of them")
    add("--json", action="store_true", help="print JSON instead of a table")


def _score(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from read_d2.formats import read_annotations
    from read_d2.formats.reading import read_parts
    from read_d2.metrics import score_sets

    real, train = read_annotations(args.real), read_annotations(args.train) if args.train else None
    bar = tqdm(desc="Scoring", unit="page", delay=1, disable=None)
    with _naming(args.real, args.generated), bar:
        report = score_sets(real, read_parts(args.generated), train, bar.update)
    print(json.dumps(report, indent=2) if args.json else _as_table(report))


def _as_table(report: dict[str, Any]) -> str:
    real, generated = (
        {k: v for k, v in side.items() if k != "class_shares"}
        | {f"share of {name}": share for name, share in side["class_shares"].items()}
        for side in (report["real"], report["generated"])
    )
    width = max(map(len, real | generated))
    lines = [f"{k:{width}} {v:10.4g}" for k, v in report.items() if not isinstance(v, dict)]
    lines.append(f"\n{'':{width}} {'real':>10} {'generated':>10}")
    for name in real | generated:
        values = (side.get(name, 0) for side in (real, generated))
        cells = (f"{v:10}" if isinstance(v, int) else f"{v:10.4g}" for v in values)
        lines.append(f"{name:{width}} {' '.join(cells)}")
    return "\n".join(lines)


def _render_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", type=Path, required=True, help="new, empty, or left unfinished")
    add("--size", metavar="PIXELS", type=int, default=RenderSettings.size, help="the long side")
    add("--regions", metavar="ANNOTATIONS", type=Path, help="training pages to cut regions from")
    for name, pages in (
        ("region", "are made of those regions"),
        ("scan", "look scanned"),
        ("ornate", "have ornaments and irregular type"),
        ("unusual", "are slides, covers, forms, in other scripts and the like"),
    ):
        default = getattr(RenderSettings, f"{name}_share")
        text = f"the share of pages that {pages} (default: {default})"
        add(f"--{name}-share", metavar="SHARE", type=float, default=default, help=text)
    for name in ("fonts", "texts", "photos"):
        add(f"--{name}", metavar="DIR", type=Path, help=f"in place of the built-in {name}")
    add(
        "--painter",
        metavar=("CLASS", "KIND"),
        nargs=2,
        action="append",
        default=[],
        help="draw a class as this kind of region, as in: commentary text; may be repeated",
    )
    add("--workers", metavar="N", type=int, default=min(os.cpu_count() or 1, 8))


def _render(args: argparse.Namespace) -> None:
    from read_d2.formats import read_checked
    from read_d2.synthetic.series import SyntheticPages
    from read_d2.synthetic.store import ANNOTATIONS, write_folder

    args.painters = dict(args.painter)
    settings = RenderSettings(
        **{key.name: getattr(args, key.name) for key in fields(RenderSettings)}
    )
    real = read_checked([args.regions])[0] if args.regions else None
    pages = SyntheticPages(args.model, settings, real)
    write_folder(pages, args.out, args.count, args.seed, args.workers)
    print(f"Wrote {args.count} pages and {args.out / ANNOTATIONS}")


@contextmanager
def _naming(*paths: Path) -> Iterator[None]:
    """Add the files' names to errors about their content."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(tuple(f"{path}:" for path in paths)):
            raise
        raise InputError(f"{' and '.join(map(str, paths))}: {error}") from error
