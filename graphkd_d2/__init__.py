"""Small, fast document-layout detectors for Detectron2 and LayoutParser.

Importing this package loads neither torch nor Detectron2, which imports it while starting up when
``DETECTRON2_ENV_MODULE=graphkd_d2``.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from graphkd_d2.zoo import CONFIGS, find_model
from read_d2.pages.errors import InputError, install_advice

if TYPE_CHECKING:
    from graphkd_d2.engine.trainer import Trainer
    from graphkd_d2.inference.detector import Detector

__all__ = ["CONFIGS", "Trainer", "find_model", "label_map", "load", "register", "setup_environment"]

# ONNX Runtime reports to its makers over the network, unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load(
    model: str | Path | None = None,
    backend: str | None = None,
    score_threshold: float | None = None,
    *,
    threads: int | None = None,
    tidy: bool = True,
    text_layer: bool = True,
    direction: str | None = None,
) -> "Detector":
    """Open a zoo name or an exported folder, ready to ``detect``.

    Args:
        model: By default, ``doclaynet_tiny``. A name without its version means the newest.
        backend: "onnx" or "torch"; by default, the fastest that is installed.
        score_threshold: The lowest score of a block. By default, a part of the model's own
            threshold: low enough for guesses to fill what the confident blocks leave.
        threads: For ONNX Runtime and for batches; by default, all cores.
        tidy: False gives the network's own boxes for the page as it lies, sorted by score.
        text_layer: Whether to take a PDF's text, and its blocks' edges, from its text layer.
        direction: "ltr" or "rtl"; by default that of the text layer, and "ltr" without one.
    """
    from graphkd_d2.inference.backends import Network, default_threads
    from graphkd_d2.inference.detector import Detector
    from graphkd_d2.inference.edges import EdgeRefiner

    if threads is not None and threads < 1:
        raise InputError(f"the number of threads must be at least 1, not {threads}")
    folder, threads = find_model(model), threads or default_threads()
    refiner, network = EdgeRefiner.of(folder), Network(folder, backend)
    return Detector(
        network, threads, folder.settings, score_threshold, tidy, text_layer, direction, refiner
    )


def label_map(model: str | Path) -> dict[int, str]:
    """The ``label_map`` that LayoutParser needs for a zoo name or an exported folder."""
    return dict(enumerate(find_model(model).classes))


def register() -> None:
    """Add the components, config keys, datasets and ``lp://`` names. Safe to repeat."""
    try:
        # Under DETECTRON2_ENV_MODULE this import registers, and must end before ours begins.
        import detectron2  # noqa: F401

        from graphkd_d2 import plugin

        plugin.register()
    except ModuleNotFoundError as error:
        advice = f"{error}: {install_advice(error.name)}"
        raise ModuleNotFoundError(advice, name=error.name) from error


def setup_environment() -> None:
    """Detectron2's entry point, which lets its own ``train_net.py`` run our configs."""
    register()
    from graphkd_d2.engine import stock

    stock.install()


def __getattr__(name: str) -> "type[Trainer]":
    """``graphkd_d2.Trainer`` needs Detectron2, and so is imported only when asked for."""
    if name != "Trainer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    register()
    from graphkd_d2.engine.trainer import Trainer

    return Trainer
