"""Running an exported network: in ONNX Runtime, or else in torch, which is imported on demand."""

import os
import shutil
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import graphkd_d2
from graphkd_d2 import zoo
from graphkd_d2.inference.views import Backend
from graphkd_d2.zoo.folder import ONNX, ModelFolder
from read_d2.pages.errors import InputError, install_advice

SEVEN_BITS = "graphkd_d2.seven_bit_weights"
"""In the metadata of an int8 file whose sums cannot overflow on any processor."""
_CUDA = "CUDAExecutionProvider"


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


class Network:
    """An exported network. Called with a number of threads, it gives the backend that uses them.

    It pickles as its zoo name or its folder's path, and is opened again where it is unpickled.

    Args:
        backend: "onnx" or "torch". None means ONNX Runtime, unless only torch can use the GPU.
    """

    def __init__(self, folder: ModelFolder, backend: str | None) -> None:
        if backend not in (None, "onnx", "torch"):
            raise InputError(f"unknown backend {backend!r}: use 'onnx' or 'torch'")
        if backend == "onnx" and ONNX not in folder.checksums:
            raise InputError(f"{folder.path} has no {ONNX}: use the torch backend")
        place = folder.path.name if folder.path.parent == zoo.ROOT else folder.path.absolute()
        self._pickled = place, folder.identity, backend
        self._sessions: dict[tuple[int, int], Backend] = {}
        self._lock = threading.Lock()
        self._shared: Backend | None = None  # torch, or a GPU: neither takes a number of threads
        if backend == "torch" or ONNX not in folder.checksums:
            self._shared = _torch_backend(folder).TorchBackend(folder)
            return
        self._graph = folder.verified(ONNX).absolute()
        self._shared = _onnx_on_gpu(self._graph)
        # Importing torch takes seconds, so it is asked about a GPU only where there may be one.
        if not (self._shared or backend) and shutil.which("nvidia-smi") and _has_torch():
            module = _torch_backend(folder)
            self._shared = module.TorchBackend(folder) if module.has_gpu() else None

    def __call__(self, threads: int) -> Backend:
        if self._shared:
            return self._shared
        key = os.getpid(), threads  # a session's threads do not survive a fork
        if key not in self._sessions:
            with self._lock:
                if key not in self._sessions:
                    self._sessions[key] = OnnxBackend(self._graph, threads)
        return self._sessions[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, self._pickled


@lru_cache(maxsize=4)  # a pool sends the model again with each task
def _reopened(place: str | Path, identity: str, backend: str | None) -> Network:
    folder = ModelFolder.open(zoo.ROOT / place)  # an absolute path stays as it is
    if folder.identity != identity:
        raise InputError(f"{folder.path} is no longer the model that was pickled")
    return Network(folder, backend)


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "detectron2", "timm")))


def _torch_backend(folder: ModelFolder) -> ModuleType:
    if not _has_torch():
        advice = install_advice("detectron2")
        raise InputError(f"{folder.path} needs the torch backend here, and so Detectron2: {advice}")
    graphkd_d2.register()
    from graphkd_d2.inference import torch_backend

    return torch_backend


def _onnx_on_gpu(graph: Path) -> "OnnxBackend | None":
    """A session on this process's GPU, if one really starts there and suits the graph."""
    # CUDA's provider lacks most int8 operators, and would copy to the CPU and back for each.
    if (
        _CUDA not in onnxruntime.get_available_providers()
        or b"QuantizeLinear" in graph.read_bytes()
    ):
        return None
    if hasattr(onnxruntime, "preload_dlls"):  # finds the CUDA libraries that pip has installed
        onnxruntime.preload_dlls()
    backend = OnnxBackend(graph, 1, gpu=int(os.environ.get("LOCAL_RANK", 0)))
    return backend if _CUDA in backend.session.get_providers() else None


def _has_vnni() -> bool:
    """Whether the processor is known to add up int8 products in 32 bits. Only Linux says."""
    info = Path("/proc/cpuinfo")
    return info.exists() and b"_vnni" in info.read_bytes()


class OnnxBackend:
    """Safe to call from several threads."""

    def __init__(self, graph: Path | bytes, threads: int, gpu: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Idle threads would otherwise spin on, and slow whatever the caller does between pages.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        graph = graph.read_bytes() if isinstance(graph, Path) else graph
        if not (_has_vnni() or SEVEN_BITS.encode() in graph):
            # Sums of 8-bit weights would overflow on x86. The cure takes half as long again.
            options.add_session_config_entry("session.x64quantprecision", "1")
        providers = [(_CUDA, {"device_id": gpu})] * (gpu is not None) + ["CPUExecutionProvider"]
        # That pass would dequantise the finest map anew for each of its eight readers.
        skipped = ["QDQPropagationTransformer"]
        self.session = onnxruntime.InferenceSession(
            graph, options, providers, disabled_optimizers=skipped
        )

    def __call__(self, pixels: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
        boxes, scores = self.session.run(None, {"page": pixels})
        return boxes, scores
