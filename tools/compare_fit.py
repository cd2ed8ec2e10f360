#!/usr/bin/env python
"""Compare `graphkd fit` with plain fine-tuning of the tiny student for as long.

Both start from the zoo's weights, choose a checkpoint on VAL, and are scored on it through
`graphkd_d2.load`. The arms run in turn and need an idle machine. Runs are kept under
output/compare_fit, so the command can be stopped and run again.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from reporting import ROOT, record_arms
from runs import finish, steps

import graphkd_d2
from graphkd_d2.config_files import write_config
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.evaluation.models import measure
from graphkd_d2.export.folder import export_run
from graphkd_d2.fit.folder import FitFolder
from graphkd_d2.fit.recipes import base_config
from graphkd_d2.inference.backends import default_threads
from read_d2.formats import read_checked
from read_d2.formats.coco import write_coco
from read_d2.pages.records import dataset_pages

# The flags of each arm of `graphkd fit`. "plain" is the other kind.
FITS = {
    "fit": [],
    "real": ["--no-synthetic", "--no-distil"],
    "synthetic": ["--synthetic", "--no-distil"],
    "distilled": ["--synthetic", "--distil"],
}


def run_arm(arm: str, train: Path, val: Path, minutes: float, out: Path) -> dict[str, Any]:
    """Finish an arm, and return its figures."""
    done = out.with_suffix(".json")
    if done.exists():
        return dict(json.loads(done.read_text()))
    was_begun, start = out.exists(), time.monotonic()
    if arm == "plain":
        run, tiny = out / "run", graphkd_d2.find_model()
        cfg = base_config("student", FitFolder(out / "unused", {}), tiny, 1, 0)
        cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = (str(train),), (str(val),)
        write_config(cfg, out / "plain.yaml")
        finish(out / "plain.yaml", run, ["GRAPHKD.SOLVER.MINUTES", minutes])
        if not (out / "model").exists():
            export_run(run, out / "model")
    else:
        run = out / "runs/student"
        command = ["fit", train, "--val", val, "--out", out, "--minutes", minutes, *FITS[arm]]
        subprocess.run([sys.executable, "-m", "graphkd_d2", *map(str, command)], check=True)
    figures: dict[str, Any] = {
        "wall_minutes": None if was_begun else (time.monotonic() - start) / 60,
        "steps": steps(run),
    }
    if arm != "plain":
        figures["plan"] = json.loads((out / "results.json").read_text())["plan"]
    prepare_datasets([str(train), str(val)])
    for role, name in (("student", "model"), ("teacher", "teacher")):
        if (out / name).exists():
            figures[role] = measure(
                graphkd_d2.find_model(out / name), dataset_pages(str(val))
            ).figures
    done.write_text(json.dumps(figures))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", metavar="TRAIN", type=Path)
    parser.add_argument("val", metavar="VAL", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pages", type=int, help="train on so many evenly spaced pages")
    parser.add_argument("--arms", nargs="+", choices=["plain", *FITS], default=["fit", "plain"])
    args = parser.parse_args()
    graphkd_d2.register()

    (pages,) = read_checked([args.train])
    pages = pages.spaced(args.pages or len(pages.pages))
    name = f"{args.train.resolve().parent.name}_{len(pages.pages)}_pages_{args.minutes:g}_minutes"
    name += "_one_core" if default_threads() == 1 else ""
    folder = ROOT / "output/compare_fit" / name
    write_coco(pages, folder / "train.json")
    for arm in args.arms:
        figures = run_arm(
            arm, folder / "train.json", args.val.resolve(), args.minutes, folder / arm
        )
        record_arms(ROOT / f"results/fit/{name}.json", ["plain", *FITS], {arm: figures})
