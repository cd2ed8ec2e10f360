"""An exported detector in torch."""

import os

import numpy as np
import torch
from detectron2.modeling import build_model
from numpy.typing import NDArray

from graphkd_d2.config_files import read_config
from graphkd_d2.modeling.regions import Deployed
from graphkd_d2.modeling.weights import load_whole, read_checkpoint
from graphkd_d2.zoo.folder import WEIGHTS, ModelFolder


def has_gpu() -> bool:
    return torch.cuda.is_available()


class TorchBackend:
    """Runs on CUDA where there is a GPU. Safe to call from several threads."""

    def __init__(self, folder: ModelFolder) -> None:
        cfg = read_config(folder.config)
        rank = int(os.environ.get("LOCAL_RANK", 0))
        cfg.MODEL.DEVICE = f"cuda:{rank % torch.cuda.device_count()}" if has_gpu() else "cpu"
        weights, model = folder.verified(WEIGHTS), build_model(cfg)
        load_whole(model, read_checkpoint(weights), weights)
        self.detector = Deployed(model)

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        return run_detector(self.detector, pixels)


@torch.no_grad()
def run_detector(detector: Deployed, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
    """(H, W, 3) bytes to boxes (R, 1 or K, 4) and class scores (R, K)."""
    boxes, scores = detector(torch.tensor(pixels, device=detector.model.device))
    return boxes.cpu().numpy(), scores.cpu().numpy()
