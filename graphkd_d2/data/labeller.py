"""The teacher as a source of labels."""

import hashlib
from itertools import combinations

import numpy as np
import torch
from detectron2.config import CfgNode
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.data.lookalikes import Lookalikes
from graphkd_d2.distill.teacher import Teacher, has_teacher
from graphkd_d2.inference.detector import Detector
from graphkd_d2.zoo.folder import Settings
from read_d2.pages.documents import PageImage
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout
from read_d2.pages.records import dataset_pages

_MOST_ERASED = 0.5  # the share of its text that a page may lose, and still be taught


class Labeller:
    """The teacher as a function from a page to the blocks that it is sure of.

    It runs inside :class:`Detector`, so a PDF's text blocks take the edges of their characters.
    A pile of scans often holds the test pages too, which must not be trained on: they get none.

    Attributes:
        classes: ``GRAPHKD.CLASS_NAMES``, or the teacher's own if that is empty.
    """

    def __init__(self, cfg: CfgNode) -> None:
        if not has_teacher(cfg):
            raise InputError("GRAPHKD.UNLABELLED.PAGES needs a teacher under GRAPHKD.TEACHER")
        self.teacher = teacher = Teacher.from_config(cfg)
        self.classes = list(cfg.GRAPHKD.CLASS_NAMES) or teacher.own_classes()
        self.threshold = cfg.GRAPHKD.UNLABELLED.SCORE_THRESHOLD or teacher.score_threshold
        teacher.labels_in(self.classes)  # raises now if the classes do not match
        tests = (page for name in cfg.DATASETS.TEST for page in dataset_pages(name).pages)
        self.test_pages = Lookalikes(page.file_name for page in tests)
        nested = tuple(map(tuple, cfg.GRAPHKD.NESTED_CLASSES))
        if not cfg.GRAPHKD.CLASS_NAMES:  # no labels say which classes nest, so all may
            nested = tuple(combinations(self.classes, 2))
        settings = Settings(
            classes=tuple(self.classes),
            size=(teacher.cfg.INPUT.MIN_SIZE_TEST, teacher.cfg.INPUT.MAX_SIZE_TEST),
            score_threshold=self.threshold,
            nms=teacher.cfg.MODEL.ROI_HEADS.NMS_THRESH_TEST,
            max_blocks=teacher.cfg.TEST.DETECTIONS_PER_IMAGE,
            nested=nested,
        )
        self.detector = Detector(lambda threads: self._scored_regions, 1, settings)

    @property
    def identity(self) -> str:
        """A digest of all that shapes the blocks."""
        facts = self.teacher.cfg.dump(), self.teacher.label_map, self.detector.settings
        digest = hashlib.sha256(repr(facts).encode())
        digest.update(self.teacher.weights_file().read_bytes())
        digest.update(self.test_pages.thumbnails.tobytes())
        return digest.hexdigest()[:16]

    def __call__(self, page: PageImage) -> tuple[Image.Image, Layout]:
        """The image to train on, and its blocks; none if the page is not to be taught.

        Where there is a text layer, what the teacher is unsure of or missed is erased from the
        image. Left there without a box, it would be taught as background.
        """
        if page.image in self.test_pages:
            return page.image, Layout(np.empty((0, 4)), np.empty(0, np.int64), *page.image.size)
        _, scores, _ = found = self.detector.find(page)
        sure = scores > self.threshold
        if not found.texts:
            return page.image, found.take(sure)
        lengths = np.array([len(text) for text in found.texts])
        if lengths[~sure].sum() > _MOST_ERASED * lengths.sum():
            return page.image, found.take([])
        return _erased(page.image, found.boxes[~sure], found.boxes[sure]), found.take(sure)

    def _scored_regions(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        """Any teacher as a backend: from (H, W, 3) RGB to boxes (R, 1, 4) and scores (R, K)."""
        image = torch.tensor(pixels).permute(2, 0, 1)
        page = {"image": image if self.teacher.cfg.INPUT.FORMAT == "RGB" else image.flip(0)}
        floor = self.detector.settings.floor
        boxes, scores, labels = self.teacher.detect(page, self.classes, floor)
        # A region that is torn between classes comes once for each, with the same box.
        boxes, regions = np.unique(boxes, axis=0, return_inverse=True)
        table = np.zeros((len(boxes), len(self.classes) + 1))
        np.add.at(table, (regions.ravel(), labels), scores)
        return boxes[:, None], table[:, :-1]


def _erased(image: Image.Image, boxes: NDArray, spared: NDArray) -> Image.Image:
    """The image with some boxes filled in the colour around them, except in the spared ones."""
    original = np.asarray(image)
    pixels = original.copy()
    for window in _windows(boxes, margin=2):
        part = original[window]
        rim = np.concatenate([part[0], part[-1], part[:, 0], part[:, -1]])
        pixels[window] = np.median(rim, axis=0)
    for window in _windows(spared, margin=0):
        pixels[window] = original[window]
    return Image.fromarray(pixels)


def _windows(boxes: NDArray, margin: int) -> list[tuple[slice, slice]]:
    """The rows and columns of the pixels that each box touches, and of a margin."""
    lows = (np.floor(boxes[:, :2]).astype(int) - margin).clip(min=0)
    highs = np.ceil(boxes[:, 2:]).astype(int) + margin
    return [np.s_[y0:y1, x0:x1] for (x0, y0), (x1, y1) in zip(lows, highs, strict=True)]
