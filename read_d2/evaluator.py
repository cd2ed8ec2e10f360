"""DocSim between a detector's pages and the truth, as a Detectron2 evaluator."""

import json
import logging
import re
from pathlib import Path

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from read_d2.metrics import docsim, normalised_docsim
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Layout
from read_d2.pages.records import Record, dataset_pages

# Detectron2's scripts attach their handlers to its own logger only.
_logger = logging.getLogger("detectron2.evaluation.docsim")
_NOTHING = Layout(np.empty((0, 4)), np.empty(0, np.int64))


class DocSimEvaluator(DatasetEvaluator):
    """Scores each page's predicted layout against its true one.

    Args:
        dataset_name: A name in ``DatasetCatalog``, whose records hold the truth.
        output_dir: Where to write every page's scores, worst first, as ``docsim_<name>.json``.
        score_threshold: The confidence from which a detection is part of the layout.
        worst: How many of the worst pages to log.
    """

    def __init__(
        self,
        dataset_name: str,
        output_dir: str | Path | None = None,
        score_threshold: float = 0.5,
        worst: int = 5,
    ) -> None:
        self._dataset_name = dataset_name
        self._output_dir = output_dir
        self._score_threshold = score_threshold
        self._worst = worst
        self.reset()

    def reset(self) -> None:
        self._predicted: dict[int | str, Layout] = {}

    def process(self, inputs: list[Record], outputs: list[Record]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            instances = output["instances"].to("cpu")
            kept = instances[instances.scores >= self._score_threshold]
            height, width = instances.image_size
            boxes = kept.pred_boxes.tensor.detach().double().numpy()
            page = Layout(boxes, kept.pred_classes.numpy(), width, height)
            self._predicted[record["image_id"]] = page

    def evaluate(self) -> dict[str, dict[str, float]]:
        """Return the means over all pages of the dataset on the main process, ``{}`` on others.

        A page that several processes saw counts once. One that none saw scores 0.
        """
        shards = comm.gather(self._predicted, dst=0)
        if not comm.is_main_process():
            return {}
        predicted = {key: page for shard in shards for key, page in shard.items()}
        truths = [page.without_crowds() for page in dataset_pages(self._dataset_name).pages]
        if not truths:
            raise InputError(f"{self._dataset_name}: the dataset has no pages")
        for key in predicted.keys() - {truth.page_id for truth in truths}:
            raise InputError(f"{self._dataset_name}: no page has the predicted image id {key!r}")
        pages = [_score(truth, predicted.get(truth.page_id, _NOTHING)) for truth in truths]
        # Pages with nothing to find score 0 by definition: they are not the worst.
        pages.sort(key=lambda p: (not p["boxes"] + p["predicted_boxes"], p["docsim_normalised"]))
        means = {
            name: float(np.mean([page[name] for page in pages]))
            for name in ("docsim", "docsim_normalised")
        }
        self._report(means, pages)
        return {"docsim": means}

    def _report(self, means: dict[str, float], pages: list[Record]) -> None:
        line = "\n  {docsim_normalised:.3f}  {predicted_boxes} boxes for {boxes}  {file_name}"
        _logger.info(
            "Worst pages of %s by normalised DocSim (%d of its %d pages are empty and score 0):%s",
            self._dataset_name,
            sum(not page["boxes"] for page in pages),
            len(pages),
            "".join(line.format(**page) for page in pages[: self._worst]),
        )
        if self._output_dir is not None:
            name = re.sub(r"[^\w-]+", "_", self._dataset_name).strip("_")[-150:]
            report = {"dataset": self._dataset_name, **means, "pages": pages}
            with atomic_write(Path(self._output_dir) / f"docsim_{name}.json") as file:
                file.write(json.dumps(report, indent=1, default=str).encode())


def _score(truth: Layout, predicted: Layout) -> Record:
    return {
        "image_id": truth.page_id,
        "file_name": truth.file_name,
        "docsim": docsim(truth, predicted),
        "docsim_normalised": normalised_docsim(truth, predicted),
        "boxes": len(truth),
        "predicted_boxes": len(predicted),
    }
