"""Distillation on pages without labels."""

import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageChops
from support import BLOCKS, CLASSES, GRAPH_LOSSES, ROOT, metrics, small_config, train

import graphkd_d2
from graphkd_d2.config import default_config
from graphkd_d2.config_files import read_config
from graphkd_d2.data import unlabelled
from graphkd_d2.data.labeller import Labeller
from graphkd_d2.data.loaders import build_train_loader
from graphkd_d2.distill.teacher import Teacher
from graphkd_d2.export.folder import export_run
from read_d2.formats.coco import read_coco
from read_d2.pages.boxes import overlaps
from read_d2.pages.documents import single_page
from read_d2.pages.errors import InputError

ZOO = "doclaynet_tiny_v1"
RECIPE = "graphkd/unlabelled_tiny.yaml"


@pytest.fixture
def pile(pages, tmp_path):
    """A PDF of two pages, an image, a blank page, a broken file and a test page as a PDF."""
    folder, originals = tmp_path / "pile", sorted(pages.parent.glob("images/*"))
    folder.mkdir()
    first, second, third = (ImageChops.offset(Image.open(x), 0, 30) for x in originals[:3])
    first.save(folder / "book.pdf", save_all=True, append_images=[second], quality=95)
    third.save(folder / "scan.jpg", quality=95)
    Image.new("RGB", first.size, "white").save(folder / "blank.png")
    (folder / "broken.png").write_bytes(b"no image")
    Image.open(originals[3]).resize((1000, 1290)).save(folder / "test page.pdf")
    return folder


def taught(pile, **more):
    changes = {"GRAPHKD.TEACHER.MODEL": ZOO, "GRAPHKD.UNLABELLED.PAGES": [str(pile)]}
    return changes | {f"GRAPHKD.{key.replace('__', '.')}": value for key, value in more.items()}


def test_the_teachers_boxes_and_graph_teach(pages, pile, tmp_path, capsys):
    cfg = small_config(pages, tmp_path / "run", taught(pile, UNLABELLED__RATIO=1.0))
    assert "broken.png" in capsys.readouterr().err
    found = read_coco(cfg.GRAPHKD.UNLABELLED.BOXES)
    assert found.classes == CLASSES
    assert len(found.pages) == 3
    for page in found.pages:  # in the pixels of each page's own image
        assert Image.open(page.file_name).size == (page.width, page.height)
        text = page.unit_boxes[page.labels == CLASSES.index("Text")] * [620, 800, 620, 800]
        assert overlaps(np.add([BLOCKS[1][1:]], [0, 30, 0, 30]), text).max() > 0.5
    shown = {page["file_name"] for batch in islice(build_train_loader(cfg), 4) for page in batch}
    assert shown <= {page.file_name for page in found.pages}
    train(cfg)
    assert set(metrics(tmp_path / "run")) >= GRAPH_LOSSES


def test_pages_are_labelled_once_for_each_teacher(pages, pile, tmp_path, monkeypatch):
    small_config(pages, tmp_path, taught(pile))
    seen, detect = [], Teacher.detect
    monkeypatch.setattr(Teacher, "detect", lambda *args: seen.append(1) or detect(*args))
    small_config(pages, tmp_path, taught(pile))
    assert not seen
    small_config(pages, tmp_path, taught(pile, UNLABELLED__SCORE_THRESHOLD=0.3))
    assert len(seen) == 3


def test_a_foreign_teacher_and_no_labels_give_a_student(pages, pile, tmp_path):
    folder = graphkd_d2.find_model(ZOO)
    torch.save(torch.load(folder.verified()), tmp_path / "foreign.pth")
    names = [
        "" if name == "Table" else "figure" if name == "Picture" else "words" for name in CLASSES
    ]
    teacher = {"TEACHER__CONFIG": folder.config, "TEACHER__WEIGHTS": tmp_path / "foreign.pth"}
    changes = taught(pile, **teacher) | {"DATASETS.TRAIN": [], "DATASETS.TEST": []}
    changes |= {"MODEL.WEIGHTS": ""}
    with pytest.raises(InputError, match="LABEL_MAP"):
        small_config(pages, tmp_path / "run", changes, RECIPE)
    cfg = small_config(
        pages, tmp_path / "run", changes | {"GRAPHKD.TEACHER.LABEL_MAP": names}, RECIPE
    )
    assert train(cfg).model.distiller is None
    export_run(tmp_path / "run", tmp_path / "model", onnx=None)
    assert graphkd_d2.label_map(tmp_path / "model") == {0: "words", 1: "figure"}


def test_labelling_stops_when_its_time_is_up(pile, tmp_path):
    cfg = read_config(graphkd_d2.CONFIGS / RECIPE)
    cfg.MODEL.DEVICE, cfg.GRAPHKD.TEACHER.MODEL = "cpu", ZOO
    (pile / "many").mkdir()
    for number in range(12):
        shutil.copy(pile / "scan.jpg", pile / f"many/{number}.jpg")
    sources = unlabelled.unlabelled_sources([pile / "many"], [], tmp_path / "run")
    file = unlabelled.label_pages(Labeller(cfg), sources, tmp_path, seconds=0)
    assert len(read_coco(file).pages) == 8


def test_the_runs_own_folder_is_not_part_of_the_pile(pages, pile):
    for _ in range(2):
        cfg = small_config(pages, pile / "run", taught(pile))
        assert len(read_coco(cfg.GRAPHKD.UNLABELLED.BOXES).pages) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"GRAPHKD.TEACHER.MODEL": ""}, "needs a teacher"),
        ({"GRAPHKD.UNLABELLED.RATIO": 1.5}, "RATIO"),
        ({"GRAPHKD.UNLABELLED.SCORE_THRESHOLD": 1.0}, "finds no block"),
        ({"GRAPHKD.UNLABELLED.PAGES": ["nowhere"]}, "nowhere"),
        ({"MODEL.MASK_ON": True}, "no masks"),
    ],
)
def test_refusals(pages, pile, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        small_config(pages, tmp_path, taught(pile) | change)


def test_a_pile_of_the_labelled_pages_alone_is_refused(pages, tmp_path):
    with pytest.raises(InputError, match="has labels already"):
        small_config(pages, tmp_path, taught(Path(pages).parent))


@pytest.mark.parametrize(("sure_of", "taught_blocks"), [(slice(0, -1), True), (slice(1), False)])
def test_text_takes_its_edges_from_a_pdf_and_what_is_missed_is_erased(sure_of, taught_blocks):
    page, cfg = single_page(ROOT / "tests/inference/hard/authors.pdf"), default_config()
    cfg.MODEL.DEVICE, cfg.GRAPHKD.TEACHER.MODEL = "cpu", ZOO
    labeller = Labeller(cfg)
    blocks = labeller.detector.find(page)
    # In place of the network, a teacher that draws some of those blocks three pixels too large.
    seen = blocks.take(np.arange(len(blocks))[sure_of])

    def teacher(pixels):
        loose = (seen.boxes + np.array([-3, -3, 3, 3])) * len(pixels) / page.image.height
        return loose[:, None], np.eye(len(CLASSES))[seen.labels]

    labeller.detector.backend = lambda threads: teacher
    image, labels = labeller(page)
    assert len(labels) == len(seen) * taught_blocks
    if taught_blocks:
        np.testing.assert_allclose(np.sort(labels.boxes, 0), np.sort(seen.boxes, 0), atol=0.5)
        missed, kept = blocks.boxes[-1].tolist(), seen.boxes[0].tolist()
        assert np.min(page.image.crop(missed)) < 100 and np.min(image.crop(missed)) == 255
        assert image.crop(kept) == page.image.crop(kept)
