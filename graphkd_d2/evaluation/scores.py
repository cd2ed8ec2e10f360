"""Scores of detected pages against true ones. Nothing here needs torch or Detectron2."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from graphkd_d2.inference.selection import LOWEST_SCORE
from read_d2.metrics import normalised_docsim
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection, Layout

MAX_DETECTIONS = 1000
"""For each page and class. Under COCO's limit of 100, a page of 150 blocks could not pass AP 66."""
AP_THRESHOLD = LOWEST_SCORE
"""The usual score threshold for AP. With it, ``load`` gives every guess of any model."""
_THRESHOLDS = np.arange(1, 19) / 20


class Matches:
    """Detections, matched to the true boxes of their page and class by pycocotools.

    Args:
        found: The scored blocks of each page of ``truth``, in its pixels and with its labels.
        ious: How many of COCO's ten IoU thresholds to match at. All but AP need only the first.
    """

    def __init__(self, truth: Collection, found: Sequence[Layout], ious: int = 10) -> None:
        self.classes = truth.classes
        with redirect_stdout(io.StringIO()):  # pycocotools reports its progress
            self._coco = coco = COCOeval(_coco(truth.pages), _coco(found), "bbox")
            params = coco.params
            params.catIds, params.iouThrs = list(range(len(self.classes))), params.iouThrs[:ious]
            params.areaRng, params.maxDets = [[0, np.inf]], [MAX_DETECTIONS]
            coco.evaluate()
            coco.accumulate()

    def average_precision(self) -> dict[str, float | None]:
        """COCO's box AP in percent, under Detectron2's keys; None where there is no true box."""
        table = 100 * self._coco.eval["precision"]  # (IoU, recall, class, 1, 1); < 0 for none
        parts = {"AP": table, "AP50": table[0], "AP75": table[5]}
        parts |= {f"AP-{name}": table[:, :, label] for label, name in enumerate(self.classes)}
        return {key: float(x[x >= 0].mean()) if x.max() >= 0 else None for key, x in parts.items()}

    def counts(self, thresholds: ArrayLike = 0) -> NDArray[np.int64]:
        """(*thresholds, classes, 3): the blocks found, missed and false at IoU 0.5."""
        counts = np.zeros((*np.shape(thresholds), len(self.classes), 3), np.int64)
        for entry in filter(None, self._coco.evalImgs):  # one for each page and class
            kept = np.less.outer(thresholds, entry["dtScores"]) & ~entry["dtIgnore"][0]
            right = (kept & (entry["dtMatches"][0] > 0)).sum(-1)
            missed, false = (entry["gtIgnore"] == 0).sum() - right, kept.sum(-1) - right
            counts[..., entry["category_id"], :] += np.stack([right, missed, false], -1)
        return counts

    def f1(self) -> dict[str, float]:
        """F1 in percent of all the blocks ``"given"``, and at the ``"best"`` ``"threshold"``."""
        right, missed, false = self.counts([0, *_THRESHOLDS]).sum(axis=1).T
        given, *f1 = (200 * right / (2 * right + missed + false).clip(min=1)).tolist()
        return {"given": given, "best": max(f1), "threshold": float(_THRESHOLDS[np.argmax(f1)])}


def score_detector(find: Callable[[Image.Image], Layout], truth: Collection) -> dict[str, Any]:
    """AP, F1 and DocSim of a function from a page to its blocks, under the trainer's keys."""
    found = [find(read_page(page.file_name)) for page in truth.pages]
    matches, docsim = Matches(truth, found), mean_docsim(truth.pages, found)
    return {
        "bbox": matches.average_precision(),
        "f1": matches.f1(),
        "docsim": {"docsim_normalised": docsim},
    }


def mean_docsim(truths: Sequence[Layout], found: Sequence[Layout]) -> float:
    """Normalised DocSim, without the pages that are rightly found empty."""
    pairs = zip(truths, found, strict=True)
    return float(np.mean([normalised_docsim(a, b) for a, b in pairs if len(a) or len(b)] or [0]))


def _coco(pages: Sequence[Layout]) -> COCO:
    blocks = list[dict[str, Any]]()
    for number, page in enumerate(pages):
        for row, (x0, y0, x1, y1) in enumerate(page.boxes.tolist()):
            block = {
                "id": len(blocks) + 1,  # 0 means "unmatched"
                "image_id": number,
                "category_id": int(page.labels[row]),
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": 1,
                "iscrowd": page.crowd is not None and page.crowd[row],
                "score": None if page.scores is None else float(page.scores[row]),
            }
            blocks.append(block)
    coco = COCO()
    coco.dataset = {"images": [{"id": n} for n in range(len(pages))], "categories": []}
    coco.dataset["annotations"] = blocks
    coco.createIndex()
    return coco
