#!/usr/bin/env python
"""Train the tiny student in the ways that a study of studies.py lists.

Runs are kept under output/compare, so the command can be stopped and run again. To use several
cores, start one process for each with --arms. Each arm is recorded as it ends, and the result file
keeps the others: after a change to the training, delete the runs and train them all again.
"""

import argparse
import re
from itertools import chain
from typing import Any

from hard_pages import write_hard_set
from reporting import ROOT, record_arms
from runs import finish, last_figures, minutes, steps
from studies import HARD_SET, RUNS, STUDIES

import graphkd_d2
from graphkd_d2.fit.training import curve


def train(study: str, name: str) -> None:
    """Finish an arm, and record it."""
    arm = STUDIES[study][name]
    changes = dict(arm.changes)
    if arm.as_long_as:
        train(study, arm.as_long_as)
        changes["GRAPHKD.SOLVER.MINUTES"] = minutes(RUNS / study / arm.as_long_as)
    pairs = list(chain(*changes.items()))
    finish(ROOT / "configs" / arm.config, RUNS / study / name, pairs, stock=arm.stock)
    record_arms(
        ROOT / f"results/compare_{study}.json", STUDIES[study], {name: figures_of(study, name)}
    )


def figures_of(study: str, name: str) -> dict[str, Any]:
    folder = RUNS / study / name
    # Of several test sets, one that is a file is named after its folder.
    last = {re.sub(r".*/(\w+)/\w+\.json", r"\1", k): x for k, x in last_figures(folder).items()}
    return {
        **{key: x for key, x in last.items() if re.search("(bbox|segm|graph)/", key)},
        "steps": steps(folder),
        "minutes": minutes(folder),
        "AP_by_step": curve(folder, "bbox/AP"),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--arms", nargs="+", help="train only these")
    args = parser.parse_args()
    arms = STUDIES[args.study]
    if unknown := set(args.arms or ()) - set(arms):
        parser.error(f"{args.study} has the arms {', '.join(arms)}, not {', '.join(unknown)}")
    graphkd_d2.register()
    if args.study == "nano" and not HARD_SET.exists():
        write_hard_set(HARD_SET)
    for name in args.arms or arms:
        train(args.study, name)
