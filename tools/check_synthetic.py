#!/usr/bin/env python
"""How real painted pages look to a detector that saw only real ones, and how fast they come.

The judge is a YOLOv8 trained on DocLayNet, as an ONNX file that you supply; it needs onnxruntime.
"""

import argparse
import time
from itertools import islice
from pathlib import Path
from typing import Any

import layoutparser
import numpy as np
import onnxruntime
import torch
from PIL import Image
from reporting import ROOT, write_result
from torchvision.ops import batched_nms, box_convert

import graphkd_d2
from graphkd_d2.data.builtin import DOCLAYNET_CLASSES, datasets_root
from graphkd_d2.engine.scoring import score_detector
from read_d2 import register_read_dataset
from read_d2.render.regions import RealPages
from read_d2.render.settings import RenderSettings
from read_d2.synthetic import SyntheticPages

SIDE = 1024


class Yolo:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(file, options)

    def detect(self, pixels: np.ndarray) -> list[Any]:
        scale = SIDE / max(pixels.shape)
        size = round(pixels.shape[1] * scale), round(pixels.shape[0] * scale)
        left, top = ((SIDE - side) // 2 for side in size)
        canvas = Image.new("RGB", (SIDE, SIDE), (114, 114, 114))
        canvas.paste(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR), (left, top))
        image = np.asarray(canvas, np.float32).transpose(2, 0, 1)[None] / 255
        cells = torch.tensor(
            self.session.run(None, {self.session.get_inputs()[0].name: image})[0][0]
        ).T
        rows, labels = (cells[:, 4:] > 0.01).nonzero().T
        boxes = (
            box_convert(cells[rows, :4], "cxcywh", "xyxy") - torch.tensor([left, top] * 2)
        ) / scale
        scores = cells[rows, labels + 4]
        return [
            layoutparser.TextBlock(
                layoutparser.Rectangle(*boxes[i].tolist()),
                type=DOCLAYNET_CLASSES[labels[i]],
                score=scores[i].item(),
            )
            for i in batched_nms(boxes, scores, labels, 0.6)
        ]


def pages_a_core_second(pages: SyntheticPages, count: int) -> dict[str, float]:
    """Sampling and painting, by processor time: while the caches fill, and afterwards."""
    stream, rates = pages.stream(seed=7), {}
    for phase in ("first", "next"):
        start = time.process_time()
        rates[phase] = sum(1 for _ in islice(stream, count)) / (time.process_time() - start)
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yolo", type=Path)
    parser.add_argument("--count", type=int, default=200, help="pages to judge from each source")
    args = parser.parse_args()
    graphkd_d2.register()
    judge, real = Yolo(args.yolo), RealPages.read(datasets_root() / "doclaynet/train.json")
    figures: dict[str, Any] = {"pages": args.count}
    for source, regions in (("drawn", None), ("regions", real)):
        speed = pages_a_core_second(SyntheticPages(None, RenderSettings(700, 1), regions), 500)
        settings = RenderSettings(region_share=1)
        register_read_dataset(source, None, args.count, 2, settings=settings, regions=regions)
        scores = score_detector(judge.detect, source)["bbox"]
        figures[source] = {"pages_a_core_second": speed, "judge": scores}
    write_result(ROOT / "results/synthetic_pages.json", figures)
