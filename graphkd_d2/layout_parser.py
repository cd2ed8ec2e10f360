"""Lets LayoutParser's own classes open the zoo and exported folders, with their class names."""

from functools import wraps
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import yaml
from iopath.common.file_io import PathHandler
from layoutparser.models import auto_layoutmodel
from layoutparser.models.detectron2 import catalog
from layoutparser.models.detectron2.layoutmodel import Detectron2LayoutModel

from graphkd_d2 import zoo
from graphkd_d2.zoo.folder import MANIFEST, WEIGHTS, ModelFolder

DATASET = "GraphKD"
_PREFIX = f"lp://detectron2/{DATASET}/"
_stock_init = Detectron2LayoutModel.__init__


def register() -> None:
    """Add the ``lp://GraphKD`` names. Other projects' models open as they did."""
    names = [zoo.DEFAULT, *zoo.aliases()]  # A bare lp://GraphKD means the first.
    catalog.MODEL_CATALOG[DATASET] = {name: f"{_PREFIX}{name}/weight" for name in names}
    catalog.CONFIG_CATALOG[DATASET] = {name: f"{_PREFIX}{name}/config" for name in names}
    catalog.PathManager.register_handler(_ZooHandler())
    catalog.PathManager.set_logging(False)
    # AutoLayoutModel takes the class whose key is part of the path.
    auto_layoutmodel.ALL_AVAILABLE_BACKENDS[DATASET] = Detectron2LayoutModel
    Detectron2LayoutModel.__init__ = _init


class _ZooHandler(PathHandler):
    """Serves ``lp://GraphKD/<name>/config`` and ``/weight``, checking the weights' checksum."""

    def _get_supported_prefixes(self) -> list[str]:
        return [_PREFIX]

    def _get_local_path(self, path: str, force: bool = False, **kwargs: Any) -> str:
        name, _, part = path.removeprefix(_PREFIX).rpartition("/")
        # LayoutParser strips the letters of "config" or "weight" from a name's end: nano to na.
        names = {
            alias.rstrip(letters): full
            for letters in ("config", "weight", "")
            for alias, full in zoo.aliases().items()
        }
        folder = zoo.find_model(zoo.ROOT / names[name] if name in names else name)
        return str(folder.config if part == "config" else folder.verified())


@wraps(_stock_init)
def _init(
    self: Detectron2LayoutModel,
    config_path: str | PathLike,
    model_path: str | PathLike | None = None,
    label_map: dict[int, str] | None = None,
    extra_config: list | None = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    config, extra = fspath(config_path), list(extra_config or ())
    folder = _folder_of(config)
    if folder and yaml.safe_load(Path(config).read_bytes())["MODEL"].get("WEIGHTS") == WEIGHTS:
        extra = ["MODEL.WEIGHTS", str(folder.verified()), *extra]  # not the working folder's
    _stock_init(self, config, model_path and fspath(model_path), label_map, extra, *args, **kwargs)
    if label_map is None and (folder := _folder_of(self.cfg.MODEL.WEIGHTS)):
        self.label_map = dict(enumerate(folder.classes))


def _folder_of(file: str) -> ModelFolder | None:
    """The exported folder that a file is part of, if any."""
    folder = Path(file).parent
    ours = Path(file).is_file() and all((folder / name).is_file() for name in (MANIFEST, WEIGHTS))
    return ModelFolder.open(folder) if ours else None
