"""Completing a config from the machine and the data, before anything is built."""

import ctypes
import platform
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from graphkd_d2 import zoo
from graphkd_d2.data.datasets import prepare_datasets, require_scorable
from graphkd_d2.data.nesting import nested_classes
from graphkd_d2.data.synthetic import real_training_sets, register_declared_set
from graphkd_d2.data.unlabelled import label_for_run
from graphkd_d2.engine.device import pick_device
from graphkd_d2.modeling.weights import read_checkpoint, stored_classes
from read_d2.pages.errors import InputError
from read_d2.pages.records import dataset_pages

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def complete_config(cfg: CfgNode, *, training: bool = True) -> None:
    """Fill in the device, the weights' path and the classes, in place, and check the data."""
    frozen = cfg.is_frozen()
    cfg.defrost()
    cfg.MODEL.DEVICE = pick_device(cfg.MODEL.DEVICE)
    weights = cfg.MODEL.WEIGHTS
    if weights and (weights in zoo.names() or Path(weights).is_dir()):
        cfg.MODEL.WEIGHTS = weights = str(zoo.find_model(weights).verified())
    # Read here, so that a missing file or a pickle is refused before the stock loader meets it.
    checkpoint = read_checkpoint(weights, cfg.GRAPHKD.ALLOW_PICKLE) if weights else {}

    if training and not cfg.DATASETS.TRAIN and (boxes := _teachers_boxes(cfg)):
        cfg.DATASETS.TRAIN = (boxes,)
    train, test = list(cfg.DATASETS.TRAIN), list(cfg.DATASETS.TEST)
    if not (train if training else test):
        raise InputError(f"DATASETS.{'TRAIN' if training else 'TEST'} names no dataset")
    if cfg.GRAPHKD.SYNTHETIC.NAME in (train + test if training else test):
        prepare_datasets(real_training_sets(cfg))
        register_declared_set(cfg)
    if training:
        classes = prepare_datasets(train + test)
        cfg.GRAPHKD.NESTED_CLASSES = nested_classes(train, classes)
    else:
        classes = stored_classes(weights, checkpoint) or cfg.GRAPHKD.CLASS_NAMES
        classes = prepare_datasets(test, classes or prepare_datasets(real_training_sets(cfg)))
    cfg.GRAPHKD.CLASS_NAMES = classes
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(classes)
    if training and (boxes := _teachers_boxes(cfg)):
        prepare_datasets([boxes], classes)
    for name in test:
        require_scorable(name, dataset_pages(name))
        metadata = MetadataCatalog.get(name)
        metadata.evaluator_type = metadata.get("evaluator_type", "coco")
    if frozen:
        cfg.freeze()
    if cfg.MODEL.DEVICE == "cpu":
        keep_freed_memory()


def _teachers_boxes(cfg: CfgNode) -> str:
    """The file of the teacher's boxes on the unlabelled pages, if any; made when first needed."""
    node = cfg.GRAPHKD.UNLABELLED
    if not (node.PAGES or node.BOXES):
        return ""
    if not 0 <= node.RATIO <= 1:
        raise InputError(f"GRAPHKD.UNLABELLED.RATIO must be from 0 to 1, not {node.RATIO}")
    if cfg.MODEL.MASK_ON:
        raise InputError("unlabelled pages get boxes and no masks: set MODEL.MASK_ON False")
    if not node.BOXES:
        names = [*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST]
        if not cfg.DATASETS.TRAIN:
            prepare_datasets(names)
        known = [page.file_name for name in names for page in dataset_pages(name).pages]
        node.BOXES = str(label_for_run(cfg, known))
    return str(node.BOXES)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, which zeroes it again on reuse."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
