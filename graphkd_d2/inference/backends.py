"""Choosing a backend for an exported model."""

import os
import shutil
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import graphkd_d2
from graphkd_d2.inference.detector import Backend
from graphkd_d2.zoo.folder import ONNX, ModelFolder
from read_d2.pages.errors import InputError, install_advice


def default_threads() -> int:
    """This process's share of the cores that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def open_backend(folder: ModelFolder, name: str | None) -> Callable[[int], Backend]:
    """A function from a number of threads to the backend. Errors in the files are raised now."""
    name = name or _fastest(folder)
    if name == "onnx":
        from graphkd_d2.inference.onnx_backend import OnnxBackend

        if ONNX not in folder.checksums:
            raise InputError(f"{folder.path} has no {ONNX}: use the torch backend")
        graph = folder.verified(ONNX)
        lock, session = threading.Lock(), cache(lambda threads: OnnxBackend(graph, threads))

        def shared(threads: int) -> Backend:
            with lock:
                return session(threads)

        return shared
    if name != "torch":
        raise InputError(f"unknown backend {name!r}: use 'onnx' or 'torch'")
    if not _has_torch():
        raise InputError(
            f"{folder.path} needs the torch backend here, and so Detectron2: "
            + install_advice("detectron2")
        )
    graphkd_d2.register()
    from graphkd_d2.inference.torch_backend import TorchBackend

    backend = TorchBackend(folder)
    return lambda threads: backend  # torch's threads are the whole process's


def _has_torch() -> bool:
    return all(find_spec(package) for package in ("torch", "detectron2", "timm"))


def _fastest(folder: ModelFolder) -> str:
    """ONNX Runtime, unless only torch can use this machine's GPU."""
    if ONNX not in folder.checksums or not find_spec("onnxruntime"):
        return "torch"
    from graphkd_d2.inference.onnx_backend import has_cuda

    # Importing torch takes a second, so it is asked only where there may be a GPU.
    if not has_cuda() and (shutil.which("nvidia-smi") or "torch" in sys.modules) and _has_torch():
        import torch

        if torch.cuda.is_available():
            return "torch"
    return "onnx"
