"""From a config as a user wrote it to one from which a model can be built."""

from collections.abc import Sequence
from os.path import expandvars
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog

from graphkd_d2 import zoo
from graphkd_d2.data.datasets import prepare_datasets, require_scorable
from graphkd_d2.data.synthetic import real_training_sets, register_declared_set
from graphkd_d2.data.unlabelled import label_for_run
from graphkd_d2.engine.launch import pick_device
from graphkd_d2.modeling.weights import read_checkpoint, stored_classes
from read_d2.pages.errors import InputError
from read_d2.pages.nesting import nested_classes
from read_d2.pages.records import dataset_pages


def prepare_run(cfg: CfgNode, *, training: bool = True) -> None:
    """Complete a config, read and check its datasets, and write what they show into it.

    For training, the teacher also labels the unlabelled pages. The config may be frozen.
    """
    frozen = cfg.is_frozen()
    cfg.defrost()
    complete_config(cfg)
    # Read here, so that a missing file or a pickle is refused before any slow work.
    weights = cfg.MODEL.WEIGHTS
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
    if frozen:
        cfg.freeze()


def complete_config(cfg: CfgNode) -> None:
    """Fill in the device, the path of the weights and the datasets' ``$VARIABLES``, in place."""
    cfg.MODEL.DEVICE = pick_device(cfg.MODEL.DEVICE)
    weights = cfg.MODEL.WEIGHTS
    if weights and (zoo.is_name(weights) or Path(weights).is_dir()):
        cfg.MODEL.WEIGHTS = str(zoo.find_model(weights).verified())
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
    if split == "TRAIN":
        pages = [page for name in cfg.DATASETS.TRAIN for page in dataset_pages(name).pages]
        cfg.GRAPHKD.NESTED_CLASSES = nested_classes(pages, classes)
    for name in cfg.DATASETS.TEST:
        require_scorable(name, dataset_pages(name))
        metadata = MetadataCatalog.get(name)
        metadata.set(evaluator_type=metadata.get("evaluator_type", "coco"), scored_by_graphkd=True)
