"""Runs of a set number of minutes."""

import itertools
import json
import math
from types import SimpleNamespace

import pytest
from detectron2.engine import hooks
from support import (
    small_config,
    train,
)

from graphkd_d2.config import default_config
from graphkd_d2.config_files import merged_config, override
from graphkd_d2.engine.trainer import Trainer
from read_d2.pages.errors import InputError

TIMED = {"GRAPHKD.SOLVER.MINUTES": 1.0, "SOLVER.CHECKPOINT_PERIOD": 2, "SOLVER.WARMUP_ITERS": 0}


@pytest.fixture
def ten_seconds_a_step(monkeypatch):
    ticks = itertools.count(0, 10)
    monkeypatch.setattr(
        "graphkd_d2.engine.hooks.time", SimpleNamespace(monotonic=lambda: next(ticks))
    )


def recorded(cfg, rates, stop=None):
    def after_step(trainer):
        rates.append(trainer.optimizer.param_groups[0]["lr"])
        if trainer.iter == stop:
            raise KeyboardInterrupt

    trainer = Trainer(cfg)
    trainer.resume_or_load(True)
    trainer.register_hooks([hooks.CallbackHook(after_step=after_step)])
    trainer.train()


@pytest.mark.usefixtures("ten_seconds_a_step")
def test_the_rate_follows_the_time_across_an_interruption(pages, tmp_path):
    cfg, rates = small_config(pages, tmp_path, TIMED), []
    with pytest.raises(KeyboardInterrupt):
        recorded(cfg, rates, stop=3)
    recorded(cfg, rates)
    cosine = [cfg.SOLVER.BASE_LR * (1 + math.cos(math.pi * step / 6)) / 2 for step in range(6)]
    assert rates == pytest.approx(cosine)
    assert (tmp_path / "last_checkpoint").read_text() == "model_final.pth"
    assert "bbox/AP" in json.loads((tmp_path / "metrics.json").read_text().splitlines()[-1])
    recorded(cfg, rates)
    assert len(rates) == 6


@pytest.mark.usefixtures("ten_seconds_a_step")
def test_only_the_latest_checkpoints_are_kept(pages, tmp_path):
    train(small_config(pages, tmp_path, {**TIMED, "GRAPHKD.SOLVER.KEPT_CHECKPOINTS": 1}))
    assert [path.name for path in tmp_path.glob("model_0*")] == ["model_0000005.pth"]


@pytest.mark.parametrize(
    "change", [{"GRAPHKD.SOLVER.MINUTES": -1.0}, {"SOLVER.LR_SCHEDULER_NAME": "WarmupMultiStepLR"}]
)
def test_a_schedule_that_cannot_be_timed_is_refused(pages, tmp_path, change):
    with pytest.raises(InputError, match="MINUTES"):
        Trainer(small_config(pages, tmp_path, TIMED | change))


def test_whole_numbers_serve_as_floats():
    cfg = default_config()
    override(cfg, ["GRAPHKD.SOLVER.MINUTES", "30", "SOLVER.MAX_ITER", "7"])
    assert (cfg.GRAPHKD.SOLVER.MINUTES, cfg.SOLVER.MAX_ITER) == (30, 7)
    assert merged_config({"GRAPHKD": {"LOSS": {"EDGE_WEIGHT": 0}}}).GRAPHKD.LOSS.EDGE_WEIGHT == 0
