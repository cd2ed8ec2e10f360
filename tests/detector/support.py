"""Small configs and batches that the detector's tests share."""

import json
from dataclasses import replace
from pathlib import Path

import detectron2
import numpy as np
import train_net
from detectron2.data import DatasetCatalog
from detectron2.engine import default_argument_parser
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from warm import Python

from graphkd_d2 import zoo
from graphkd_d2.config_files import read_config
from graphkd_d2.data.builtin import DOCLAYNET_CLASSES as CLASSES
from graphkd_d2.data.mapper import TrainingMapper
from graphkd_d2.engine.launch import launch
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.engine.trainer import Trainer
from read_d2.formats.coco import write_coco
from read_d2.pages.layout import Collection, Layout
from read_d2.render.renderer import Renderer
from read_d2.render.settings import RenderSettings

ROOT = Path(__file__).resolve().parents[2]
OUR_SCRIPT = ROOT / "tools/train_net.py"
STOCK_SCRIPT = Path(detectron2.__file__).parent.parent / "tools/train_net.py"
INSTANT = "quick_schedules/instant.yaml"
STOCK = "baselines/doclaynet_stock_r18.yaml"
GRAPH_LOSSES = {"loss_kd_node_text", "loss_kd_node_nontext", "loss_kd_edge", "loss_kd_logit"}
STOCK_CASCADE = {
    "MODEL.ROI_HEADS.NAME": "CascadeROIHeads",
    "MODEL.ROI_BOX_CASCADE_HEAD.IOUS": [0.5, 0.6, 0.7],
}


BLOCKS = [
    ("Title", 100, 60, 520, 100),
    ("Text", 60, 130, 560, 260),
    ("Picture", 60, 290, 300, 480),
    ("Table", 330, 290, 560, 480),
    ("Section-header", 60, 510, 300, 535),
    ("Text", 60, 560, 560, 720),
]


def write_pages(folder):
    """Four 620 x 800 pages of one layout, and their annotation file."""
    labels = np.array([CLASSES.index(block[0]) for block in BLOCKS])
    layout = Layout(np.array([block[1:] for block in BLOCKS], float), labels, 620, 800)
    renderer, pages = Renderer(CLASSES, RenderSettings(size=800, scan_share=0)), []
    (folder / "images").mkdir()
    for number in range(4):
        image, painted = renderer.render(layout, number)
        image.save(folder / f"images/{number}.png")
        pages.append(replace(painted, file_name=f"{number}.png"))
    write_coco(Collection(pages, CLASSES), folder / "annotations.json")
    return folder / "annotations.json"


def settings(pages, folder, changes=None):
    """KEY VALUE pairs for a run of a moment, without a teacher unless ``changes`` name one."""
    values = {
        "DATASETS.TRAIN": [str(pages)],
        "DATASETS.TEST": [str(pages)],
        "OUTPUT_DIR": str(folder),
        "MODEL.DEVICE": "cpu",
        "MODEL.FPN.OUT_CHANNELS": 16,
        "MODEL.ROI_BOX_HEAD.FC_DIM": 32,
        "MODEL.ROI_MASK_HEAD.CONV_DIM": 8,
        "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 24,
        "INPUT.MIN_SIZE_TRAIN": [128],
        "INPUT.MIN_SIZE_TEST": 128,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.MAX_ITER": 3,
        "SOLVER.WARMUP_ITERS": 1,
        "TEST.DETECTIONS_PER_IMAGE": 30,
        "GRAPHKD.BACKBONE.PRETRAINED": False,
        "GRAPHKD.TEACHER.MODEL": "",
        "GRAPHKD.SOLVER.MUON": False,  # on pages this small, it would be most of a step
        **(changes or {}),
    }
    return [str(part) for pair in values.items() for part in pair]


def small_config(pages, folder, changes=None, base=INSTANT):
    cfg = read_config(ROOT / "configs" / base)
    cfg.merge_from_list(settings(pages, folder, changes))
    prepare_run(cfg)
    return cfg


def assert_fits_its_starting_weights(cfg):
    """If a config starts from a zoo model, whose name may come to mean a newer one."""
    if zoo.is_name(cfg.MODEL.WEIGHTS):
        start = read_config(zoo.find_model(cfg.MODEL.WEIGHTS).config)
        assert cfg.GRAPHKD.BACKBONE.TIMM_NAME == start.GRAPHKD.BACKBONE.TIMM_NAME


def train(cfg, resume=False):
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume)
    trainer.train()
    return trainer


def batch_for(cfg, records=None):
    records = records or DatasetCatalog.get(cfg.DATASETS.TRAIN[0])[:2]
    return list(map(TrainingMapper(cfg), records))


def step(cfg, model=None, batch=None):
    """One forward and backward pass. Returns the model and its losses."""
    model = model or build_model(cfg)
    with EventStorage():
        losses = model(batch or batch_for(cfg))
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    return model, {name: loss.item() for name, loss in losses.items()}


def start(script, flags, pairs, config=INSTANT):
    """Start a training script; the stock ones under the hook."""
    hook = {} if script == OUR_SCRIPT else {"DETECTRON2_ENV_MODULE": "graphkd_d2"}
    return Python(script, "--config-file", ROOT / "configs" / config, *flags, *pairs, **hook)


def run_here(flags, pairs, config=INSTANT):
    """Launch our script's ``main`` from this process, which saves importing torch again."""
    words = ["--config-file", ROOT / "configs" / config, *flags, *pairs]
    args = default_argument_parser().parse_args(list(map(str, words)))
    launch(train_net.main, args, "cpu")


def metrics(folder):
    """The last value that a run logged for each name."""
    lines = (folder / "metrics.json").read_text().splitlines()
    return {key: value for line in lines for key, value in json.loads(line).items()}


def as_rows(layout):
    return [(*block.coordinates, block.score) for block in layout]
