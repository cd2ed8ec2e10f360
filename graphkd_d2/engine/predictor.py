"""An exported detector in torch."""

import numpy as np
import torch
from detectron2.modeling import build_model
from numpy.typing import NDArray

from graphkd_d2.config import read_config
from graphkd_d2.data.mapper import EvaluationMapper
from graphkd_d2.engine.setup import pick_device
from graphkd_d2.modeling.weights import load_whole, read_checkpoint
from graphkd_d2.zoo.folder import ModelFolder
from read_d2.errors import InputError


class TorchPredictor:
    """Runs on CUDA where there is a GPU."""

    def __init__(self, folder: ModelFolder, score_threshold: float | None) -> None:
        cfg = read_config(folder.config)
        cfg.MODEL.DEVICE = pick_device("cuda")
        if score_threshold is not None:
            cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = checked_threshold(score_threshold)
        weights = folder.verified_weights()
        self.model = build_model(cfg).eval()
        load_whole(self.model, read_checkpoint(weights), weights)
        self.mapper = EvaluationMapper(cfg)

    @torch.no_grad()
    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = self.model([self.mapper.model_input(pixels)])[0]["instances"].to("cpu")
        return found.pred_boxes.tensor.numpy(), found.scores.numpy(), found.pred_classes.numpy()


def checked_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise InputError(f"a score threshold lies between 0 and 1, unlike {threshold}")
    return float(threshold)
