"""Other projects' detectors, as yardsticks. Their ONNX files are the user's to supply."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.inference.selection import select
from read_d2.pages.layout import Layout


def through_layoutparser(model: Any) -> Callable[[Image.Image], Layout]:
    """A ``Detectron2LayoutModel`` as ``score_detector`` wants it. It gives numbers from now on."""
    model.label_map = {}

    def find(page: Image.Image) -> Layout:
        rows = [(*block.coordinates, block.score, block.type) for block in model.detect(page)]
        table = np.reshape(rows, (-1, 6))
        return Layout(table[:, :4], table[:, 5].astype(np.int64), *page.size, scores=table[:, 4])

    return find


class Peer:
    """From a decoded page to blocks, resized by OpenCV as the peers' own libraries do."""

    def __init__(self, file: Path, threads: int, threshold: float) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session, self.threshold = onnxruntime.InferenceSession(file, options), threshold

    def run(self, image: NDArray[np.float32]) -> list[NDArray]:
        return self.session.run(None, {self.session.get_inputs()[0].name: image[None]})


class Yolo(Peer):
    """YOLOv8 on DocLayNet's classes, letterboxed to 1024 x 1024."""

    SIDE, DEFAULT_THRESHOLD = 1024, 0.25

    def find(self, page: Image.Image) -> Layout:
        scale = self.SIDE / max(page.size)
        size = round(page.width * scale), round(page.height * scale)
        left, top = ((self.SIDE - side) // 2 for side in size)
        canvas = np.full((self.SIDE, self.SIDE, 3), 114, np.uint8)
        canvas[top : top + size[1], left : left + size[0]] = cv2.resize(np.asarray(page), size)
        cells = self.run(_planes(canvas))[0][0].T
        centres, halves = cells[:, :2] - (left, top), cells[:, 2:4] / 2
        boxes = np.hstack([centres - halves, centres + halves]) / scale
        return select(boxes[:, None], cells[:, 4:], self.threshold, 0.6, 300)


class PicoDet(Peer):
    """PP-PicoDet at 800 x 608: four levels of scores, then four of binned distances."""

    SIZE = 608, 800
    MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
    STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]

    def find(self, page: Image.Image) -> Layout:
        image = _planes(cv2.resize(np.asarray(page), self.SIZE))
        outputs, boxes, scores = self.run((image - self.MEAN) / self.STD), [], []
        for level, stride in enumerate((8, 16, 32, 64)):
            cells = np.flatnonzero((outputs[level][0] > self.threshold).any(axis=1))
            bins = np.exp(outputs[4 + level][0][cells].reshape(-1, 4, 8))
            sides = bins @ np.arange(8) / bins.sum(axis=2) * (-1, -1, 1, 1)
            rows, columns = np.divmod(cells, -(-self.SIZE[0] // stride))
            boxes.append((np.stack([columns, rows] * 2, axis=1) + 0.5 + sides) * stride)
            scores.append(outputs[level][0][cells])
        scaled = np.vstack(boxes) * np.tile(np.divide(page.size, self.SIZE), 2)
        return select(scaled[:, None], np.vstack(scores), self.threshold, 0.5, 300)


def _planes(pixels: NDArray) -> NDArray[np.float32]:
    return np.stack(cv2.split(pixels)) * np.float32(1 / 255)
