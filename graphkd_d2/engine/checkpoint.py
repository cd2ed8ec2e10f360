"""Checkpoints that survive a kill at any moment."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import CfgNode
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
        if not best.exists() or score > read_checkpoint(best).get("score", -math.inf):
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
        classes = self.cfg.GRAPHKD.CLASS_NAMES
        if not self._resuming and classes and (old := stored_classes(self._loading, checkpoint)):
            carry_classes(checkpoint["model"], old, self.model, classes)
        report = super()._load_model(checkpoint)
        if self._resuming:
            # 0.6 and the main branch keep the optimiser in different places.
            if "trainer" in self.checkpointables and (
                ("optimizer" in self.checkpointables) != ("optimizer" in checkpoint)
            ):
                raise InputError(
                    f"{self._loading} is from another version of Detectron2: resume with that "
                    "one, or start a new run with this file as MODEL.WEIGHTS"
                )
            require_whole(report, self._loading)
            stored = stored_config(checkpoint)
            if stored and stored.GRAPHKD.SOLVER.MUON != self.cfg.GRAPHKD.SOLVER.MUON:
                raise InputError(
                    f"{self._loading} holds another optimiser's state: resume with "
                    f"GRAPHKD.SOLVER.MUON {stored.GRAPHKD.SOLVER.MUON}"
                )
            return report
        # Starting weights may lack heads, or have other classes. But with them, ImageNet's are
        # not loaded, so a gap in the body would stay random.
        body = set(body_of(self.model.backbone).parameters())
        unloaded = {*report.missing_keys, *(key for key, _, _ in report.incorrect_shapes)}
        for name, parameter in self.model.named_parameters():
            if parameter in body and name in unloaded:
                raise InputError(f"{self._loading} has no weights for this backbone's {name}")
        return report


def last_checkpoint(run_dir: str | Path) -> Path | None:
    """The checkpoint that ``--resume`` continues from."""
    pointer = Path(run_dir, POINTER)
    return Path(run_dir, pointer.read_text().strip()) if pointer.is_file() else None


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
