"""Measure READ and DocSim, and write the figures of docs/read.md and docs/docsim.md to results/.

quality NAME TRAIN.json (--test TEST.json | --train-pages N)    every generator on one collection
shipped TEST.json --train TRAIN.json...    the shipped generators on held-out pages
timing REAL.json    sampling, and `graphkd layouts score` beside a plain loop; run it idle
memory REAL.json    the command's peak memory at two sizes; needs Linux
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from reporting import ROOT, write_result
from scipy.optimize import linear_sum_assignment

from read_d2 import generator
from read_d2.formats.coco import read_coco, write_coco
from read_d2.generator.hierarchy import Hierarchy, Relation
from read_d2.metrics import normalised_docsim, score_sets
from read_d2.pages.layout import Collection, Layout, merge

SAMPLES, SCORED = 5000, 20_000
Figures = dict[str, Any]


@contextmanager
def timed(figures: Figures, name: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    figures[f"{name}_seconds"] = time.perf_counter() - wall
    figures[f"{name}_cpu_seconds"] = time.process_time() - cpu


def quality(args: argparse.Namespace) -> Figures:
    train = read_coco(args.annotations)
    if args.test:
        test = read_coco(args.test)
    else:
        pages = [train.pages[i] for i in np.random.default_rng(0).permutation(len(train.pages))]
        train = Collection(pages[: args.train_pages], train.classes)
        test = Collection(pages[args.train_pages :], train.classes)
    rows = {
        "test_pages": row(test, test, train),
        "training_pages": row(test, train, train),
        "columns": row(test, generator.sample_columns(train, SAMPLES), train),
    }
    figures: Figures = {"rows": rows, "relations_percent": relation_shares(train)}
    for form in ("paper", "anchored"):
        with timed(figures, f"{form}_training"):
            trained = generator.train(
                train, generator.read_config(ROOT / f"configs/read/{form}.yaml")
            )
        figures[f"{form}_steps"] = trained.notes["steps"]
        if args.keep:
            generator.save(trained, args.keep / form)
        rows[f"{form}_raw"] = row(test, trained.sample(SAMPLES, postprocess=False), train)
        rows[form] = row(test, trained.sample(SAMPLES), train)
    figures["anchored_docsim_normalised_by_sampling_seed"] = [
        score_sets(test, trained.sample(SAMPLES, seed))["docsim_normalised"] for seed in (1, 2)
    ]
    figures["variation_docsim_normalised_by_strength"] = {
        strength: np.mean(
            [
                normalised_docsim(page, variation)
                for seed, page in enumerate(test.pages[:40])
                for variation in trained.vary(page, test.classes, 4, seed, strength).pages
            ]
        )
        for strength in (0, 1)
    }
    return figures


def shipped(args: argparse.Namespace) -> Figures:
    args.name = f"shipped_{args.annotations.parent.name}"
    test, train = read_coco(args.annotations), merge([read_coco(file) for file in args.train])
    names = sorted(folder.name for folder in generator.store.ZOO.iterdir())
    return {name: row(test, generator.load(name).sample(SAMPLES), train) for name in names}


def row(test: Collection, samples: Collection, train: Collection) -> Figures:
    report = score_sets(test, samples, train)
    real, made = report.pop("real")["class_shares"], report.pop("generated")
    shares = made["class_shares"]
    return {
        "pages": made["pages"],
        "near_copies_percent": 100 * report.pop("near_copies"),
        **report,
        "boxes_per_page": made["boxes_per_page"],
        "class_gap_percent": 50 * sum(abs(shares[c] - real.get(c, 0)) for c in shares),
        **{f"{k}_percent": 100 * v for k, v in made.items() if k.startswith(("overlap", "align"))},
    }


def relation_shares(collection: Collection) -> Figures:
    shares = {}
    for order in ("rows", "columns"):
        for reference in ("union", "previous"):
            trees = [Hierarchy.from_layout(page, order, reference) for page in collection.pages]
            found = np.concatenate([tree.relations[1:] for tree in trees])
            shares[f"{order}_{reference}"] = {r.name: 100 * np.mean(found == r) for r in Relation}
    return shares


def timing(args: argparse.Namespace) -> Figures:
    figures: Figures = {}
    shipped = generator.load()
    with timed(figures, "sampling"):
        samples = shipped.sample(SCORED)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.json"
        write_coco(samples, path)
        with timed(figures, "command"):
            report = run_score(args.annotations, path)
        real = read_coco(args.annotations)
        samples = read_coco(path).with_classes_first(real.classes)
    figures["command_cpu_seconds"] = report["cpu_seconds"]
    with timed(figures, "loop"):
        scores, matched = plain_loop(real, samples)
    if not np.allclose(scores, [report["docsim"], report["docsim_normalised"]], 0, 1e-12):
        sys.exit(f"the loop gives {scores}, but the command {report}")
    pairs = len(real.pages) * SCORED
    return figures | {
        "layouts_per_second": SCORED / figures["sampling_seconds"],
        "pairs": pairs,
        "pairs_that_the_loop_matches": matched,
        "loop_microseconds_per_matched_pair": 1e6 * figures["loop_seconds"] / matched,
        "speedup": figures["loop_seconds"] / figures["command_seconds"],
        "speedup_in_cpu_time": figures["loop_cpu_seconds"] / figures["command_cpu_seconds"],
        "speedup_over_matching_all_pairs_estimated": (
            figures["loop_seconds"] * pairs / matched / figures["command_seconds"]
        ),
    }


def plain_loop(real: Collection, samples: Collection) -> tuple[np.ndarray, int]:
    """Return both set scores, from one matching for each pair within 3 boxes in every class."""

    def prepare(page: Layout) -> tuple[np.ndarray, ...]:
        low, high = page.unit_boxes[:, :2], page.unit_boxes[:, 2:]
        return (low + high) / 2, high - low, np.sqrt((high - low).prod(1)), page.labels

    classes = len(samples.classes)
    counts = np.array([np.bincount(page.labels, minlength=classes) for page in samples.pages])
    others = [prepare(page) for page in samples.pages]
    best, matched = np.zeros((len(real.pages), 2)), 0
    for scores, page in zip(best, filter(len, real.pages), strict=False):
        centres, sizes, roots, labels = prepare(page)
        gaps = np.abs(counts - np.bincount(labels, minlength=classes)).max(1)
        for index in np.flatnonzero(gaps <= 3):
            centres_2, sizes_2, roots_2, labels_2 = others[index]
            distance = np.linalg.norm(centres[:, None] - centres_2, axis=2)
            shape = np.abs(sizes[:, None] - sizes_2).sum(2)
            weights = np.minimum(roots[:, None], roots_2) * 2 ** (-distance - 2 * shape)
            weights *= labels[:, None] == labels_2
            total = weights[linear_sum_assignment(weights, maximize=True)].sum()
            scores[0] = max(scores[0], total / min(weights.shape))
            scores[1] = max(scores[1], total / max(roots.sum(), roots_2.sum()))
            matched += 1
    return best.mean(0), matched


def memory(args: argparse.Namespace) -> Figures:
    samples, figures = generator.load().sample(SCORED), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.json"
        for copies in (1, 10):
            write_coco(Collection(samples.pages * copies, samples.classes), path)
            report = run_score(args.annotations, path)
            figures[f"{copies * SCORED}_pages"] = {
                "file_megabytes": path.stat().st_size / 1e6,
                "peak_megabytes": report["peak_kibibytes"] * 1024 / 1e6,
                "cpu_seconds": report["cpu_seconds"],
                "docsim_normalised": report["docsim_normalised"],
            }
    return figures


# The child reports its own peak: the one that the system gives a parent includes the parent's.
_COMMAND = """
import json, pathlib, re, sys, time
from graphkd_d2.cli import main
code, status = main(sys.argv[1:]), pathlib.Path("/proc/self/status")
peak = int(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]) if status.exists() else None
print("\\f" + json.dumps({"cpu_seconds": time.process_time(), "peak_kibibytes": peak}))
sys.exit(code)
"""


def run_score(real: Path, generated: Path) -> Figures:
    command = [sys.executable, "-c", _COMMAND, "layouts", "score", real, generated, "--json"]
    report, usage = subprocess.check_output([*map(str, command)], text=True).split("\f")
    return json.loads(report) | json.loads(usage)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    modes = parser.add_subparsers(required=True)
    for run in (quality, shipped, timing, memory):
        mode = modes.add_parser(run.__name__)
        mode.set_defaults(run=run, name=run.__name__)
        if run is quality:
            mode.add_argument("name", help="the result goes to results/read_NAME.json")
            split = mode.add_mutually_exclusive_group(required=True)
            split.add_argument("--test", type=Path, help="held-out pages")
            split.add_argument("--train-pages", type=int, help="train on so many, test on the rest")
            mode.add_argument("--keep", type=Path, help="a folder for the trained generators")
        if run is shipped:
            mode.add_argument(
                "--train", type=Path, nargs="+", required=True, help="for near copies"
            )
        mode.add_argument("annotations", type=Path)
    args = parser.parse_args()
    figures = args.run(args)
    write_result(ROOT / f"results/read_{args.name}.json", figures)


if __name__ == "__main__":
    main()
