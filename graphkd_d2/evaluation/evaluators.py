"""Detectron2's evaluators for a training run: COCO AP, DocSim and F1."""

import json
import tempfile
import uuid
from pathlib import Path
from typing import Any

from detectron2.data import MetadataCatalog
from detectron2.data.datasets.coco import convert_to_coco_dict
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.evaluation.coco_evaluation import COCOEvaluator
from detectron2.utils import comm

from graphkd_d2.evaluation.scores import MAX_DETECTIONS, Matches
from read_d2.evaluator import DocSimEvaluator
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.records import Record, dataset_pages


def build_evaluator(dataset_name: str, output_dir: str | None = None) -> DatasetEvaluator:
    """Score predictions against the dataset's records, with AP, DocSim and F1."""
    docsim = DocSimEvaluator(dataset_name, output_dir)
    return DatasetEvaluators(
        [coco_evaluator(dataset_name, output_dir), docsim, F1Evaluator(dataset_name)]
    )


def coco_evaluator(dataset_name: str, output_dir: str | None = None) -> COCOEvaluator:
    """``COCOEvaluator`` on the records themselves.

    Left to itself it reads the user's file, where a missing ``area`` crashes it and an annotation
    id of 0 lowers AP; or a cached conversion, which goes stale.
    """
    records = convert_to_coco_dict(dataset_name)  # first: loading fills in the metadata
    metadata = MetadataCatalog.get(dataset_name).as_dict()
    shared = ("thing_classes", "thing_dataset_id_to_contiguous_id")
    alias = uuid.uuid4().hex
    with tempfile.TemporaryDirectory() as folder:
        truth = Path(folder, "truth.json")
        truth.write_text(json.dumps(records))
        MetadataCatalog.get(alias).set(
            json_file=str(truth), **{key: metadata[key] for key in shared if key in metadata}
        )
        try:
            return COCOEvaluator(alias, output_dir=output_dir, max_dets_per_image=MAX_DETECTIONS)
        finally:
            MetadataCatalog.remove(alias)


class F1Evaluator(DatasetEvaluator):
    """:meth:`Matches.f1` of the pages that were seen, by all processes."""

    def __init__(self, dataset_name: str) -> None:
        self.truth = dataset_pages(dataset_name)
        self.reset()

    def reset(self) -> None:
        self.found: dict[Any, Layout] = {}

    def process(self, inputs: list[Record], outputs: list[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            found = output["instances"].to("cpu")
            boxes, labels = found.pred_boxes.tensor.numpy(), found.pred_classes.numpy()
            self.found[record["image_id"]] = Layout(boxes, labels, scores=found.scores.numpy())

    def evaluate(self) -> dict[str, dict[str, float]]:
        found = {key: page for part in comm.gather(self.found) for key, page in part.items()}
        seen = Collection([p for p in self.truth.pages if p.page_id in found], self.truth.classes)
        pages = [found[page.page_id] for page in seen.pages]
        return {"f1": Matches(seen, pages, ious=1).f1()} if pages else {}
