"""``graphkd layouts render``."""

import argparse
import os
from pathlib import Path

from read_d2.render.settings import RenderSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--count", metavar="N", type=int, required=True, help="how many pages")
    add("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    add("--model", metavar="NAME_OR_DIR", help="the generator (default: read_doclaynet_v1)")
    add("--seed", metavar="S", type=int, default=0)
    add("--size", metavar="PIXELS", type=int, default=RenderSettings.size, help="the long side")
    add("--regions", metavar="ANNOTATIONS", type=Path, help="training pages to cut regions from")
    for name, pages in (
        ("region", "are made of those regions"),
        ("scan", "look scanned"),
        ("ornate", "have ornaments and irregular type"),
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


def run(args: argparse.Namespace) -> None:
    from read_d2.render.regions import RealPages
    from read_d2.synthetic.series import SyntheticPages
    from read_d2.synthetic.store import ANNOTATIONS, write_folder

    shares, folders = (args.region_share, args.scan_share), (args.fonts, args.texts, args.photos)
    settings = RenderSettings(args.size, *shares, *folders, dict(args.painter), args.ornate_share)
    real = RealPages.read(args.regions) if args.regions else None
    pages = SyntheticPages(args.model, settings, real)
    write_folder(pages, args.out, args.count, args.seed, args.workers)
    print(f"Wrote {args.count} pages and {args.out / ANNOTATIONS}")
