"""COCO AP, DocSim and F1 on a registered dataset."""

import json
import tempfile
import uuid
from pathlib import Path

from detectron2.data import MetadataCatalog
from detectron2.data.datasets.coco import convert_to_coco_dict
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators
from detectron2.evaluation.coco_evaluation import COCOEvaluator

from graphkd_d2.evaluation.threshold import F1Evaluator
from read_d2.evaluator import DocSimEvaluator

# Results on a page of 150 blocks could not pass AP 66 under COCO's limit of 100.
MAX_DETECTIONS = 1000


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
