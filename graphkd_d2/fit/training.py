"""The training that a fit does: of the layout generator, and of the detectors."""

import json
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils.env import seed_all_rng
from detectron2.utils.events import EventStorage

from graphkd_d2.config_files import read_config
from graphkd_d2.data.synthetic import synthetic_pages
from graphkd_d2.engine.checkpoint import last_checkpoint
from graphkd_d2.engine.trainer import Trainer
from graphkd_d2.fit.plan import is_outdated
from graphkd_d2.fit.progress import Progress
from graphkd_d2.fit.recipes import add_painted_pages
from read_d2 import generator
from read_d2.generator.batch import MAX_LEAVES
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

PACE_STEPS = 20
"""The pace of a run is the median of so many steps."""
SAMPLED_PAGES = 60
"""A few painted pages are made of regions from so many real ones, which saves time."""


def learn_layouts(train: Collection, cfg: CfgNode, out: Path, seconds: float) -> str:
    """Write a generator for a prepared config to ``out``; or return why its pages would do harm."""
    pages = [page for page in train.pages if 0 < len(page) <= MAX_LEAVES]
    if not pages:
        return f"a generator takes at most {MAX_LEAVES} boxes a page"
    trained = generator.train(Collection(pages, train.classes), seed=cfg.SEED, seconds=seconds)
    with tempfile.TemporaryDirectory(prefix=".generator-", dir=out.parent) as scratch:
        generator.save(trained, whole := Path(scratch, "whole"))
        add_painted_pages(cfg, whole)
        trial = islice(synthetic_pages(cfg, SAMPLED_PAGES).stream(0), 30)
        painted = statistics.fmean(len(layout) for _, layout in trial)
        if painted < 0.4 * (real := statistics.fmean(map(len, pages))):
            return f"they would have {painted:.1f} boxes each, and yours have {real:.1f}"
        whole.replace(out)
    return ""


def measure_step(cfg: CfgNode, seconds: float) -> float:
    """The seconds that a training step takes here, found in at most about ``seconds``."""
    with tempfile.TemporaryDirectory() as scratch, EventStorage():
        cfg.OUTPUT_DIR = scratch
        trainer, times = _trainer(cfg), list[float]()
        while len(times) < 3 or (len(times) < 10 and sum(times) < min(seconds, 5)):
            start = time.perf_counter()
            trainer.run_step()
            times.append(time.perf_counter() - start)
    return min(times)  # the first steps also decode their pages and claim memory


class Outpaced(Exception):
    """Steps take only ``seconds``, far less than the plan assumes."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def train(config: Path, progress: Progress, planned_step: float = 0) -> None:
    """Run a config to its end, from its last checkpoint if it has one.

    Raises:
        Outpaced: If steps turn out so much quicker than ``planned_step`` that a new plan pays.
    """
    trainer = _trainer(read_config(config))
    trainer.register_hooks([_Reporter(progress), _Pace(planned_step, progress)])
    try:
        trainer.train()
    except FloatingPointError as error:
        raise InputError(f"{config}: {error}") from error
    # The last and the best checkpoint are enough to go on from.
    for checkpoint in Path(trainer.cfg.OUTPUT_DIR).glob("model_[0-9]*.pth"):
        if checkpoint != last_checkpoint(trainer.cfg.OUTPUT_DIR):
            checkpoint.unlink()


def logged_rows(run: Path) -> Iterator[dict[str, float]]:
    """The rows of a run's ``metrics.json``, but for any that an interruption cut short."""
    for line in (run / "metrics.json").read_bytes().splitlines():
        with suppress(ValueError):
            yield json.loads(line)


def curve(run: Path, key: str) -> dict[int, float]:
    """A logged figure by step. After an interruption, a step's later value counts."""
    return dict(sorted({int(r["iteration"]): r[key] for r in logged_rows(run) if key in r}.items()))


def _trainer(cfg: CfgNode) -> Trainer:
    cfg.freeze()
    Path(cfg.OUTPUT_DIR).mkdir(parents=True, exist_ok=True)
    seed_all_rng(cfg.SEED)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=True)
    return trainer


class _Pace(HookBase):
    def __init__(self, planned: float, progress: Progress) -> None:
        self.planned, self.progress, self._times = (
            planned,
            progress,
            deque[float](maxlen=PACE_STEPS),
        )

    def before_step(self) -> None:
        self._start = time.perf_counter()

    def after_step(self) -> None:
        self._times.append(time.perf_counter() - self._start)
        pace = statistics.median(self._times)
        is_known, left = len(self._times) == PACE_STEPS, self.progress.left
        if is_known and is_outdated(self.planned, pace, self.trainer.iter, left):
            raise Outpaced(pace)


class _Reporter(HookBase):
    def __init__(self, progress: Progress) -> None:
        self.progress, self._shown = progress, dict[str, object]()

    def after_step(self) -> None:
        self._show(self.trainer.iter + 1)

    def after_train(self) -> None:
        self._show(self.trainer.iter)

    def _show(self, steps: int) -> None:
        text, results = f"At step {steps}", self.trainer.results
        if results and results is not self._shown:
            self._shown, scores = results, results.get("bbox", {})
            self.progress.say(f"{text}: AP {scores.get('AP', 0):.1f}")
        self.progress.tick(text)
