"""Running an exported network: in ONNX Runtime, or else in torch, which is imported on demand."""

import os
import shutil
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import graphkd_d2
from graphkd_d2.inference.detector import Backend
from graphkd_d2.zoo.folder import ONNX, ModelFolder
from read_d2.pages.errors import InputError, install_advice

_CUDA = [name for name in onnxruntime.get_available_providers() if "CUDA" in name]


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def open_backend(folder: ModelFolder, name: str | None) -> Callable[[int], Backend]:
    """A function from a number of threads to the backend. Errors in the files are raised now.

    Args:
        name: "onnx" or "torch". None means ONNX Runtime, unless only torch can use the GPU.
    """
    if name not in (None, "onnx", "torch"):
        raise InputError(f"unknown backend {name!r}: use 'onnx' or 'torch'")
    if name == "onnx" and ONNX not in folder.checksums:
        raise InputError(f"{folder.path} has no {ONNX}: use the torch backend")
    has_torch = all(map(find_spec, ("torch", "detectron2", "timm")))
    needs_torch = name == "torch" or ONNX not in folder.checksums
    if needs_torch and not has_torch:
        advice = install_advice("detectron2")
        raise InputError(f"{folder.path} needs the torch backend here, and so Detectron2: {advice}")
    # Importing torch takes seconds, so it is asked about a GPU only where there may be one.
    if needs_torch or (not name and has_torch and not _CUDA and shutil.which("nvidia-smi")):
        graphkd_d2.register()
        from graphkd_d2.inference.torch_backend import TorchBackend, has_gpu

        if needs_torch or has_gpu():
            backend = TorchBackend(folder)
            return lambda threads: backend  # torch's threads are the whole process's
    lock, session = threading.Lock(), cache(partial(OnnxBackend, folder.verified(ONNX)))

    def shared(threads: int) -> Backend:
        with lock:
            return session(threads)

    return shared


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
        providers = [*_CUDA, "CPUExecutionProvider"]
        # That pass would dequantise the finest map anew for each of its eight readers.
        skipped = ["QDQPropagationTransformer"]
        self.session = onnxruntime.InferenceSession(
            graph, options, providers, disabled_optimizers=skipped
        )

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        boxes, scores = self.session.run(None, {"page": pixels})
        return boxes, scores
