"""GRAPHKD.SYNTHETIC."""

import json
import shutil
from itertools import islice

import pytest
from detectron2.data import DatasetCatalog
from detectron2.utils.events import EventStorage
from support import small_config, train

from graphkd_d2.data.loaders import build_train_loader
from read_d2.pages.errors import InputError

SMALL = {"GRAPHKD.SYNTHETIC.SIZE": 256}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("workers", [0, 2])
def test_fresh_pages_come_at_the_ratio_and_are_not_stored(pages, tmp_path, cache, workers):
    changes = {**SMALL, "GRAPHKD.SYNTHETIC.RATIO": 0.25, "DATALOADER.NUM_WORKERS": workers}
    loader = build_train_loader(small_config(pages, tmp_path, changes))
    seen = [page for batch in islice(loader, 60) for page in batch]
    painted = [page["instances"] for page in seen if page["file_name"] == "a painted page"]
    assert 18 <= len(painted) <= 42
    assert len({tuple(page.gt_classes.tolist()) for page in painted}) > 0.8 * len(painted)
    assert not cache.exists()


def test_a_declared_set_trains_beside_real_pages(pages, tmp_path):
    declared = {
        "GRAPHKD.SYNTHETIC.NAME": "painted",
        "GRAPHKD.SYNTHETIC.COUNT": 5,
        "DATASETS.TRAIN": [str(pages), "painted"],
        "DATASETS.TEST": ["painted"],
        "MODEL.MASK_ON": True,
    }
    assert "segm" in train(small_config(pages, tmp_path, {**SMALL, **declared})).results
    assert len(DatasetCatalog.get("painted")) == 5


def test_a_generator_of_other_classes_is_refused(pages, tmp_path):
    file = shutil.copytree(pages.parent, tmp_path / "pages") / pages.name
    data = json.loads(file.read_text())
    data["categories"][0]["name"] = "Legend"
    file.write_text(json.dumps(data))
    with pytest.raises(InputError, match=r"\['Caption'\], which the data lacks"):
        build_train_loader(small_config(file, tmp_path, {"GRAPHKD.SYNTHETIC.RATIO": 0.5}))


def test_the_run_ends_on_real_pages(pages, tmp_path):
    changes = {**SMALL, "GRAPHKD.SYNTHETIC.RATIO": 1.0, "GRAPHKD.SYNTHETIC.UNTIL": 0.5}
    loader = iter(
        build_train_loader(small_config(pages, tmp_path, changes | {"SOLVER.MAX_ITER": 6}))
    )
    painted = []
    with EventStorage() as storage:
        for storage.iter in range(6):
            painted.append([page["file_name"] for page in next(loader)].count("a painted page"))
    assert painted == [2, 2, 2, 0, 0, 0]
