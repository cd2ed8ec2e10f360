"""The teacher as a source of labels."""

import hashlib
import json

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from PIL import Image

from graphkd_d2.data.lookalikes import Lookalikes
from graphkd_d2.data.mapper import EvaluationMapper
from graphkd_d2.distill.teacher import Teacher, has_teacher
from graphkd_d2.inference.selection import tidy
from graphkd_d2.inference.views import is_blank
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout


class Labeller:
    """The teacher as a function from a page to the blocks that it is sure of.

    A pile of scans often holds the test pages too, which must not be trained on: they get none.
    """

    def __init__(self, cfg: CfgNode) -> None:
        """Its ``classes`` are ``GRAPHKD.CLASS_NAMES``, or the teacher's own if that is empty."""
        if not has_teacher(cfg):
            raise InputError("GRAPHKD.UNLABELLED.PAGES needs a teacher under GRAPHKD.TEACHER")
        self.teacher = teacher = Teacher.from_config(cfg)
        self.classes = list(cfg.GRAPHKD.CLASS_NAMES) or teacher.own_classes()
        self.threshold = cfg.GRAPHKD.UNLABELLED.SCORE_THRESHOLD or teacher.score_threshold
        teacher.labels_in(self.classes)  # raises now if the classes do not match
        self.mapper, count = EvaluationMapper(teacher.cfg), len(self.classes)
        tests = (record for name in cfg.DATASETS.TEST for record in DatasetCatalog.get(name))
        self.test_pages = Lookalikes(record["file_name"] for record in tests)
        index = self.classes.index
        self.nested = [(index(outer), index(inner)) for outer, inner in cfg.GRAPHKD.NESTED_CLASSES]
        if not cfg.GRAPHKD.CLASS_NAMES:  # no labels say which classes nest, so all may
            self.nested = [(a, b) for a in range(count) for b in range(a)]

    @property
    def identity(self) -> str:
        """All that shapes the blocks."""
        teacher = self.teacher
        facts = teacher.cfg.dump(), teacher.label_map, self.classes, self.nested, self.threshold
        digest = hashlib.sha256(json.dumps(facts).encode())
        digest.update(teacher.weights_file().read_bytes())
        digest.update(self.test_pages.thumbnails.tobytes())
        return digest.hexdigest()[:16]

    def __call__(self, page: Image.Image) -> Layout:
        if is_blank(np.asarray(page)) or page in self.test_pages:
            return Layout(np.empty((0, 4)), np.empty(0, np.int64), *page.size)
        boxes, scores, labels = self.teacher.detect(
            self.mapper.model_input(page), self.classes, self.threshold
        )
        found = Layout(boxes, labels, *page.size, scores=scores)
        found = found.take(np.argsort(-scores, kind="stable"))
        found = tidy(found.take(found.labels < len(self.classes)), 0, self.nested)
        return found.take(found.scores > 0)
