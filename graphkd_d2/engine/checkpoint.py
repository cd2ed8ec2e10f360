"""Checkpoints that survive a kill at any moment."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
from detectron2.utils import comm
from filelock import BaseFileLock, FileLock, Timeout
from torch import nn

from graphkd_d2.modeling.backbone import body_of
from graphkd_d2.modeling.weights import (
    CONFIG_KEY,
    FORMAT_VERSION,
    VERSION_KEY,
    carry_classes,
    read_checkpoint,
    require_whole,
    stored_classes,
    stored_config,
    write_checkpoint,
)
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write, discard_partial_files

BEST, POINTER = "model_best.pth", "last_checkpoint"


class Checkpointer(DetectionCheckpointer):
    """Writes Detectron2's checkpoints atomically, each with the config that made it."""

    def __init__(
        self,
        model: nn.Module,
        cfg: CfgNode,
        saving: Callable[[], AbstractContextManager[None]] = nullcontext,
        **checkpointables: Any,
    ) -> None:
        """
        Args:
            saving: Entered while a checkpoint is written.
        """
        super().__init__(model, cfg.OUTPUT_DIR, **checkpointables)
        self.cfg, self.saving = cfg, saving
        self._resuming = False

    def save(self, name: str, **kwargs: Any) -> None:
        if self.save_to_disk:
            with self.saving():
                state = {key: part.state_dict() for key, part in self.checkpointables.items()}
                self._write(f"{name}.pth", {**state, **kwargs})
            with atomic_write(Path(self.save_dir, POINTER)) as file:
                file.write(f"{name}.pth".encode())

    def save_if_best(self, score: float, **facts: float) -> None:
        """Keep the model's weights as they are now, unless the best on disk scored as well."""
        if not self.save_to_disk or math.isnan(score):
            return
        best = Path(self.save_dir, BEST)
        # One with no score is kept by a hook of the user's own, such as BestCheckpointer.
        if not best.exists() or score > read_checkpoint(best).get("score", math.inf):
            self._write(BEST, {"score": float(score), **facts})

    def resume_or_load(self, path: str, *, resume: bool = True) -> dict[str, Any]:
        self._resuming = resume and self.has_checkpoint()
        if self.save_to_disk:
            discard_partial_files(self.save_dir)
        return super().resume_or_load(path, resume=resume)

    def _write(self, name: str, state: dict[str, Any]) -> None:
        path = Path(self.save_dir, name)
        self.logger.info(f"Saving checkpoint to {path}")
        ours = {CONFIG_KEY: self.cfg.dump(), VERSION_KEY: FORMAT_VERSION}
        write_checkpoint({"model": self.model.state_dict(), **ours, **state}, path)

    def _load_file(self, filename: str) -> dict[str, Any]:
        self._loading = filename
        return read_checkpoint(filename, self.cfg.GRAPHKD.ALLOW_PICKLE)

    def _load_model(self, checkpoint: dict[str, Any]) -> Any:
        if self._resuming:
            self._require_same_run(checkpoint)
            # Detectron2 0.6 and its main branch look for the optimiser in different places.
            inner = checkpoint["trainer"].setdefault("_trainer", {"iteration": 0})
            state = checkpoint.get("optimizer") or inner["optimizer"]
            checkpoint["optimizer"] = inner["optimizer"] = state
            require_whole(report := super()._load_model(checkpoint), self._loading)
            return report
        classes = self.cfg.GRAPHKD.CLASS_NAMES
        if classes and (old := stored_classes(self._loading, checkpoint)):
            carry_classes(checkpoint["model"], old, self.model, classes)
        report = super()._load_model(checkpoint)
        # Starting weights may lack heads, or have other classes. But with them, ImageNet's are
        # not loaded, so a gap in the body would stay random.
        body = set(body_of(self.model.backbone).parameters())
        unloaded = {*report.missing_keys, *(key for key, _, _ in report.incorrect_shapes)}
        for name, parameter in self.model.named_parameters():
            if parameter in body and name in unloaded:
                raise InputError(f"{self._loading} has no weights for this backbone's {name}")
        return report

    def _require_same_run(self, checkpoint: dict[str, Any]) -> None:
        node, stored = self.cfg.GRAPHKD, (stored_config(checkpoint) or self.cfg).GRAPHKD
        if "trainer" not in checkpoint:
            problem = "was not written by a trainer: resume with the script that wrote it"
        elif stored.SOLVER.MUON != node.SOLVER.MUON:
            setting = f"GRAPHKD.SOLVER.MUON {stored.SOLVER.MUON}"
            problem = f"holds another optimiser's state: resume with {setting}"
        elif stored.CLASS_NAMES != node.CLASS_NAMES or (
            stored.DATA_DIGEST and stored.DATA_DIGEST != node.DATA_DIGEST
        ):
            problem = "is from a run on other pages, labels or test sets: resume with those"
        else:
            return
        advice = "or start a new run in another OUTPUT_DIR, with this file as MODEL.WEIGHTS"
        raise InputError(f"{self._loading} {problem}, {advice}")


def last_checkpoint(run_dir: str | Path) -> Path | None:
    """The checkpoint that ``--resume`` continues from."""
    pointer = Path(run_dir, POINTER)
    return Path(run_dir, pointer.read_text().strip()) if pointer.is_file() else None


def record_config(cfg: CfgNode) -> None:
    """Write the run's ``config.yaml``, as ``default_setup`` does, once it is filled in."""
    if comm.is_main_process():
        with atomic_write(Path(cfg.OUTPUT_DIR, "config.yaml")) as file:
            file.write(cfg.dump().encode())


def claim(run_dir: str | Path) -> BaseFileLock:
    """A lock that keeps other processes' runs out of a folder, until it is released or dropped."""
    path = Path(run_dir, ".lock").resolve()
    lock = FileLock(path, thread_local=False, is_singleton=True)
    if comm.is_main_process():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{run_dir}: another run is using this OUTPUT_DIR") from None
    return lock


def require_no_run(run_dir: str | Path) -> None:
    """Refuse to start afresh over an earlier run's checkpoints."""
    if last_checkpoint(run_dir) or Path(run_dir, BEST).exists():
        raise InputError(f"{run_dir} holds a run: pass --resume, or set another OUTPUT_DIR")


def chosen_checkpoint(run_dir: str | Path) -> Path:
    """A run's best checkpoint, or its last if it kept no best."""
    best = Path(run_dir, BEST)
    chosen = best if best.is_file() else last_checkpoint(run_dir)
    if chosen is None:
        raise InputError(f"{run_dir} holds no checkpoint")
    return chosen
