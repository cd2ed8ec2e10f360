"""The loaders of training and test pages."""

from collections.abc import Iterable
from typing import Any

from detectron2.config import CfgNode
from detectron2.data import build_detection_test_loader, build_detection_train_loader

from graphkd_d2.data.mapper import EvaluationMapper, TrainingMapper
from graphkd_d2.data.synthetic import MixingMapper


def build_train_loader(cfg: CfgNode) -> Iterable[Any]:
    mapper = TrainingMapper(cfg)
    if cfg.GRAPHKD.SYNTHETIC.RATIO:
        return build_detection_train_loader(cfg, mapper=MixingMapper.from_config(cfg, mapper))
    return build_detection_train_loader(cfg, mapper=mapper)


def build_test_loader(cfg: CfgNode, dataset_name: str) -> Iterable[Any]:
    return build_detection_test_loader(cfg, dataset_name, mapper=EvaluationMapper(cfg))
