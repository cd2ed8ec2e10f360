"""The loaders of training and test pages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import (
    DatasetCatalog,
    MapDataset,
    build_detection_test_loader,
    build_detection_train_loader,
)
from detectron2.data.samplers import RepeatFactorTrainingSampler
from detectron2.utils.events import get_event_storage

from graphkd_d2.data.mapper import EvaluationMapper, TrainingMapper
from graphkd_d2.data.synthetic import MixingMapper
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout
from read_d2.pages.records import Record, dataset_pages, page_record

Mapper = Callable[[Record], Record]
PROGRESS = "time_spent"
"""The name under which a timed run logs the share of its time that is gone."""


def build_train_loader(cfg: CfgNode) -> Iterable[Any]:
    plain, painted = TrainingMapper(cfg), cfg.GRAPHKD.SYNTHETIC
    pages = [page for name in cfg.DATASETS.TRAIN for page in dataset_pages(name).pages]
    if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        pages = [page for page in pages if len(page.without_crowds())]
    if not pages:
        raise InputError(f"no page of {cfg.DATASETS.TRAIN} has a box to learn from")

    def loader(mapper: Mapper) -> Iterable[Any]:
        node = cfg.GRAPHKD.UNLABELLED
        if node.BOXES and node.BOXES not in cfg.DATASETS.TRAIN:
            mapper = _UnlabelledMapper(mapper, plain, DatasetCatalog.get(node.BOXES), node.RATIO)
        records = MapDataset(pages, page_record)  # Each is made only when it is drawn.
        return build_detection_train_loader(
            cfg, mapper=mapper, dataset=records, sampler=_repeating_sampler(cfg, pages)
        )

    if not painted.RATIO:
        return loader(plain)
    if not 0 < painted.UNTIL <= 1:
        raise InputError(f"GRAPHKD.SYNTHETIC.UNTIL is above 0 and at most 1, not {painted.UNTIL}")
    mixed = loader(MixingMapper.from_config(cfg, plain))
    return mixed if painted.UNTIL == 1 else _in_turn(mixed, loader(plain), cfg)


def _repeating_sampler(cfg: CfgNode, pages: list[Layout]) -> RepeatFactorTrainingSampler | None:
    """Detectron2's sampler for rare classes, if asked for, with no records made for its factors."""
    node = cfg.DATALOADER
    if node.SAMPLER_TRAIN != "RepeatFactorTrainingSampler" or not node.get("REPEAT_SQRT", True):
        return None
    present = np.zeros((len(pages), cfg.MODEL.ROI_HEADS.NUM_CLASSES), bool)
    for row, page in zip(present, pages, strict=True):
        row[page.labels] = True
    by_class = np.sqrt(node.REPEAT_THRESHOLD * len(pages) / present.sum(axis=0).clip(min=1))
    return RepeatFactorTrainingSampler(torch.tensor((present * by_class).max(1, initial=1)).float())


def _in_turn(mixed: Iterable[Any], real: Iterable[Any], cfg: CfgNode) -> Iterator[Any]:
    """The batches of one loader, and for the end of the run those of the other."""

    def progress() -> float:
        storage = get_event_storage()
        if cfg.GRAPHKD.SOLVER.MINUTES:
            return float(storage.latest()[PROGRESS][0])
        return float(storage.iter / cfg.SOLVER.MAX_ITER)

    if progress() < cfg.GRAPHKD.SYNTHETIC.UNTIL:
        yield from takewhile(lambda _: progress() < cfg.GRAPHKD.SYNTHETIC.UNTIL, mixed)
    yield from real


@dataclass
class _UnlabelledMapper:
    """Maps a record, or with a set probability a page that the teacher labelled in its place."""

    usual: Mapper
    plain: Mapper
    records: list[Record]
    ratio: float

    def __call__(self, record: Record) -> Record:
        if np.random.uniform() < self.ratio:
            return self.plain(self.records[np.random.randint(len(self.records))])
        return self.usual(record)


def build_test_loader(cfg: CfgNode, dataset_name: str) -> Iterable[Any]:
    return build_detection_test_loader(cfg, dataset_name, mapper=EvaluationMapper(cfg))
