"""Painted pages in Detectron2's ``DatasetCatalog``."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.utils.file_io import PathManager

from read_d2.formats import read_checked
from read_d2.formats.coco import read_coco
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection
from read_d2.pages.records import PageLoader
from read_d2.render.settings import RenderSettings


def register_read_dataset(
    name: str,
    model: str | Path | None = None,
    count: int = 1000,
    seed: int = 0,
    *,
    settings: RenderSettings | None = None,
    regions: str | Path | Collection | None = None,
    with_classes: Mapping[str, float] | None = None,
) -> None:
    """Register pages that are painted, into the user's cache, when they are first asked for.

    Args:
        model: A generator's name or folder; by default ``read_doclaynet_v1``.
        regions: The annotation file of training pages to cut regions from.
        with_classes: For each class name, a share of the pages that is sure to hold it.
    """
    if name in DatasetCatalog:
        raise InputError(f"a dataset named {name!r} is already registered")

    @cache
    def paint() -> Path:
        from read_d2.synthetic.series import SyntheticPages
        from read_d2.synthetic.store import cached_set

        real = read_checked([Path(regions)])[0] if isinstance(regions, str | Path) else regions
        pages = SyntheticPages(model, settings, real, with_classes)
        MetadataCatalog.get(name).set(
            thing_classes=list(pages.classes),
            thing_dataset_id_to_contiguous_id={i + 1: i for i in range(len(pages.classes))},
        )
        return cached_set(pages, count, seed)

    def read() -> Collection:
        stored, images = read_coco(paint()), paint().parent / "images"
        pages = [replace(page, file_name=str(images / page.file_name)) for page in stored.pages]
        return Collection(pages, stored.classes)

    PathManager.set_logging(False)  # iopath's telemetry prints a traceback on first use
    DatasetCatalog.register(name, PageLoader(read))
    MetadataCatalog.get(name).set(evaluator_type="coco", json_file=_LazyPath(paint))


class _LazyPath:
    """A path that is made when it is opened: ``COCOEvaluator`` may come before the records."""

    def __init__(self, make: Callable[[], Path]) -> None:
        self.make = make

    def __fspath__(self) -> str:
        return str(self.make())
