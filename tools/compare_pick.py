#!/usr/bin/env python
"""Compare pages that `graphkd pick` chooses with as many at random, by the fit that follows.

For each seed, a first model is fitted on a few random pages of POOL. Each arm adds its pages, with
POOL's labels standing in for a person's corrections, and fits again from that model. All fits are
scored on VAL. They need an idle machine, and are kept under output/compare_pick, so the command
can be stopped and run again.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from reporting import ROOT, write_result
from runs import steps

import graphkd_d2
from graphkd_d2.fit.picking import pick_pages
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.pages.documents import pages_of
from read_d2.pages.layout import Collection, Layout

ARMS = "pick", "random"


def compare(args: argparse.Namespace, pool: Collection, seed: int, folder: Path) -> dict[str, Any]:
    """The figures of one seed's first fit, and of each arm's."""

    def fit(name: str, pages: list[Layout], *flags: object) -> dict[str, Any]:
        write_coco(Collection(pages, pool.classes), labels := folder / f"{name}.json")
        command = ["fit", labels, "--val", args.val, "--out", folder / name, "--seed", seed, *flags]
        command += ["--minutes", args.minutes, *(["--size", args.size] if args.size else [])]
        subprocess.run([sys.executable, "-m", "graphkd_d2", *map(str, command)], check=True)
        figures = json.loads((folder / name / "results.json").read_text())["student"]
        boxes = Counter(pool.classes[label] for page in pages for label in page.labels)
        taken = steps(folder / name / "runs/student")
        return {"AP": figures["AP"], "AP50": figures["AP50"], "steps": taken, "boxes": boxes}

    pages = random.Random(seed).sample(pool.pages, len(pool.pages))
    first = first_pages(pages, args.first)
    rest = {Path(page.file_name): page for page in pages if page not in first}
    figures = {"first": fit("first", first, "--from", args.start)}
    detector, labelled = graphkd_d2.load(folder / "first/model"), Collection(first, pool.classes)
    picked = pick_pages(detector, list(pages_of(rest)), args.count, labelled, print)
    added = [rest[page.file] for page in picked], list(rest.values())[: args.count]
    for arm, more in zip(ARMS, added, strict=True):
        figures[arm] = fit(arm, first + more, "--from", folder / "first")
    return figures


def first_pages(pages: list[Layout], count: int) -> list[Layout]:
    """The first page with each class, as a fit needs, and then others up to ``count``."""
    with_class = {label: page for page in reversed(pages) for label in page.labels.tolist()}
    needed = list(dict.fromkeys(with_class.values()))
    return list(dict.fromkeys(needed + pages))[: max(count, len(needed))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", metavar="POOL", type=Path)
    parser.add_argument("val", metavar="VAL", type=Path)
    parser.add_argument("--first", type=int, default=10, help="the pages of the first fit")
    parser.add_argument("--count", type=int, default=40, help="the pages that each arm adds")
    parser.add_argument("--minutes", type=float, default=4, help="for each of a seed's three fits")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--start", default="doclaynet_tiny_v1", help="the first fit's --from")
    parser.add_argument("--size", type=int, help="as for graphkd fit")
    args = parser.parse_args()

    (pool,) = read_checked([args.pool])
    name = f"{args.pool.resolve().parent.name}_{args.count}_pages_{args.minutes:g}_minutes"
    folder = ROOT / "output/compare_pick" / name
    seeds = [compare(args, pool, seed, folder / str(seed)) for seed in range(args.seeds)]
    means = {arm: statistics.fmean(seed[arm]["AP"] for seed in seeds) for arm in ("first", *ARMS)}
    write_result(ROOT / f"results/pick/{name}.json", {"mean_AP": means, "seeds": seeds})
