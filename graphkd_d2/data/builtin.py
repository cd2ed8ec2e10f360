"""The datasets that have names: public ones under ``$DETECTRON2_DATASETS``, and painted pages."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import coco

from read_d2.formats.check import check_pages, numbered_by
from read_d2.formats.finder import ImageFinder
from read_d2.formats.reading import read_pages
from read_d2.pages.errors import Problems
from read_d2.pages.layout import Collection
from read_d2.pages.records import PageLoader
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


def register_named_sets() -> None:
    """Register all of these sets. A user's own set takes its name, whether before or after."""
    theirs = set(DatasetCatalog)
    register_public_sets()
    register_painted_sets()
    catalog = _YieldingCatalog(set(DatasetCatalog) - theirs)
    DatasetCatalog.register = catalog.register
    # On Detectron2's main branch, register_coco_instances passes over a name that it finds taken.
    coco.DatasetCatalog = catalog


class _YieldingCatalog:
    """``DatasetCatalog`` for those who register a set: the names of our own sets count as free."""

    def __init__(self, names: set[str]) -> None:
        self._ours = {name: DatasetCatalog[name] for name in names}
        self._register = DatasetCatalog.register

    def __contains__(self, name: str) -> bool:
        return name in DatasetCatalog and DatasetCatalog[name] is not self._ours.get(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(DatasetCatalog, name)

    def register(self, name: str, func: Callable[[], list]) -> None:
        if name in DatasetCatalog and name not in self:
            DatasetCatalog.remove(name)
            MetadataCatalog.remove(name)
        self._register(name, func)


def register_public_sets() -> None:
    """Register the official layouts and our sample. No file is opened until its dataset is used."""
    root = datasets_root()
    publaynet, prima = root / "publaynet", root / "PRImA"
    for split in ("train", "val"):
        files = publaynet / f"{split}.json", publaynet / split
        _register(f"publaynet_{split}", *files, PUBLAYNET_CLASSES, PUBLAYNET_CLASSES[:3])
        files, select = (prima / "XML", prima / "Images"), partial(_prima_split, split)
        _register(f"prima_{split}", *files, PRIMA_CLASSES, PRIMA_CLASSES[:1], select)
    for split in ("train", "val", "test"):
        files = root / f"HJDataset/annotations/instances_{split}.json", root / "HJDataset" / split
        _register(f"hjdataset_{split}", *files, (), HJDATASET_TEXT)
        files = root / f"DocLayNet/COCO/{split}.json", root / "DocLayNet/PNG"
        _register(f"doclaynet_{split}", *files, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)
    for split in ("train", "dev"):
        files = root / f"doclaynet/{split}.json", root / "doclaynet/images"
        _register(f"doclaynet_sample_{split}", *files, DOCLAYNET_CLASSES, DOCLAYNET_TEXT)


def _register(
    name: str,
    annotations: Path,
    image_folder: Path,
    classes: Sequence[str],
    text_classes: Sequence[str],
    select: Callable[[Collection], Collection] = lambda pages: pages,
) -> None:
    """Register a public set, unless the user has one of that name. ``classes`` may be empty."""
    if name in DatasetCatalog:
        return
    metadata = MetadataCatalog.get(name).set(evaluator_type="coco", published=True)
    metadata.text_classes = list(text_classes)
    if classes:
        metadata.thing_classes = list(classes)

    def read() -> Collection:
        problems, images = Problems(), ImageFinder(image_folder)
        pages = select(read_pages(annotations, images, problems))
        # The labels are taken as they are, since they are not the user's to mend.
        pages = check_pages(pages, images, problems, strict=False)
        pages = numbered_by(pages, classes or pages.classes, problems)
        problems.raise_any()
        metadata.thing_classes = list(pages.classes)
        return pages

    DatasetCatalog.register(name, PageLoader(read))


def _prima_split(split: str, whole: Collection) -> Collection:
    """PRImA in the paper's six classes. It has no official split: every fifth page validates."""
    pages = [page for n, page in enumerate(whole.pages, 1) if (n % 5 == 0) == (split == "val")]
    # The PAGE reader names a text region by its type, and any other by its element.
    names = [_PRIMA_REGIONS.get(n, "Other") if "Region" in n else "Text" for n in whole.classes]
    return Collection(pages, whole.classes).relabelled(names, PRIMA_CLASSES)


def register_painted_sets() -> None:
    """Register pages from the zoo's generator, which are painted when they are first used."""
    for split, count, seed in (("train", 1000, 0), ("val", 100, 1)):
        name = f"read_doclaynet_{split}"
        if name in DatasetCatalog:
            continue
        register_read_dataset(name, "read_doclaynet_v1", count, seed)
        MetadataCatalog.get(name).set(
            thing_classes=list(DOCLAYNET_CLASSES), text_classes=list(DOCLAYNET_TEXT)
        )
