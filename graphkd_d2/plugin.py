"""Registration with Detectron2 and LayoutParser."""

import importlib
import os
from contextlib import suppress
from functools import cache
from typing import Any

from detectron2.config import defaults
from detectron2.utils.file_io import PathManager
from iopath.common.file_io import NativePathHandler

from graphkd_d2 import zoo
from graphkd_d2.config import add_graphkd_config
from graphkd_d2.data.builtin import register_named_sets


@cache
def register() -> None:
    """See :func:`graphkd_d2.register`."""
    for module in ("modeling.proposer", "distill.rcnn"):
        importlib.import_module(f"graphkd_d2.{module}")
    add_graphkd_config(defaults._C)
    register_named_sets()
    PathManager.register_handler(_ZooWeights())
    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on first use
    with suppress(ImportError):  # Training needs no LayoutParser, whose OpenCV fails without libGL.
        from graphkd_d2 import layout_parser

        layout_parser.register()


class _ZooWeights(NativePathHandler):
    """Lets any checkpointer load a zoo name. A path that only starts like one stays a path."""

    def _get_supported_prefixes(self) -> list[str]:
        return list(zoo.aliases())

    def _get_local_path(self, path: str, force: bool = False, **kwargs: Any) -> str:
        if zoo.is_name(path):
            return str(zoo.find_model(path).verified())
        return os.fspath(path)
