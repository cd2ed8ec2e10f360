"""Result files: figures, with the machine that gave them."""

import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from read_d2.pages.files import atomic_write

ROOT = Path(__file__).resolve().parent.parent


def write_result(path: Path, figures: dict[str, Any]) -> None:
    """Print the figures, and save them with the processor, thread count and torch version."""
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    machine = {
        "processor": name[1] if name else platform.processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": torch.__version__,
    }
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3))
    text = json.dumps({**rounded, "machine": machine}, indent=2)
    print(text)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")


def record_arms(path: Path, order: Iterable[str], figures: dict[str, Any]) -> None:
    """Write a comparison's arms. Those of ``order`` that were not run keep what the file has."""
    with FileLock(ROOT / "output/results.lock"):
        arms = (json.loads(path.read_text()) if path.exists() else {}) | figures
        write_result(path, {name: arms[name] for name in order if name in arms})


def read_result(name: str) -> dict[str, Any]:
    return json.loads((ROOT / f"results/{name}.json").read_text())
