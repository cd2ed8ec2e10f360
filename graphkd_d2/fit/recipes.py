"""The configs of a fit's teacher and student."""

from pathlib import Path

import torch
from detectron2.config import CfgNode

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.fit.folder import FitFolder
from graphkd_d2.fit.history import is_in_zoo
from graphkd_d2.fit.inputs import Request
from graphkd_d2.fit.plan import Plan
from graphkd_d2.inference.backends import default_threads
from graphkd_d2.zoo.folder import ModelFolder

SYNTHETIC_RATIO = 0.3
_EVALUATIONS, _CHECKPOINT_SECONDS = 4, 45


def base_config(
    role: str, folder: FitFolder, start: ModelFolder, scale: float, seed: int
) -> CfgNode:
    """A run that fine-tunes ``start`` on the user's real pages.

    Args:
        scale: The size of the pages, as a multiple of that at which ``start`` sees them.
    """
    cfg = read_config(graphkd_d2.CONFIGS / "fit" / f"{role}.yaml")
    cfg.OUTPUT_DIR, cfg.SEED = str(folder.run(role)), seed
    cfg.DATASETS.TRAIN, cfg.DATASETS.TEST = (str(folder.train),), (str(folder.val),)

    network = read_config(start.config)
    network.MODEL.update(META_ARCHITECTURE=cfg.MODEL.META_ARCHITECTURE, MASK_ON=False)
    network.MODEL.ROI_HEADS.SCORE_THRESH_TEST = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
    network.MODEL.WEIGHTS = start.path.name if is_in_zoo(start) else str(start.path.resolve())
    cfg.MODEL = network.MODEL
    cfg.GRAPHKD.update(BACKBONE=network.GRAPHKD.BACKBONE, HEADS=network.GRAPHKD.HEADS)

    short, long = (round(side * scale) for side in start.settings.size)
    cfg.INPUT.update(MIN_SIZE_TEST=short or long, MIN_SIZE_TRAIN=(short or long,))
    cfg.INPUT.update(MAX_SIZE_TEST=long, MAX_SIZE_TRAIN=long)

    # A GPU needs loaders to keep it busy; few cores are best spent on the step itself.
    cores = default_threads()
    workers = min(cores - 1, 6) if torch.cuda.is_available() else min(cores // 6, 2)
    cfg.DATALOADER.NUM_WORKERS = workers
    cfg.GRAPHKD.INPUT.CACHE_MB //= max(workers, 1)
    return cfg


def add_painted_pages(cfg: CfgNode, generator: Path) -> None:
    node = cfg.GRAPHKD.SYNTHETIC
    node.RATIO, node.MODEL = SYNTHETIC_RATIO, str(generator)
    node.SIZE = max(node.SIZE, cfg.INPUT.MAX_SIZE_TRAIN)


def add_stages(cfg: CfgNode, role: str, folder: FitFolder, plan: Plan, request: Request) -> None:
    """Let the run learn from what the earlier stages made."""
    node = cfg.GRAPHKD
    if plan.synthetic:
        add_painted_pages(cfg, folder.generator)
    if role == "student" and plan.distil:
        node.TEACHER.MODEL = str(folder.teacher)
        if request.text_classes:
            node.GRAPH.SPLITTER, node.GRAPH.TEXT_CLASSES = "label", list(request.text_classes)
        if "unlabelled" in (sets := folder.datasets()):
            taught, labelled = len(sets["unlabelled"].pages), len(sets["training"].pages)
            node.UNLABELLED.BOXES = str(folder.teachers_boxes)
            # So that a small pile's pages are not drawn more often than the labelled ones.
            node.UNLABELLED.RATIO = min(node.UNLABELLED.RATIO, taught / (taught + labelled))


def set_schedule(
    cfg: CfgNode, seconds: float, plan: Plan, val_pages: int, role: str = "student"
) -> None:
    """Make the run last ``seconds``, with a few evaluations if they are cheap."""
    step_seconds = plan.run_step_seconds(role)
    steps = int(seconds / step_seconds)
    cfg.GRAPHKD.SOLVER.MINUTES = max(round(seconds / 60, 3), 0.001)
    cfg.GRAPHKD.SOLVER.KEPT_CHECKPOINTS = 1
    if plan.long_budget:  # a lower rate and a long average, against overfitting
        cfg.SOLVER.BASE_LR /= 2
        cfg.GRAPHKD.SOLVER.update(WEIGHT_AVERAGE=1.0, AVERAGE_SPAN=0.5)
    cfg.SOLVER.WARMUP_ITERS = min(cfg.SOLVER.WARMUP_ITERS, steps // 10)
    cfg.SOLVER.CHECKPOINT_PERIOD = max(min(int(_CHECKPOINT_SECONDS / step_seconds), steps // 4), 5)
    cfg.TEST.EVAL_PERIOD = steps // _EVALUATIONS if steps > max(10 * val_pages, 200) else 0
