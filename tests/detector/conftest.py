import gc
import logging

import pytest
from detectron2.data import DatasetCatalog
from detectron2.utils.env import seed_all_rng
from support import small_config, train, write_pages

import graphkd_d2
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.export.folder import export_run

graphkd_d2.register()
keep_freed_memory()
# Or else the first trainer would bind Detectron2's log to one test's captured output.
logging.getLogger("detectron2").setLevel(logging.INFO)


def pytest_collection_finish():
    gc.freeze()  # The collector would otherwise walk through torch's modules again and again.


@pytest.fixture(autouse=True)
def _seeded():
    seed_all_rng(0)


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    """The annotation file of a few painted pages."""
    return write_pages(tmp_path_factory.mktemp("pages"))


@pytest.fixture(scope="session")
def records(pages):
    prepare_datasets([str(pages)])
    return DatasetCatalog.get(str(pages))


@pytest.fixture(scope="session")
def teacher_run(pages, tmp_path_factory):
    """A few steps of a small model that is wider than the students, and sees larger pages."""
    folder = tmp_path_factory.mktemp("teacher")
    # Enough steps for BatchNorm's statistics to settle; before that, its maps are flat.
    changes = {"INPUT.MIN_SIZE_TEST": 160, "MODEL.FPN.OUT_CHANNELS": 24, "SOLVER.MAX_ITER": 40}
    seed_all_rng(0)
    train(small_config(pages, folder, changes))
    return folder


@pytest.fixture(scope="session")
def teacher(teacher_run):
    """That model, exported."""
    export_run(teacher_run, teacher_run / "model", score_threshold=0.01)
    return teacher_run / "model"
