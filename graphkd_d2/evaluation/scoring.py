"""Scoring a model through the interface that its users call."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from detectron2.data import DatasetCatalog
from detectron2.structures import Boxes, Instances
from PIL import Image

from graphkd_d2.evaluation.evaluators import build_evaluator
from read_d2.pages.layout import Layout
from read_d2.pages.records import record_image


def score_detector(find: Callable[[Image.Image], Layout], dataset_name: str) -> dict[str, Any]:
    """AP, DocSim and F1 of a function from pages to blocks with the dataset's labels."""
    evaluator = build_evaluator(dataset_name)
    evaluator.reset()
    for record in DatasetCatalog.get(dataset_name):
        page = record_image(record)
        boxes, scores, labels = map(torch.tensor, find(page))
        found = Instances(
            page.size[::-1], pred_boxes=Boxes(boxes), scores=scores, pred_classes=labels
        )
        evaluator.process([record], [{"instances": found}])
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its tables
        return dict(evaluator.evaluate())


def through_layoutparser(model: Any) -> Callable[[Image.Image], Layout]:
    """A ``Detectron2LayoutModel`` that has no label map, as :func:`score_detector` wants it."""

    def find(page: Image.Image) -> Layout:
        rows = [(*block.coordinates, block.score, block.type) for block in model.detect(page)]
        table = np.reshape(rows, (-1, 6))
        return Layout(table[:, :4], table[:, 5].astype(np.int64), *page.size, scores=table[:, 4])

    return find
