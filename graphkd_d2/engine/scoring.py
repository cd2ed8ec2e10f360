"""Scoring a model through the interface that its users call."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import Boxes, Instances

from graphkd_d2.data.mapper import record_pixels
from graphkd_d2.engine.evaluation import build_evaluator


def score_detector(detect: Callable[[np.ndarray], Any], dataset_name: str) -> dict[str, Any]:
    """AP and DocSim of a function from RGB pages to LayoutParser blocks with class names."""
    records = DatasetCatalog.get(dataset_name)
    classes = MetadataCatalog.get(dataset_name).thing_classes
    evaluator = build_evaluator(dataset_name)
    evaluator.reset()
    for record in records:
        pixels = record_pixels(record, "RGB")
        blocks = detect(pixels)
        found = Instances(
            pixels.shape[:2],
            pred_boxes=Boxes(torch.tensor([block.coordinates for block in blocks])),
            scores=torch.tensor([block.score for block in blocks]),
            pred_classes=torch.tensor([classes.index(block.type) for block in blocks]).long(),
        )
        evaluator.process([record], [{"instances": found}])
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its tables
        return dict(evaluator.evaluate())
