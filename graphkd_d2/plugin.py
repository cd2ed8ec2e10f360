"""Registration with Detectron2 and LayoutParser."""

import importlib
from functools import cache
from typing import Any

from detectron2.config import defaults
from detectron2.utils.file_io import PathManager
from iopath.common.file_io import PathHandler

from graphkd_d2 import zoo
from graphkd_d2.config import add_graphkd_config
from graphkd_d2.data.builtin import register_painted_sets, register_public_sets

LP_DATASET = "GraphKD"


@cache
def register() -> None:
    """See :func:`graphkd_d2.register`."""
    for module in ("modeling.proposer", "distill.rcnn"):
        importlib.import_module(f"graphkd_d2.{module}")
    add_graphkd_config(defaults._C)
    register_public_sets()
    register_painted_sets()
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on first use
    _register_with_layoutparser()


class _ZooHandler(PathHandler):
    """Serves ``lp://GraphKD/<name>/config`` and ``/weight``, checking the weights' checksum."""

    PREFIX = f"lp://detectron2/{LP_DATASET}/"

    def _get_supported_prefixes(self) -> list[str]:
        return [self.PREFIX]

    def _get_local_path(self, path: str, force: bool = False, **kwargs: Any) -> str:
        name, _, part = path.removeprefix(self.PREFIX).rpartition("/")
        # LayoutParser strips these letters from a name's end: doclaynet_nano comes as doclaynet_na.
        names = {
            alias.rstrip(letters): full
            for letters in ("config", "weight", "")
            for alias, full in zoo.aliases().items()
        }
        folder = zoo.find_model(zoo.ROOT / names[name] if name in names else name)
        return str(folder.config if part == "config" else folder.verified())


def _register_with_layoutparser() -> None:
    try:
        from layoutparser.models.detectron2 import catalog
    except ImportError:  # Training needs no LayoutParser, whose OpenCV fails without libGL.
        return
    # A bare lp://GraphKD means the first entry.
    names = [zoo.DEFAULT, *zoo.aliases()]
    catalog.MODEL_CATALOG[LP_DATASET] = {n: f"{_ZooHandler.PREFIX}{n}/weight" for n in names}
    catalog.CONFIG_CATALOG[LP_DATASET] = {n: f"{_ZooHandler.PREFIX}{n}/config" for n in names}
    catalog.PathManager.register_handler(_ZooHandler())
    catalog.PathManager.set_logging(False)
