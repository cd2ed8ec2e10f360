"""What a fit decides before it trains."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.modeling import build_model
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from graphkd_d2 import find_model, zoo
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.data.identity import digest_of
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.fit import plan, recipes
from graphkd_d2.fit.datasets import store
from graphkd_d2.fit.folder import FitFolder
from graphkd_d2.fit.inputs import Request
from graphkd_d2.fit.split import Images, split_pages
from graphkd_d2.fit.training import learn_layouts
from graphkd_d2.modeling.weights import read_checkpoint
from read_d2.formats import read_checked
from read_d2.formats.coco import read_coco
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout


def page(labels, document="", height=40, side=2000):
    boxes = np.array([[0, 0, 300, height]] * len(labels), float).reshape(-1, 4)
    return Layout(boxes, np.array(labels, np.int64), side, side, document=document)


def split(pages, seed):
    count = len(pages.pages)
    return split_pages(pages, Images(np.arange(count), np.zeros(count, bool)), seed)


def config(folder, size, start="doclaynet_tiny_v1"):
    return recipes.base_config("student", folder, find_model(start), size / 700, 0)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.lists(st.integers(0, 2), max_size=3), st.sampled_from(" abcdef"))))
def test_a_split_parts_the_pages_and_trains_on_every_class(drawn):
    pages = [page([0, 1, 2], "g"), page([0], "h"), *(page(x, name.strip()) for x, name in drawn)]
    train, val, unit = split(Collection(pages, ("a", "b", "c")), 0)
    assert sorted(map(id, train.pages + val.pages)) == sorted(map(id, pages))
    assert {label for p in train.pages for label in p.labels} == {0, 1, 2}
    assert any(map(len, val.pages))
    if unit.endswith("document"):
        assert {p.document for p in train.pages} & {p.document for p in val.pages} <= {""}


@pytest.mark.parametrize(("documents", "unit"), [(20, "document"), (2, "page"), (1, "page")])
def test_documents_stay_whole_where_there_are_enough(documents, unit):
    pages = Collection([page([0], f"book {n % documents}") for n in range(100)], ("a",))
    _, val, way = split(pages, 0)
    assert (len(val.pages), way) == (15, f"held out by {unit}")


def test_the_images_folders_stand_in_for_documents():
    pages = [replace(page([0]), file_name=f"/scans/book {n % 20}/{n}.png") for n in range(100)]
    _, val, way = split(Collection(pages, ("a",)), 0)
    assert (len({Path(p.file_name).parent for p in val.pages}), way) == (3, "held out by document")


def test_a_stray_document_is_too_small_to_score_on():
    pages = Collection([page([0], f"book {n // 150}") for n in range(301)], ("a",))
    assert split(pages, 0)[2] == "held out by page"


def test_one_page_cannot_be_split():
    with pytest.raises(InputError, match="--val"):
        split(Collection([page([0])], ("a",)), 0)


@pytest.mark.parametrize(
    ("height", "side", "size"), [(40, 2000, 700), (14, 2000, 1000), (2, 2000, 1400), (2, 900, 900)]
)
def test_thin_blocks_get_larger_pages(height, side, size):
    assert plan.input_size(Collection([page([0], height=height, side=side)], ("a",)), 700) == size


def planned(steps, pages=50, height=40, decoding=0.0, **asked):
    train = Collection([page([0], height=height)] * pages, ("a",))
    request = Request([Path("a")], Path("b"), **asked)
    size = request.size or plan.input_size(train, 700)
    costs = {"seconds": steps / 4, "step": 0.25, "decoding": decoding}
    return plan.make_plan(request, train, 10, size=size, **costs)


@pytest.mark.parametrize(
    ("steps", "height", "size"),
    [(100, 25, 700), (5000, 25, 896), (5000, 30, 800), (5000, 60, 700), (5000, 14, 1000)],
)
def test_a_long_budget_buys_larger_pages_only_for_thin_blocks(steps, height, size):
    assert planned(steps, height=height).size == size


def test_a_step_costs_by_its_pixels_and_a_size_that_is_asked_for_stays():
    assert planned(5000, height=25).step_seconds == pytest.approx(0.25 * (896 / 700) ** 2)
    asked = planned(5000, height=25, size=500)
    assert (asked.size, asked.step_seconds) == (500, 0.25)


@pytest.mark.parametrize(("steps", "span"), [(100, 0.1), (5000, 0.5)])
def test_a_long_budget_gets_a_long_average(tmp_path, steps, span):
    cfg = config(FitFolder(tmp_path, {}), 700)
    recipes.set_schedule(cfg, steps / 4, planned(steps), 10)
    assert span == cfg.GRAPHKD.SOLVER.AVERAGE_SPAN


def test_a_teacher_leaves_less_time_to_spare():
    assert planned(2000).long_budget
    assert not planned(2000, distil=True).long_budget


def test_time_is_kept_back_for_decoding_the_pages():
    def decoding(pages):
        slow, quick = (planned(100, pages=pages, decoding=x).closing_seconds for x in (50, 0))
        return slow - quick

    # A page takes 5 s. The ten validation pages are read six times, and the others once.
    assert [decoding(20), decoding(100)] == pytest.approx([400, 800])


def test_stages_follow_the_budget_unless_they_are_asked_for():
    def stages(*args, **kwargs):
        made = planned(*args, **kwargs)
        return made.synthetic, made.distil

    assert stages(100) == (False, False)
    assert (stages(5000), stages(5000, pages=600)) == ((True, False), (False, False))
    assert stages(10**6) == (True, True)
    assert stages(100, synthetic=True, unlabelled=(Path("c"),)) == (True, True)
    assert stages(10**6, synthetic=False, distil=False) == (False, False)


@pytest.mark.parametrize(
    ("actual", "steps", "left", "outdated"),
    [
        (0.25, 50, 1500, True),
        (0.8, 50, 1500, False),
        (0.25, 1300, 1500, False),
        (0.25, 20, 50, False),
    ],
)
def test_a_plan_is_made_again_if_steps_get_much_quicker_early(actual, steps, left, outdated):
    assert plan.is_outdated(1.0, actual, steps, left) == outdated


@pytest.mark.parametrize(
    ("steps", "pages", "minutes"), [(100, 50, 10), (100, 300, 25), (400, 300, None)]
)
def test_far_too_few_steps_ask_for_a_long_budget(steps, pages, minutes):
    assert plan.minutes_needed(planned(steps), steps, pages) == minutes
    assert minutes is None or planned(minutes * 60 * 4, pages=pages).long_budget


def test_the_network_is_that_of_the_model_at_the_start(tmp_path):
    cfg = config(FitFolder(tmp_path, {}), 700, "doclaynet_teacher_v1")
    assert (cfg.GRAPHKD.BACKBONE.CONTEXT_LAYERS, cfg.INPUT.MAX_SIZE_TEST) == (4, 896)
    assert (cfg.MODEL.WEIGHTS, cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST) == (
        "doclaynet_teacher_v1",
        0.01,
    )


@pytest.mark.parametrize("name", zoo.names())
def test_a_fit_can_start_from_all_the_weights_of_any_zoo_model(name, tmp_path):
    cfg, weights = config(FitFolder(tmp_path, {}), 700, name), find_model(name).verified()
    cfg.MODEL.DEVICE = "meta"
    with torch.device("meta"):
        ours = build_model(cfg).state_dict()
    stored = read_checkpoint(weights)["model"]
    assert {key: x.shape for key, x in ours.items()} == {key: x.shape for key, x in stored.items()}


def test_stored_pages_are_not_read_again(pages, tmp_path):
    (checked,), folder = read_checked([pages]), FitFolder(tmp_path, {})
    store(checked, folder.train, 2000, 0, lambda: None)
    folder.train.write_text("not read")
    assert len(folder.datasets()["training"].pages) == 4


def test_a_run_resumes_on_the_stored_pages_as_on_those_in_memory(tmp_path):
    Image.new("L", (2001, 1999)).save(tmp_path / "scan.tif")
    scan = replace(
        page([0], height=41.3), file_name=str(tmp_path / "scan.tif"), width=2001, height=1999
    )
    store(Collection([scan], ("a",)), file := tmp_path / "data/train.json", 333, 60, lambda: None)
    in_memory = digest_of([str(file)])
    DatasetCatalog.remove(str(file))
    prepare_datasets([str(file)])
    assert digest_of([str(file)]) == in_memory


def test_large_scans_are_stored_small_with_their_labels(tmp_path):
    Image.new("L", (2000, 2000)).save(tmp_path / "scan.tif")
    scan = replace(page([0]), file_name=str(tmp_path / "scan.tif"))
    scan = replace(scan, segmentations=([[0, 0, 300, 0, 300, 40]],))
    pages, file = Collection([scan], ("a",)), tmp_path / "data/train.json"
    assert store(pages, file, 500, -1, lambda: None) == 1  # no time to copy it
    assert store(pages, file, 500, 60, lambda: None) == 0
    (small,) = read_coco(tmp_path / "data/train.json").pages
    assert Image.open(tmp_path / "data" / small.file_name).size == (small.width, 500)
    assert small.boxes.tolist() == [[0, 0, 75, 10]]
    assert small.segmentations == ([[0, 0, 75, 0, 75, 10]],)


@pytest.mark.parametrize(("boxes", "objection"), [(501, "at most 500"), (3, "0.0 boxes each")])
def test_pages_that_cannot_be_painted_are_not(tmp_path, boxes, objection):
    Image.new("L", (400, 400), "white").save(tmp_path / "blank.png")  # with nothing to cut out
    scan = replace(page([0] * boxes, side=400), file_name=str(tmp_path / "blank.png"))
    pages, folder = Collection([scan], ("seal",)), FitFolder(tmp_path / "fit", {})
    folder.val = folder.train
    for file in (folder.train, folder.val):
        store(pages, file, 400, 60, lambda: None)
    prepare_run(cfg := config(folder, 128))
    assert objection in learn_layouts(pages, cfg, folder.generator, seconds=0.1)
    assert not folder.generator.exists()
