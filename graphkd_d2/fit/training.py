"""Running the trainer inside a fit: the log goes to a file, and the user sees progress."""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage

from graphkd_d2.config_files import read_config
from graphkd_d2.engine.checkpoint import last_checkpoint
from graphkd_d2.engine.setup import complete_config
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.fit.progress import Progress
from read_d2.pages.errors import InputError

_PROBE_STEPS, _PROBE_SECONDS = 10, 5


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Send Detectron2's log, and the tables that pycocotools prints, to a file."""
    file = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler(file)
    handler.setFormatter(logging.Formatter("[%(asctime)s %(name)s] %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # on a full disk
    loggers = [logging.getLogger(name) for name in ("detectron2", "fvcore", "graphkd_d2")]
    before = [(logger.handlers, logger.level, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(file):
            yield
    finally:
        for logger, (handlers, level, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
        with suppress(OSError):
            file.close()


def measure_step(cfg: CfgNode, seconds: float) -> float:
    """The seconds that a training step takes here, found in at most about ``seconds``."""
    with tempfile.TemporaryDirectory() as scratch, EventStorage():
        cfg = cfg.clone()
        cfg.OUTPUT_DIR = scratch
        trainer, times = _trainer(cfg), list[float]()
        while len(times) < 3 or (
            len(times) < _PROBE_STEPS and sum(times) < min(seconds, _PROBE_SECONDS)
        ):
            start = time.perf_counter()
            trainer.run_step()
            times.append(time.perf_counter() - start)
    return min(times)  # the first steps also decode their pages and claim memory


def train(config: Path, progress: Progress) -> None:
    """Run a config to its end, from its last checkpoint if it has one."""
    trainer = _trainer(read_config(config))
    trainer.register_hooks([_Reporter(config.stem, progress)])
    try:
        trainer.train()
    except FloatingPointError as error:
        raise InputError(f"{config}: {error}") from error
    # The last and the best checkpoint are enough to go on from.
    for checkpoint in Path(trainer.cfg.OUTPUT_DIR).glob("model_[0-9]*.pth"):
        if checkpoint != last_checkpoint(trainer.cfg.OUTPUT_DIR):
            checkpoint.unlink()


def _trainer(cfg: CfgNode) -> Trainer:
    complete_config(cfg)
    cfg.freeze()
    Path(cfg.OUTPUT_DIR).mkdir(parents=True, exist_ok=True)
    seed_all_rng(cfg.SEED)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=True)
    return trainer


class _Reporter(HookBase):
    def __init__(self, role: str, progress: Progress) -> None:
        self.role, self.progress, self._shown = role, progress, dict[str, object]()

    def after_step(self) -> None:
        self._show(self.trainer.iter + 1)

    def after_train(self) -> None:
        self._show(self.trainer.iter)

    def _show(self, steps: int) -> None:
        text, results = f"The {self.role} at step {steps}", self.trainer.results
        if results and results is not self._shown:
            self._shown, scores = results, results.get("bbox", {})
            self.progress.say(f"{text}: AP {scores.get('AP', 0):.1f}")
        self.progress.tick(text)
