"""The datasets that have names: public ones under ``$DETECTRON2_DATASETS``, and painted pages."""

import os
from pathlib import Path

from detectron2.data import MetadataCatalog

from graphkd_d2.data.files import register_file
from read_d2.catalog import register_read_dataset

DOCLAYNET_CLASSES = (
    "Caption", "Footnote", "Formula", "List-item", "Page-footer", "Page-header", "Picture",
    "Section-header", "Table", "Text", "Title",
)  # fmt: skip
DOCLAYNET_TEXT = tuple(c for c in DOCLAYNET_CLASSES if c not in ("Formula", "Picture", "Table"))
PUBLAYNET_CLASSES = ("text", "title", "list", "table", "figure")
HJDATASET_TEXT = ("Title Region", "Text Region", "Title", "Subtitle")


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def register_public_sets() -> None:
    """Register the official layouts and our sample. No file is opened until its dataset is used."""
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


def register_painted_sets() -> None:
    """Register pages from the zoo's generator, which are painted when they are first used."""
    for split, count, seed in (("train", 1000, 0), ("val", 100, 1)):
        name = f"read_doclaynet_{split}"
        register_read_dataset(name, "read_doclaynet_v1", count, seed)
        MetadataCatalog.get(name).set(
            thing_classes=list(DOCLAYNET_CLASSES), text_classes=list(DOCLAYNET_TEXT)
        )
