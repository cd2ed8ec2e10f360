"""Reading weights without running code, and loading them whole."""

import io
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager
from torch import nn

from graphkd_d2.config_files import merged_config
from graphkd_d2.zoo.folder import MANIFEST, WEIGHTS, ModelFolder
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import find_class

# Our checkpoints carry the config that made them, as YAML text under this key.
CONFIG_KEY = "graphkd_config"
VERSION_KEY, FORMAT_VERSION = "format_version", 1

# Other trainers leave numpy numbers in their checkpoints. These rebuild them, and nothing else.
_REBUILDERS = [np.float64(0).__reduce__()[0], np.empty(0).__reduce__()[0]]
_NUMPY: list[Any] = [
    np.dtype,
    np.ndarray,
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"},
    *(
        (function, f"{module}.multiarray.{function.__name__}")  # type: ignore[union-attr]
        for function in _REBUILDERS
        for module in ("numpy.core", "numpy._core")
    ),
]


def read_checkpoint(path: str | Path, allow_pickle: bool = False) -> dict[str, Any]:
    """Read a weights file into a dictionary that has the tensors under ``"model"``."""
    is_pickle = ".pkl" in Path(path).suffix
    if is_pickle and not allow_pickle:
        raise InputError(
            f"{path}: loading a .pkl file runs any code in it. If you trust it, set "
            "GRAPHKD.ALLOW_PICKLE True."
        )
    file = PathManager.get_local_path(str(path))
    if not Path(file).is_file():
        raise InputError(f"{path}: no such weights file")
    try:
        if is_pickle:
            reader = DetectionCheckpointer(nn.Module())
            data = reader._load_file(file)
        else:
            with torch.serialization.safe_globals(_NUMPY):
                data = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError):
        raise InputError(f"{path} is damaged, or holds more than tensors and numbers") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} holds no dictionary of tensors")
    if CONFIG_KEY in data and data.get(VERSION_KEY, 1) > FORMAT_VERSION:
        raise InputError(f"{path} is a checkpoint of a newer release: upgrade graphkd-d2")
    return data if isinstance(data.get("model"), dict) else {"model": data}


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Write a weights file whole or not at all."""
    content = io.BytesIO()  # on a full disk, torch's own writer fails without saying why
    torch.save(state, content)
    with atomic_write(path) as file:
        file.write(content.getbuffer())


def stored_config(checkpoint: dict[str, Any]) -> CfgNode | None:
    """The config of the run that wrote a checkpoint, if that was a run of ``GraphKDRCNN``."""
    # Under other checkpointers, GraphKDRCNN leaves it in the metadata of its state dict.
    metadata = getattr(checkpoint.get("model"), "_metadata", {}).get("", {})
    text = checkpoint.get(CONFIG_KEY) or metadata.get(CONFIG_KEY)
    return merged_config(yaml.safe_load(text), skip_unknown=True) if text else None


def stored_classes(path: str | Path, checkpoint: dict[str, Any]) -> list[str]:
    """The class names that came with weights; none for other projects' files."""
    path = Path(path)
    if path.name == WEIGHTS and path.with_name(MANIFEST).is_file():
        return list(ModelFolder.open(path.parent).classes)
    cfg = stored_config(checkpoint)
    return list(cfg.GRAPHKD.CLASS_NAMES) if cfg else []


def carry_classes(
    weights: dict[str, Any], old: Sequence[str], model: nn.Module, new: Sequence[str]
) -> None:
    """Reorder the classifiers' rows in ``weights``, in place, from ``old`` classes to ``new``.

    A class that ``old`` lacks keeps the row that ``model`` was initialised with.
    """
    for key, fresh in model.state_dict().items():
        is_classifier = key.rpartition(".")[0].endswith(("cls_score", "proposal_generator.classes"))
        if is_classifier and key in weights and weights[key].shape[1:] == fresh.shape[1:]:
            stored, weights[key] = weights[key], fresh.detach().cpu().clone()
            weights[key][len(new) :] = stored[len(old) :]  # the background, in layers that have one
            for row, name in enumerate(new):
                if (source := find_class(name, old)) is not None:
                    weights[key][row] = stored[source]


def load_whole(model: nn.Module, checkpoint: dict[str, Any], path: str | Path) -> None:
    """Load weights, and raise where Detectron2 would log a line and leave a layer random."""
    if not checkpoint["model"]:
        raise InputError(f"{path} holds no tensors")
    try:
        report = DetectionCheckpointer(model)._load_model(dict(checkpoint))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    require_whole(report, path)


def require_whole(report: Any, path: str | Path) -> None:
    """Raise if a checkpointer's report shows that the weights are not this model's."""
    wrong = {key: (found, expected) for key, found, expected in report.incorrect_shapes}
    problems = [
        f"{key} has shape {found}, not {expected}" for key, (found, expected) in wrong.items()
    ]
    problems += [f"{key} is missing" for key in report.missing_keys if key not in wrong]
    # A deeper network's weights fill every tensor of a shallower one.
    problems += [f"{key} has no layer" for key in report.unexpected_keys if _is_needed(key)]
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise InputError(f"{path} does not fit the config: {'; '.join(problems[:3])}{more}")


def _is_needed(key: str) -> bool:
    parts = ("backbone.", "roi_heads.box_", "roi_heads.res5.")
    return key.startswith(parts) and not key.endswith("num_batches_tracked")
