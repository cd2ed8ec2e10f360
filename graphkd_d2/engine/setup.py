"""From a config as a user wrote it to one from which a model can be built."""

from collections.abc import Sequence
from os.path import expandvars
from pathlib import Path

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from detectron2.utils.file_io import PathManager

from graphkd_d2 import zoo
from graphkd_d2.config import add_graphkd_config
from graphkd_d2.data.datasets import prepare_datasets, require_scorable
from graphkd_d2.data.identity import digest_of, require_unseen
from graphkd_d2.data.synthetic import real_training_sets, register_declared_set
from graphkd_d2.data.unlabelled import label_for_run
from graphkd_d2.engine.launch import pick_device
from graphkd_d2.modeling.weights import read_checkpoint, stored_classes
from read_d2.metrics.pairs import MAX_BOXES
from read_d2.pages.errors import InputError
from read_d2.pages.nesting import nested_classes
from read_d2.pages.records import dataset_pages


def prepare_run(cfg: CfgNode, *, training: bool = True) -> None:
    """Complete a config, read and check its datasets, and write what they show into it.

    For training, the teacher also labels the unlabelled pages. The config may be frozen.
    """
    frozen = cfg.is_frozen()
    cfg.defrost()
    if "GRAPHKD" not in cfg:  # made before graphkd_d2.register()
        add_graphkd_config(cfg)
    complete_config(cfg)
    # Read here, so that a missing file or a pickle is refused before any slow work.
    weights = cfg.MODEL.WEIGHTS and PathManager.get_local_path(cfg.MODEL.WEIGHTS)
    checkpoint = read_checkpoint(weights, cfg.GRAPHKD.ALLOW_PICKLE) if weights else {}
    if not training:
        classes = stored_classes(weights, checkpoint) or cfg.GRAPHKD.CLASS_NAMES
        _read_datasets(cfg, "TEST", classes or prepare_datasets(real_training_sets(cfg)))
    elif not cfg.DATASETS.TRAIN and (boxes := label_for_run(cfg)):
        cfg.DATASETS.TRAIN = (boxes,)
        _read_datasets(cfg, "TRAIN")
    else:
        _read_datasets(cfg, "TRAIN")
        if boxes := label_for_run(cfg):
            prepare_datasets([boxes], cfg.GRAPHKD.CLASS_NAMES)
    if training:
        _follow_training_data(cfg)
    if frozen:
        cfg.freeze()


def complete_config(cfg: CfgNode) -> None:
    """Fill in the device, the versions of zoo names and the datasets' ``$VARIABLES``, in place."""
    cfg.MODEL.DEVICE = pick_device(cfg.MODEL.DEVICE)
    weights, teacher = cfg.MODEL.WEIGHTS, cfg.GRAPHKD.TEACHER
    if weights and not zoo.is_name(weights) and Path(weights).is_dir():
        cfg.MODEL.WEIGHTS = str(zoo.find_model(weights).verified())
    for node, key in ((cfg.MODEL, "WEIGHTS"), (teacher, "MODEL")):
        if zoo.is_name(node[key]):
            node[key] = zoo.find_model(node[key]).path.name
    for split in ("TRAIN", "TEST"):
        cfg.DATASETS[split] = tuple(map(expandvars, cfg.DATASETS[split]))


def _read_datasets(cfg: CfgNode, split: str, classes: Sequence[str] = ()) -> None:
    """Register and check the test sets, and the training sets too if ``split`` is "TRAIN"."""
    if not cfg.DATASETS[split]:
        raise InputError(f"DATASETS.{split} names no dataset")
    names = [*cfg.DATASETS[split], *cfg.DATASETS.TEST]
    if cfg.GRAPHKD.SYNTHETIC.NAME in names:
        prepare_datasets(real_training_sets(cfg))
        register_declared_set(cfg)
    cfg.GRAPHKD.CLASS_NAMES = classes = prepare_datasets(names, classes)
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(classes)
    for name in cfg.DATASETS.TEST:
        require_scorable(name, dataset_pages(name))
        metadata = MetadataCatalog.get(name)
        metadata.set(evaluator_type=metadata.get("evaluator_type", "coco"), scored_by_graphkd=True)


def _follow_training_data(cfg: CfgNode) -> None:
    """Check the training sets against the test sets, and note their nesting and density."""
    node, train, test = cfg.GRAPHKD, cfg.DATASETS.TRAIN, cfg.DATASETS.TEST
    taught = [node.UNLABELLED.BOXES] if node.UNLABELLED.BOXES else []
    require_unseen(test, [*train, *taught])
    # The teacher's boxes can differ in their last digits from one machine to the next.
    counts = [str(len(dataset_pages(name).pages)) for name in taught]
    labelled = [name for name in train if name not in taught]
    node.DATA_DIGEST = "-".join([digest_of(labelled), digest_of(test), *counts])
    pages = [page for name in train for page in dataset_pages(name).pages]
    node.NESTED_CLASSES = nested_classes(pages, node.CLASS_NAMES)

    sizes = list(map(len, pages))
    usual, most = int(np.quantile(sizes, 0.8)), max(sizes)
    for section, key, needed in (
        (cfg.MODEL.ROI_HEADS, "BATCH_SIZE_PER_IMAGE", min(3 * usual, 512)),
        (cfg.MODEL.RPN, "POST_NMS_TOPK_TRAIN", min(3 * usual, 1000)),
        (cfg.MODEL.RPN, "PRE_NMS_TOPK_TRAIN", min(15 * usual, 5000)),
        (cfg.MODEL.RPN, "POST_NMS_TOPK_TEST", 3 * most),
        (cfg.MODEL.RPN, "PRE_NMS_TOPK_TEST", 15 * most),
        (cfg.TEST, "DETECTIONS_PER_IMAGE", min(2 * most, MAX_BOXES)),
    ):
        section[key] = max(section[key], needed)
