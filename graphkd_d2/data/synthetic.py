"""``GRAPHKD.SYNTHETIC``: a stored set of painted pages, or fresh ones mixed into training."""

from collections.abc import Iterator
from dataclasses import replace
from os.path import expandvars
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from PIL import Image

from graphkd_d2.data.mapper import TrainingMapper
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.records import Record, dataset_pages, page_record
from read_d2.render.settings import RenderSettings
from read_d2.synthetic.catalog import register_read_dataset

if TYPE_CHECKING:
    from read_d2.synthetic.series import SyntheticPages


def real_training_sets(cfg: CfgNode) -> list[str]:
    return [name for name in cfg.DATASETS.TRAIN if name != cfg.GRAPHKD.SYNTHETIC.NAME]


def register_declared_set(cfg: CfgNode) -> None:
    """Register the set that the config names. Its real training sets must be prepared."""
    node = cfg.GRAPHKD.SYNTHETIC
    if MetadataCatalog.get(node.NAME).get("declared_by_config"):
        DatasetCatalog.remove(node.NAME)
        MetadataCatalog.remove(node.NAME)
    register_read_dataset(
        node.NAME,
        node.MODEL,
        node.COUNT,
        node.SEED,
        settings=_settings(node),
        regions=_real_pages(cfg),
        with_classes=_pairs(node, "WITH_CLASSES"),
    )
    MetadataCatalog.get(node.NAME).declared_by_config = True


def synthetic_pages(cfg: CfgNode, real_pages: int | None = None) -> "SyntheticPages":
    """The config's pages, with regions cut from all its real ones or from about so many."""
    from read_d2.synthetic.series import SyntheticPages  # matplotlib, which other runs do without

    node, real = cfg.GRAPHKD.SYNTHETIC, _real_pages(cfg, real_pages)
    return SyntheticPages(node.MODEL, _settings(node), real, _pairs(node, "WITH_CLASSES"))


class MixingMapper:
    """Maps a real record, or with a set probability a freshly painted page in its place."""

    def __init__(
        self, mapper: TrainingMapper, pages: "SyntheticPages", ratio: float, classes: list[str]
    ) -> None:
        """
        Args:
            classes: The data's, to which the generator's are matched by name.
        """
        if not 0 <= ratio <= 1:
            raise InputError(f"GRAPHKD.SYNTHETIC.RATIO must be from 0 to 1, not {ratio}")
        if unknown := [name for name in pages.classes if name not in classes]:
            raise InputError(
                f"the layout generator has the classes {unknown}, which the data lacks: train "
                "one with `graphkd layouts train`, and name it in GRAPHKD.SYNTHETIC.MODEL"
            )
        self.mapper, self.pages, self.ratio = mapper, pages, ratio
        self.labels = np.array([classes.index(name) for name in pages.classes])
        self._stream: Iterator[tuple[Image.Image, Layout]] | None = None

    @classmethod
    def from_config(cls, cfg: CfgNode, mapper: TrainingMapper) -> "MixingMapper":
        ratio, classes = cfg.GRAPHKD.SYNTHETIC.RATIO, list(cfg.GRAPHKD.CLASS_NAMES)
        return cls(mapper, synthetic_pages(cfg), ratio, classes)

    def __call__(self, record: Record) -> Record:
        if np.random.uniform() >= self.ratio:
            return self.mapper(record)
        if self._stream is None:
            # Seeded in the loading process, so that each has pages of its own; and above the
            # small seeds of stored sets, which may be the test set.
            self._stream = self.pages.stream(int(np.random.randint(2**20, 2**31)))
        image, layout = next(self._stream)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)
        pixels = pixels if self.mapper.image_format == "RGB" else pixels.flip(0)
        labels = self.labels[layout.labels]
        painted = page_record(replace(layout, labels=labels, file_name="a painted page"))
        return self.mapper.augment(pixels, (image.height, image.width), painted)


def _pairs(node: CfgNode, key: str) -> dict[str, Any]:
    try:
        return dict(node[key])
    except (TypeError, ValueError):
        raise InputError(f"GRAPHKD.SYNTHETIC.{key} is a list of [class name, value]") from None


def _settings(node: CfgNode) -> RenderSettings:
    fonts, texts, photos = (
        Path(expandvars(x)) if x else None for x in (node.FONTS, node.TEXTS, node.PHOTOS)
    )
    return RenderSettings(
        node.SIZE,
        node.REGION_SHARE,
        node.SCAN_SHARE,
        fonts,
        texts,
        photos,
        _pairs(node, "PAINTERS"),
        node.ORNATE_SHARE,
        node.UNUSUAL_SHARE,
    )


def _real_pages(cfg: CfgNode, about: int | None = None) -> Collection | None:
    sets = [dataset_pages(name) for name in dict.fromkeys(real_training_sets(cfg))]
    pages = [page for collection in sets for page in collection.pages]
    step = max(len(pages) // about, 1) if about else 1
    return Collection(pages[::step], sets[0].classes) if sets else None
