"""Choosing the score threshold on data."""

from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from read_d2.pages.boxes import overlaps
from read_d2.pages.records import Record, record_layout

_THRESHOLDS = np.arange(1, 19) / 20


class F1Evaluator(DatasetEvaluator):
    """F1 at IoU 0.5: of all the blocks given, and at the threshold that makes it best."""

    def __init__(self, dataset_name: str) -> None:
        self.records = {record["image_id"]: record for record in DatasetCatalog.get(dataset_name)}
        self.reset()

    def reset(self) -> None:
        self.pages: dict[Any, tuple[np.ndarray, np.ndarray, int]] = {}

    def process(self, inputs: list[Record], outputs: list[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            found = output["instances"].to("cpu")
            found = found[found.scores.argsort(descending=True)]
            height, width = found.image_size
            truth = record_layout(
                {**self.records[record["image_id"]], "height": height, "width": width}
            )
            fits = overlaps(found.pred_boxes.tensor.numpy(), truth.boxes)
            fits *= found.pred_classes.numpy()[:, None] == truth.labels
            right = np.zeros(len(found), bool)
            for index in np.flatnonzero((fits >= 0.5).any(axis=1)):
                if fits[index].max() >= 0.5:
                    right[index], fits[:, fits[index].argmax()] = True, 0
            self.pages[record["image_id"]] = found.scores.numpy(), right, len(truth)

    def evaluate(self) -> dict[str, dict[str, float]]:
        pages = {key: page for part in comm.gather(self.pages) for key, page in part.items()}
        if not pages:
            return {}
        scores, right, counts = zip(*pages.values(), strict=True)
        kept = np.concatenate(scores) > np.array([0, *_THRESHOLDS])[:, None]
        f1 = 200 * (kept & np.concatenate(right)).sum(1) / (kept.sum(1) + sum(counts)).clip(min=1)
        best = f1[1:].argmax()
        figures = {"given": f1[0], "best": f1[1 + best], "threshold": _THRESHOLDS[best]}
        return {"f1": {name: float(value) for name, value in figures.items()}}
