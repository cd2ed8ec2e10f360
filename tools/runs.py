"""Training runs that a tool can stop, and finish later."""

import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import detectron2
from filelock import FileLock
from reporting import ROOT

from graphkd_d2.fit.training import curve, logged_rows

_STOCK_SCRIPT = Path(detectron2.__file__).parent.parent / "tools/train_net.py"


def finish(
    config: Path,
    folder: Path,
    changes: Sequence[object] = (),
    processes: int = 1,
    stock: bool = False,
) -> None:
    """Train a config into ``folder``, unless that is done; ``stock`` uses Detectron2's script."""
    command = [
        *(sys.executable, _STOCK_SCRIPT if stock else ROOT / "tools/train_net.py"),
        *("--config-file", config, "--resume", "--num-gpus", processes, "--dist-url", "auto"),
        *("OUTPUT_DIR", folder, *changes),
    ]
    hook = {"DETECTRON2_ENV_MODULE": "graphkd_d2"} if stock else {}
    with FileLock(folder / "lock"):  # a second process that wants this run waits for it
        if not (folder / "finished").exists():
            subprocess.run(list(map(str, command)), env=os.environ | hook, cwd=ROOT, check=True)
            (folder / "finished").touch()


def last_figures(folder: Path) -> dict[str, float]:
    """The last value that a run logged under each name."""
    return {key: value for row in logged_rows(folder) for key, value in row.items()}


def steps(folder: Path) -> int:
    """The number of steps that a run has taken."""
    return max(curve(folder, "total_loss")) + 1


def minutes(folder: Path) -> float:
    """A run's steps times their median length, which a busy spell of the machine does not move."""
    return steps(folder) * statistics.median(curve(folder, "time").values()) / 60
