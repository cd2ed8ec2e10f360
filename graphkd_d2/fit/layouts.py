"""The stage that learns the user's layouts."""

import statistics
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from detectron2.config import CfgNode
from PIL import Image

from graphkd_d2.data.synthetic import synthetic_pages
from graphkd_d2.fit.recipes import add_painted_pages
from read_d2 import generator
from read_d2.generator.batch import MAX_LEAVES
from read_d2.pages.layout import Collection, Layout

_TRIAL_PAGES, _CUT_FROM, _LEAST_BOXES = 30, 60, 0.4


def learn_layouts(train: Collection, cfg: CfgNode, out: Path, seconds: float) -> str:
    """Write a generator to ``out``; or else return why its pages would do harm.

    Args:
        cfg: Completed, for a run on the real pages.
    """
    pages = [page for page in train.pages if 0 < len(page) <= MAX_LEAVES]
    if not pages:
        return f"a generator takes at most {MAX_LEAVES} boxes a page"
    trained = generator.train(Collection(pages, train.classes), seed=cfg.SEED, seconds=seconds)
    with tempfile.TemporaryDirectory(prefix=".generator-", dir=out.parent) as scratch:
        whole = Path(scratch, "whole")
        generator.save(trained, whole)
        add_painted_pages(cfg, whole)
        trial = painted_samples(cfg, _TRIAL_PAGES)
        painted = statistics.fmean(len(layout) for _, layout in trial)
        real = statistics.fmean(map(len, pages))
        if painted < _LEAST_BOXES * real:
            return f"they would have {painted:.1f} boxes each, and yours have {real:.1f}"
        whole.replace(out)
    return ""


def painted_samples(cfg: CfgNode, count: int) -> Iterator[tuple[Image.Image, Layout]]:
    """A config's first painted pages, with regions cut from a few real ones to save time."""
    return islice(synthetic_pages(cfg, _CUT_FROM).stream(0), count)
