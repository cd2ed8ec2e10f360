"""An exported detector in ONNX Runtime, which needs neither torch nor Detectron2."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from graphkd_d2.zoo.folder import ONNX, ModelFolder


def has_cuda() -> bool:
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


class OnnxBackend:
    """Safe to call from several threads."""

    def __init__(self, folder: ModelFolder, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would otherwise spin on, and slow whatever the caller does between pages.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = ["CUDAExecutionProvider"] * has_cuda() + ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(folder.verified(ONNX), options, providers)

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        boxes, scores = self.session.run(None, {"page": pixels})
        return boxes, scores
