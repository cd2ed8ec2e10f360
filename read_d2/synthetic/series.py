"""An endless, numbered series of painted pages."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import torch
from PIL import Image

from read_d2 import generator
from read_d2.generator.sampling import check_seed
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout
from read_d2.render.renderer import Renderer
from read_d2.render.settings import RenderSettings

COLUMNS = "columns"
"""In place of a generator's name: the paper's probabilistic baseline."""
CHUNK = 50
"""Layouts are sampled this many at a time, so that a page does not depend on the count."""


class SyntheticPages:
    """Layouts from a generator, and the renderer that paints them."""

    def __init__(
        self,
        model: str | Path | None = None,
        settings: RenderSettings | None = None,
        real: Collection | None = None,
        with_classes: Mapping[str, float] | None = None,
    ) -> None:
        """
        Args:
            model: A generator's name or folder, or ``COLUMNS``, which needs ``real``.
            with_classes: For each class name, a share of the pages that is sure to hold it.
        """
        self.with_classes, self.real = dict(with_classes or {}), real
        self.generator = None
        if model != COLUMNS:
            self.generator = generator.load(model or generator.store.DEFAULT)
            self.classes = self.generator.classes
        elif real is None or with_classes:
            raise InputError("the column generator needs real pages, and takes no class shares")
        else:
            self.classes = real.classes
        self.renderer = Renderer(self.classes, settings, real)

    def plan(self, seed: int, chunk: int) -> list[tuple[Layout, str]]:
        """The layouts of a seed's chunk number ``chunk``, each with the seed to paint it with."""
        check_seed(seed)
        threads, chunk_seed = torch.get_num_threads(), (seed << 32) + chunk
        torch.set_num_threads(1)  # the order of a sum, and so a sample, can depend on them
        try:
            if self.generator:
                layouts = self.generator.sample(CHUNK, chunk_seed, with_classes=self.with_classes)
            else:
                assert self.real is not None
                layouts = generator.sample_columns(self.real, CHUNK, chunk_seed)
        finally:
            torch.set_num_threads(threads)
        return [(page, f"{chunk_seed}/{index}") for index, page in enumerate(layouts.pages)]

    def stream(self, seed: int) -> Iterator[tuple[Image.Image, Layout]]:
        """A seed's pages, without end."""
        for chunk in range(2**32):
            for layout, page_seed in self.plan(seed, chunk):
                yield self.renderer.render(layout, page_seed)

    def fingerprint(self, seed: int) -> str:
        """A digest of all that shapes a seed's pages: code, generator, settings and files."""
        digest = hashlib.sha256()
        for source in sorted(Path(__file__).parents[1].rglob("*.py")):
            digest.update(source.read_bytes())
        materials, real_pages = self.renderer.materials, self.real.pages if self.real else []
        files = [*materials.files, *(Path(page.file_name) for page in real_pages)]
        facts = [
            seed,
            self.classes,
            self.with_classes,
            asdict(self.renderer.settings),
            materials.words,
            [version(package) for package in ("pillow", "matplotlib", "numpy", "torch")],
            [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        ]
        if self.generator:
            weights = self.generator.network.state_dict()
            facts += [
                asdict(self.generator.config),
                self.generator.max_boxes,
                self.generator.nested,
            ]
            for array in (self.generator.min_sizes, *asdict(self.generator.prior).values()):
                digest.update(array.tobytes())
            for tensor in weights.values():
                digest.update(tensor.numpy().tobytes())
        if self.real:
            facts.append(self.real.classes)
            for page in self.real.pages:
                digest.update(page.boxes.tobytes() + page.labels.tobytes())
                facts.append([page.width, page.height, page.segmentations, page.crowd])
        digest.update(json.dumps(facts, default=str).encode())
        return digest.hexdigest()[:20]
