#!/usr/bin/env python
"""Write the weights that doclaynet_teacher_v2 starts from.

They are the first teacher's, plus all that the tiny model has learnt from its first version to its
second. The three descend from one another, so such a sum works (Ilharco et al. 2023, "Editing
models with task arithmetic"), and it saves showing the teacher those pages again.
"""

import argparse

from reporting import ROOT

import graphkd_d2
from graphkd_d2.modeling.weights import read_checkpoint, write_checkpoint


def write_start() -> None:
    teacher, before, after = (
        read_checkpoint(graphkd_d2.find_model(f"doclaynet_{name}").verified())["model"]
        for name in ("teacher_v1", "tiny_v1", "tiny_v2")
    )
    for key, old in before.items():
        if key.endswith("running_var"):  # which must stay positive
            teacher[key] = teacher[key] * after[key] / old.clamp(min=1e-12)
        elif old.is_floating_point():
            teacher[key] = teacher[key].float() + after[key].float() - old.float()
    write_checkpoint({"model": teacher}, ROOT / "output/zoo/v2/start.pth")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    write_start()
