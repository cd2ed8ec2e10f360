"""Painted pages as folders and as registered datasets."""

import os
import select
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, DatasetMapper, MetadataCatalog
from detectron2.evaluation import COCOEvaluator
from detectron2.structures import Instances
from detectron2.utils.visualizer import Visualizer
from PIL import Image

import read_d2
from graphkd_d2.cli import main
from read_d2.formats import read_checked
from read_d2.formats.coco import read_coco
from read_d2.render.renderer import Renderer
from read_d2.render.settings import RenderSettings
from read_d2.synthetic import cache as page_cache
from read_d2.synthetic import series as synthetic
from read_d2.synthetic import store as page_store
from read_d2.synthetic.series import SyntheticPages

SMALL = RenderSettings(size=256)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and chunks of three pages."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for module in (synthetic, page_store):
        monkeypatch.setattr(module, "CHUNK", 3)
    return tmp_path / "cache"


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def render(out, *flags):
    return main(["layouts", "render", "--out", str(out), "--size", "256", *map(str, flags)])


def test_the_command_writes_the_same_folder_with_any_number_of_workers(tmp_path, capsys):
    for workers in (1, 2):
        assert render(tmp_path / str(workers), "--count", 7, "--workers", workers) == 0
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    pages = read_coco(tmp_path / "1/annotations.json").pages
    assert len(pages) == 7 and sum(map(len, pages)) > 20
    for page in pages:
        assert Image.open(tmp_path / "1/images" / page.file_name).size == (page.width, page.height)
    assert render(tmp_path / "1", "--count", 1) == 1
    assert "already exists" in capsys.readouterr().err

    real = tmp_path / "1/annotations.json"
    assert render(tmp_path / "3", "--count", 2, "--model", "columns", "--regions", real) == 0
    assert all(map(len, read_coco(tmp_path / "3/annotations.json").pages))


def test_a_registered_set_is_lazy_and_serves_detectron2s_own_tools(cache):
    name = uuid.uuid4().hex
    read_d2.register_read_dataset(name, count=4, seed=5, settings=SMALL)
    assert not cache.exists()
    evaluator = COCOEvaluator(name)
    evaluator.reset()
    records = DatasetCatalog.get(name)
    cfg = get_cfg()
    cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.RANDOM_FLIP, cfg.MODEL.MASK_ON = (0,), "none", True
    for record in records:
        truth = DatasetMapper(cfg, True)(record)["instances"]
        assert len(truth.gt_masks) == len(record["annotations"])
        found = Instances(
            truth.image_size, pred_boxes=truth.gt_boxes, pred_classes=truth.gt_classes
        )
        found.scores = truth.gt_classes * 0 + 1.0
        evaluator.process([record], [{"instances": found}])
    assert len(records) == 4
    assert evaluator.evaluate()["bbox"]["AP"] == pytest.approx(100)
    pixels = np.asarray(Image.open(records[0]["file_name"]))
    drawn = Visualizer(pixels, MetadataCatalog.get(name)).draw_dataset_dict(records[0]).get_image()
    assert not np.array_equal(drawn, pixels)


def test_the_key_follows_all_that_shapes_a_page(tmp_path):
    render(tmp_path / "real", "--count", 2)
    (real,) = read_checked([tmp_path / "real/annotations.json"])

    def key(seed=0, settings=SMALL, **options):
        return SyntheticPages(settings=settings, **options).fingerprint(seed)

    keys = [key(), key(1), key(settings=replace(SMALL, scan_share=1)), key(real=real)]
    keys += [key(with_classes={"Title": 0.5}), key(model="columns", real=real)]
    real.pages[0].boxes[0, 0] += 1
    keys.append(key(real=real))
    shutil.copy(real.pages[1].file_name, real.pages[0].file_name)
    keys.append(key(real=real))
    assert len(set(keys)) == len(keys) and key() == keys[0]


def test_an_interrupted_cache_is_finished_not_repainted(monkeypatch):
    pages = SyntheticPages(settings=SMALL)
    paint, painted = pages.renderer.render, []

    def failing_once(layout, seed):
        painted.append(seed)
        if len(painted) == 5:
            raise KeyboardInterrupt
        return paint(layout, seed)

    monkeypatch.setattr(pages.renderer, "render", failing_once)
    with pytest.raises(KeyboardInterrupt):
        page_store.cached_set(pages, 6, 0)
    file = page_store.cached_set(pages, 6, 0)
    assert len(painted) == 5 + 3
    assert all(
        (file.parent / "images" / page.file_name).is_file() for page in read_coco(file).pages
    )


def test_a_chunk_that_another_filler_finishes_first_is_kept(monkeypatch):
    slow, quick = SyntheticPages(settings=SMALL), SyntheticPages(settings=SMALL)
    paint, seen = slow.renderer.render, []

    def overtaken(layout, seed):
        if not seen:
            seen.append(contents(page_store.cached_set(quick, 3, 0).parent))
        return paint(layout, seed)

    monkeypatch.setattr(slow.renderer, "render", overtaken)
    assert contents(page_store.cached_set(slow, 3, 0).parent) == seen[0]


def test_an_interrupted_command_continues_with_the_same_options_only(tmp_path, monkeypatch, capsys):
    paint, painted, flags = Renderer.render, [], ("--count", 7, "--workers", 1)

    def failing_once(*arguments):
        painted.append(arguments)
        if len(painted) == 5:
            raise RuntimeError
        return paint(*arguments)

    monkeypatch.setattr(Renderer, "render", failing_once)
    with pytest.raises(RuntimeError):
        render(tmp_path / "out", *flags)
    (tmp_path / "out/images/.0000004.jpg.0123abcd.partial").touch()
    assert render(tmp_path / "out", *flags, "--unusual-share", 1) == 1
    assert "other options" in capsys.readouterr().err
    assert render(tmp_path / "out", *flags) == 0
    assert len(painted) == 5 + 4
    render(tmp_path / "whole", *flags)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_workers_end_when_their_parent_is_killed(tmp_path, monkeypatch):
    """Every process holds the pipe, so it closes only when the last of them has gone."""
    watched, held = os.pipe()

    def hanging(*_):
        os.write(held, b".")
        time.sleep(120)

    monkeypatch.setattr(Renderer, "render", hanging)
    arguments = SyntheticPages(settings=SMALL), tmp_path / "out", 6, 0, 2
    parent = get_context("fork").Process(target=page_store.write_folder, args=arguments)
    parent.start()
    os.close(held)
    with open(watched, "rb", buffering=0) as pipe:
        assert pipe.read(1) + pipe.read(1) == b".."
        parent.kill()
        parent.join(60)
        assert select.select([pipe], [], [], 60)[0] and pipe.read(1) == b""


def test_the_cache_drops_its_oldest_sets_but_none_that_is_in_use(cache, monkeypatch):
    monkeypatch.setattr(page_cache, "MAX_BYTES", 3500)
    page_cache.claim("in use")
    for age, name in enumerate(["new", "newer than old", "old", "older", "in use"]):
        folder = cache / "graphkd_d2/pages" / name
        folder.mkdir(exist_ok=True)
        (folder / ".of-an-ended-process.lock").touch()
        (folder / "page.jpg").write_bytes(bytes(1000))
        os.utime(folder, (10 - age, 10 - age))
    page_cache.evict()
    left = {file.parent.name for file in cache.rglob("page.jpg")}
    assert left == {"new", "newer than old", "in use"}

    file = page_store.cached_set(SyntheticPages(settings=SMALL), 3, 0)  # itself over the limit
    assert {page.parent.name for page in cache.rglob("page.jpg")} == {"in use"}
    assert len(list(file.parent.glob("images/*.jpg"))) == 3


def test_registering_and_reading_a_set_prints_nothing():
    code = (
        "import read_d2, detectron2.data as d; read_d2.register_read_dataset('a', count=1);"
        "assert len(d.DatasetCatalog.get('a')) == 1"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
