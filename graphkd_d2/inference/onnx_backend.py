"""An exported detector in ONNX Runtime, which needs neither torch nor Detectron2."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray


def has_cuda() -> bool:
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def _has_vnni() -> bool:
    """Whether the processor is known to add up int8 products in 32 bits. Only Linux says."""
    info = Path("/proc/cpuinfo")
    return info.exists() and b"_vnni" in info.read_bytes()


class OnnxBackend:
    """Safe to call from several threads."""

    def __init__(self, graph: Path | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would otherwise spin on, and slow whatever the caller does between pages.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not _has_vnni():  # int8 sums would overflow on x86; the cure takes half as long again
            options.add_session_config_entry("session.x64quantprecision", "1")
        providers = ["CUDAExecutionProvider"] * has_cuda() + ["CPUExecutionProvider"]
        # That pass would dequantise the finest map anew for each of its eight readers.
        skipped = ["QDQPropagationTransformer"]
        self.session = onnxruntime.InferenceSession(
            graph, options, providers, disabled_optimizers=skipped
        )

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        boxes, scores = self.session.run(None, {"page": pixels})
        return boxes, scores
