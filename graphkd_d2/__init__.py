"""Small, fast document-layout detectors for Detectron2 and LayoutParser.

Importing this package loads neither torch nor Detectron2, which imports it while starting up when
``DETECTRON2_ENV_MODULE=graphkd_d2``.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from graphkd_d2.zoo import find_model

if TYPE_CHECKING:
    from graphkd_d2.inference.detector import Detector

__all__ = ["label_map", "load", "register", "setup_environment"]


def load(
    model: str | Path, backend: str | None = None, score_threshold: float | None = None
) -> "Detector":
    """Open a zoo name or an exported folder, ready to ``detect``.

    Args:
        backend: "torch" is the only one.
        score_threshold: By default, the one that the model was exported with.
    """
    from graphkd_d2.inference.detector import Detector

    folder = find_model(model)
    if backend not in (None, "torch"):
        raise ValueError(f"unknown backend {backend!r}: use 'torch'")
    register()
    from graphkd_d2.engine.predictor import TorchPredictor

    return Detector(TorchPredictor(folder, score_threshold), folder.classes)


def label_map(model: str | Path) -> dict[int, str]:
    """The ``label_map`` that LayoutParser needs for a zoo name or an exported folder."""
    return dict(enumerate(find_model(model).classes))


def register() -> None:
    """Add the components, config keys, datasets and ``lp://`` names. Safe to repeat."""
    # Under DETECTRON2_ENV_MODULE this import registers, and must end before ours begins.
    import detectron2  # noqa: F401

    from graphkd_d2 import plugin

    plugin.register()


def setup_environment() -> None:
    """Detectron2's entry point, which lets its own ``train_net.py`` run our configs."""
    register()
    from graphkd_d2.engine import stock

    stock.install()
