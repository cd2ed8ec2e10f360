"""The loaders of training and test pages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import (
    DatasetCatalog,
    build_detection_test_loader,
    build_detection_train_loader,
)

from graphkd_d2.data.mapper import EvaluationMapper, TrainingMapper
from graphkd_d2.data.synthetic import MixingMapper
from read_d2.records import Record

Mapper = Callable[[Record], Record]


def build_train_loader(cfg: CfgNode) -> Iterable[Any]:
    plain = TrainingMapper(cfg)
    mapper: Mapper = MixingMapper.from_config(cfg, plain) if cfg.GRAPHKD.SYNTHETIC.RATIO else plain
    node = cfg.GRAPHKD.UNLABELLED
    if node.BOXES and node.BOXES not in cfg.DATASETS.TRAIN:
        mapper = _UnlabelledMapper(mapper, plain, DatasetCatalog.get(node.BOXES), node.RATIO)
    return build_detection_train_loader(cfg, mapper=mapper)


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
