"""The datasets that have names: public ones under ``$DETECTRON2_DATASETS``, and painted pages."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from detectron2.data import MetadataCatalog

from graphkd_d2.data.files import Source, register_file
from read_d2.formats.reading import Split
from read_d2.synthetic.catalog import register_read_dataset

DOCLAYNET_CLASSES = (
    "Caption", "Footnote", "Formula", "List-item", "Page-footer", "Page-header", "Picture",
    "Section-header", "Table", "Text", "Title",
)  # fmt: skip
DOCLAYNET_TEXT = tuple(c for c in DOCLAYNET_CLASSES if c not in ("Formula", "Picture", "Table"))
PUBLAYNET_CLASSES = ("text", "title", "list", "table", "figure")
HJDATASET_TEXT = ("Title Region", "Text Region", "Title", "Subtitle")
PRIMA_CLASSES = ("Text", "Image", "Table", "Math", "Separator", "Other")
_PRIMA_REGIONS = {
    "TextRegion": "Text",
    "ImageRegion": "Image",
    "GraphicRegion": "Image",
    "ChartRegion": "Image",
    "TableRegion": "Table",
    "MathsRegion": "Math",
    "SeparatorRegion": "Separator",
}


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def register_public_sets() -> None:
    """Register the official layouts and our sample. No file is opened until its dataset is used."""
    root = datasets_root()
    for split in ("train", "val"):
        folder = root / "publaynet"
        source = Source(folder / f"{split}.json", folder / split, published=True)
        register_file(f"publaynet_{split}", source, PUBLAYNET_CLASSES, PUBLAYNET_CLASSES[:3])
        folder = root / "PRImA"
        select = partial(_prima_split, validation=split == "val")
        source = Source(folder / "XML", folder / "Images", select, published=True)
        register_file(f"prima_{split}", source, PRIMA_CLASSES, PRIMA_CLASSES[:1])
    for split in ("train", "val", "test"):
        folder = root / "HJDataset"
        file = folder / "annotations" / f"instances_{split}.json"
        source = Source(file, folder / split, published=True)
        register_file(f"hjdataset_{split}", source, text_classes=HJDATASET_TEXT)
        folder = root / "DocLayNet"
        source = Source(folder / "COCO" / f"{split}.json", folder / "PNG", published=True)
        register_file(f"doclaynet_{split}", source, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)
    for split in ("train", "dev"):
        source = Source(root / "doclaynet" / f"{split}.json", published=True)
        register_file(f"doclaynet_sample_{split}", source, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)


def _prima_split(whole: Split, validation: bool) -> Split:
    """PRImA in the paper's six classes. It has no official split: every fifth page validates."""
    pages = [
        replace(page, classes=tuple(map(_prima_class, page.classes)))
        for number, page in enumerate(whole.pages, 1)
        if (number % 5 == 0) == validation
    ]
    return replace(whole, pages=pages, classes=PRIMA_CLASSES)


def _prima_class(name: str) -> str:
    """The PAGE reader names a text region by its type, and any other by its element."""
    return _PRIMA_REGIONS.get(name, "Other") if name.endswith("Region") else "Text"


def register_painted_sets() -> None:
    """Register pages from the zoo's generator, which are painted when they are first used."""
    for split, count, seed in (("train", 1000, 0), ("val", 100, 1)):
        name = f"read_doclaynet_{split}"
        register_read_dataset(name, "read_doclaynet_v1", count, seed)
        MetadataCatalog.get(name).set(
            thing_classes=list(DOCLAYNET_CLASSES), text_classes=list(DOCLAYNET_TEXT)
        )
