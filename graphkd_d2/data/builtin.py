"""The datasets that have names: public ones under ``$DETECTRON2_DATASETS``, and drawn pages."""

import os
from functools import partial
from pathlib import Path

from graphkd_d2.data.drawn import CLASSES as DOCLAYNET_CLASSES
from graphkd_d2.data.drawn import cached_pages
from graphkd_d2.data.files import register_file

DOCLAYNET_TEXT = tuple(c for c in DOCLAYNET_CLASSES if c not in ("Formula", "Picture", "Table"))
PUBLAYNET_CLASSES = ("text", "title", "list", "table", "figure")
HJDATASET_TEXT = ("Title Region", "Text Region", "Title", "Subtitle")


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def register_builtin() -> None:
    """Register the names. No file is opened until its dataset is used."""
    root = datasets_root()
    for split in ("train", "val"):
        folder = root / "publaynet"
        register_file(
            f"publaynet_{split}",
            folder / f"{split}.json",
            folder / split,
            PUBLAYNET_CLASSES,
            PUBLAYNET_CLASSES[:3],
        )
    for split in ("train", "val", "test"):
        folder = root / "HJDataset"
        register_file(
            f"hjdataset_{split}",
            folder / "annotations" / f"instances_{split}.json",
            folder / split,
            text_classes=HJDATASET_TEXT,
        )
        folder = root / "DocLayNet"
        register_file(
            f"doclaynet_{split}",
            folder / "COCO" / f"{split}.json",
            folder / "PNG",
            DOCLAYNET_CLASSES,
            DOCLAYNET_TEXT,
        )
    for split in ("train", "dev"):
        file = root / "doclaynet" / f"{split}.json"
        register_file(f"doclaynet_sample_{split}", file, None, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)
    for split, count, seed in (("train", 400, 0), ("val", 50, 1)):
        pages = partial(cached_pages, count, seed)
        register_file(f"drawn_pages_{split}", pages, None, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)
