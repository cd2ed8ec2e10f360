"""The arms that ``compare.py`` trains. Those of a study differ only in what they name."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

from reporting import ROOT

from graphkd_d2.config import LOSSES
from graphkd_d2.data.builtin import datasets_root

RUNS = ROOT / "output/compare"
HARD_SET = RUNS / "hard/pages.json"
SHORT = "quick_schedules/doclaynet_short.yaml"


class Arm(NamedTuple):
    """
    Attributes:
        config: Under ``configs/``.
        as_long_as: An earlier arm, whose minutes this one trains for in place of steps.
        stock: Whether Detectron2's own script trains it.
    """

    config: str
    changes: dict[str, object]
    as_long_as: str = ""
    stock: bool = False


def _without(*losses: str) -> dict[str, object]:
    return {f"GRAPHKD.LOSS.{name}_WEIGHT": 0.0 for name in losses}


def _weights(*values: float) -> dict[str, object]:
    return {f"GRAPHKD.LOSS.{name}_WEIGHT": x for name, x in zip(LOSSES, values, strict=True)}


def _distillation() -> dict[str, Arm]:
    alone: dict[str, object] = {"GRAPHKD.TEACHER.MODEL": ""}
    graph, paper = ("NONTEXT", "TEXT", "EDGE"), _without("FEATURE")
    changes: dict[str, dict[str, object]] = {
        "alone": alone,
        "logits": _without(*graph, "FEATURE"),
        "features": _without(*graph, "LOGIT"),
        "both": _without(*graph),
        "graphkd": {},
        "weights_1": _weights(0.3, 1.0, 0.3, 0.5, 1.0),
        "weights_4": _weights(1.2, 4.0, 1.2, 1.0, 4.0),
        "weights_36": _weights(10.8, 36.0, 10.8, 1.0, 36.0),
        # The paper's ablations leave out the pyramid loss, which is not the paper's.
        "paper": paper,
        "edges": _without("NONTEXT", "TEXT", "LOGIT", "FEATURE"),
        "edges_nontext": _without("TEXT", "LOGIT", "FEATURE"),
        "edges_nodes": _without("LOGIT", "FEATURE"),
        "covariance_splitter": {**paper, "GRAPHKD.GRAPH.SPLITTER": "covariance"},
        "unmerged": {**paper, "GRAPHKD.GRAPH.MERGING": False, "GRAPHKD.GRAPH.INDEXING": False},
        "gcn": {**paper, "GRAPHKD.HEADS.GCN": True},
        "l2": {**paper, "GRAPHKD.LOSS.NODE_DISTANCE": "l2", "GRAPHKD.LOSS.EDGE_DISTANCE": "l2"},
    }
    for name, seed in product(("alone", "features", "graphkd"), (2, 3)):
        changes[f"{name}_seed_{seed}"] = {**changes[name], "SEED": seed}
    return {
        **{name: Arm(SHORT, values) for name, values in changes.items()},
        "alone_as_long": Arm(SHORT, alone, as_long_as="graphkd"),
        "stock_script": Arm(SHORT, {}, stock=True),
    }


def _nano() -> dict[str, Arm]:
    config, graph = "quick_schedules/nano.yaml", ("NONTEXT", "TEXT", "EDGE")
    tests = ["doclaynet_sample_dev", str(datasets_root() / "reviewed/dev.json"), str(HARD_SET)]

    def arm(seed: int, changes: dict[str, object], as_long_as: str = "") -> Arm:
        return Arm(config, {"DATASETS.TEST": tests, "SEED": seed, **changes}, as_long_as)

    arms = {}
    for seed in (1, 2, 3):
        arms[f"graphkd_{seed}"] = arm(seed, {})
        arms[f"alone_as_long_{seed}"] = arm(seed, {"GRAPHKD.TEACHER.MODEL": ""}, f"graphkd_{seed}")
        arms[f"pyramid_{seed}"] = arm(seed, _without(*graph, "LOGIT"))
        arms[f"read_{seed}"] = arm(seed, {"GRAPHKD.SYNTHETIC.RATIO": 0.25})
    return arms | {
        "paper_1": arm(1, _without("FEATURE")),
        "no_logits_1": arm(1, _without("LOGIT")),
        "light_1": arm(1, _weights(0.3, 1.0, 0.3, 0.5, 1.0)),
        "third_1": arm(1, _weights(1.2, 12.0, 0.3, 0.5, 4.0)),
    }


def _slow_teacher() -> dict[str, Arm]:
    student = {
        **_taught_by(RUNS / "slow_teacher/teacher"),
        "MODEL.WEIGHTS": "",  # the zoo's model has seen labels
        "DATASETS.TEST": ["doclaynet_sample_dev"],
        "DATALOADER.NUM_WORKERS": 2,
        "GRAPHKD.UNLABELLED.PAGES": [str(datasets_root() / "reviewed/unlabelled")],
        "GRAPHKD.UNLABELLED.MAX_PAGES": 1000,
        "SOLVER.IMS_PER_BATCH": 8,
        "SOLVER.MAX_ITER": 1500,
    }
    return {
        "teacher": Arm("teachers/stock_r50.yaml", {}),
        "student": Arm("graphkd/unlabelled_tiny.yaml", student),
    }


def _synthetic() -> dict[str, Arm]:
    first, node = "zoo/first_cycle.yaml", "GRAPHKD.SYNTHETIC"
    real: dict[str, object] = {f"{node}.RATIO": 0.0}
    plain = {"SCALE_JITTER": 1.0, "STRETCH_JITTER": 1.0, "TONE_PROBABILITY": 0.0}

    def after(arm: str) -> dict[str, object]:
        return {"MODEL.WEIGHTS": RUNS / "synthetic" / arm / "model_final.pth", "SEED": 2}

    return {
        "real": Arm(first, real | {f"GRAPHKD.INPUT.{key}": x for key, x in plain.items()}),
        "augmented": Arm(first, real),
        "columns": Arm(first, {f"{node}.MODEL": "columns", f"{node}.WITH_CLASSES": []}),
        "read": Arm(first, {}),
        "read_throughout": Arm(first, {f"{node}.UNTIL": 1.0}),
        "augmented_twice": Arm(first, real | after("augmented")),
        "read_twice": Arm("zoo/second_cycle.yaml", after("read")),
    }


def _masks() -> dict[str, Arm]:
    pages = datasets_root() / "commentaries"
    data = {
        "DATASETS.TRAIN": [str(pages / "train.json")],
        "DATASETS.TEST": [str(pages / "dev.json")],
    }
    student = {**data, "MODEL.MASK_ON": True, "SOLVER.MAX_ITER": 400}
    return {
        "teacher": Arm("fit/teacher.yaml", {**data, "SOLVER.MAX_ITER": 600}),
        "alone": Arm("fit/student.yaml", student),
        "distilled": Arm("fit/student.yaml", student | _taught_by(RUNS / "masks/teacher")),
    }


def _transformer() -> dict[str, Arm]:
    taught = _taught_by(RUNS / "transformer/teacher")
    return {
        "teacher": Arm("teachers/doclaynet_vit.yaml", {}),
        "graphkd": Arm(SHORT, taught),
        "paper": Arm(SHORT, taught | _without("FEATURE")),
    }


def _taught_by(run: Path) -> dict[str, object]:
    node = "GRAPHKD.TEACHER"
    return {f"{node}.CONFIG": run / "config.yaml", f"{node}.WEIGHTS": run / "model_best.pth"}


STUDIES = {
    "distillation": _distillation(),
    "nano": _nano(),
    "slow_teacher": _slow_teacher(),
    "transformer": _transformer(),
    "synthetic": _synthetic(),
    "masks": _masks(),
}
