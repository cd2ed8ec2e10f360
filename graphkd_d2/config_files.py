"""Reading and writing config files, without running code."""

import io
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode

from graphkd_d2.config import default_config
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write


def read_config(path: str | Path, *, skip_unknown: bool = False) -> CfgNode:
    """Read a YAML config and its bases over the defaults.

    Args:
        skip_unknown: Pass over keys that only another Detectron2 or another plugin has.
    """
    try:
        return merged_config(_DataOnlyNode.load_yaml_with_base(str(path)), skip_unknown)
    except InputError:
        raise
    except (AssertionError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def write_config(cfg: CfgNode, path: Path) -> None:
    """Write a config that needs no base, and that each version of Detectron2 can read."""
    values = {"VERSION": cfg.VERSION, **changed_values(cfg, default_config())}
    with atomic_write(path) as file:
        yaml.safe_dump(values, file, default_flow_style=None, encoding="utf-8", allow_unicode=True)


def merged_config(values: dict[str, Any], skip_unknown: bool = False) -> CfgNode:
    """The defaults, overridden by a tree of plain values."""
    cfg = default_config()
    values = _known(values, cfg) if skip_unknown else values
    cfg.merge_from_other_cfg(CfgNode(_as_floats(values, cfg)))
    return cfg


def _as_floats(value: Any, default: Any) -> Any:
    """People write 30 for 30.0, which yacs refuses."""
    if isinstance(value, dict) and isinstance(default, dict):
        return {key: _as_floats(inner, default.get(key)) for key, inner in value.items()}
    return float(value) if type(value) is int and type(default) is float else value


def override(cfg: CfgNode, pairs: Sequence[str]) -> None:
    """Apply a command line's KEY VALUE pairs."""
    pairs = list(pairs)
    for index in range(1, len(pairs), 2):
        default = reduce(
            lambda node, key: getattr(node, key, None), pairs[index - 1].split("."), cfg
        )
        if type(default) is float and pairs[index].isdecimal():
            pairs[index] += ".0"
    try:
        cfg.merge_from_list(pairs)
    except (AssertionError, ValueError) as error:
        raise InputError(f"command line: {error}") from error


def changed_values(node: CfgNode, defaults: CfgNode) -> dict[str, Any]:
    """What differs from the defaults, in plain dictionaries."""
    return {
        key: changed_values(value, defaults[key]) if isinstance(value, CfgNode) else value
        for key, value in node.items()
        if value != defaults[key]
    }


def _known(values: dict[str, Any], defaults: CfgNode) -> dict[str, Any]:
    return {
        key: _known(value, defaults[key]) if isinstance(value, dict) else value
        for key, value in values.items()
        if key in defaults
    }


class _Loader(yaml.SafeLoader):
    """Plain YAML, and the tuples that older Detectron2s wrote into their configs."""


_Loader.add_constructor(
    "tag:yaml.org,2002:python/tuple", _Loader.yaml_constructors[_Loader.DEFAULT_SEQUENCE_TAG]
)


class _DataOnlyNode(CfgNode):
    @classmethod
    def _open_cfg(cls, filename: str) -> io.StringIO:
        try:
            values = yaml.load(Path(filename).read_bytes(), _Loader)
        except OSError as error:
            raise InputError(f"{filename}: {error.strerror}") from error
        except yaml.YAMLError as error:
            raise InputError(f"{filename}: not plain YAML data: {error}") from error
        if not isinstance(values, dict):
            raise InputError(f"{filename}: not a Detectron2 YAML config")
        return io.StringIO(yaml.safe_dump(values))
