import json

import pytest
import torch
import warm
from detectron2.data import DatasetCatalog
from detectron2.structures import Boxes, BoxMode, Instances

from read_d2.evaluator import DocSimEvaluator
from read_d2.pages.errors import InputError

NAME = "data/docsim test/val.json"
BOX = {"bbox": [50, 100, 50, 100], "bbox_mode": BoxMode.XYWH_ABS, "category_id": 1}
RECORDS = [
    {"image_id": key, "file_name": f"{key}.png", "width": 100, "height": 200, "annotations": boxes}
    for key, boxes in [(1, [BOX, BOX | {"iscrowd": 1}]), ("two", [BOX]), (3, [BOX])]
]
# Exact but for an unsure extra box; one box too many; nothing.
SCORES = [[0.9, 0.1], [0.9, 0.8], []]
EXPECTED = {"docsim": pytest.approx({"docsim": 1 / 3, "docsim_normalised": 0.5})}


@pytest.fixture(autouse=True)
def dataset():
    DatasetCatalog.register(NAME, lambda: RECORDS)
    yield
    DatasetCatalog.remove(NAME)


def evaluate(pages, output_dir=None, records=RECORDS):
    evaluator = DocSimEvaluator(NAME, output_dir)
    for index in pages:
        count = len(SCORES[index])
        instances = Instances(
            (200, 100),
            pred_boxes=Boxes(torch.tensor([[50.0, 100, 100, 200]]).repeat(count, 1)),
            scores=torch.tensor(SCORES[index]),
            pred_classes=torch.ones(count, dtype=torch.int64),
        )
        evaluator.process([records[index]], [{"instances": instances}])
    return evaluator.evaluate()


def test_scores_pages_and_lists_the_worst_first(tmp_path):
    assert evaluate([0, 1, 2], tmp_path) == EXPECTED
    report = json.loads((tmp_path / "docsim_data_docsim_test_val_json.json").read_text())
    assert [page["image_id"] for page in report["pages"]] == [3, "two", 1]
    assert [page["docsim_normalised"] for page in report["pages"]] == pytest.approx([0, 0.5, 1])


def test_an_unseen_page_scores_zero():
    assert evaluate([0])["docsim"]["docsim_normalised"] == pytest.approx(1 / 3)


def test_a_page_of_another_dataset_is_refused():
    with pytest.raises(InputError, match="image id 9"):
        evaluate([0], records=[{"image_id": 9}])


def worker(rank, store, results):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    DatasetCatalog.register(NAME, lambda: RECORDS)
    results.put((rank, evaluate([[0, 2], [1, 0]][rank])))
    torch.distributed.destroy_process_group()


def test_two_processes_agree_with_one(tmp_path):
    results = warm.CONTEXT.Queue()
    for rank in (0, 1):
        warm.CONTEXT.Process(
            target=worker, args=(rank, tmp_path / "store", results), daemon=True
        ).start()
    assert dict(results.get(timeout=300) for _ in range(2)) == {0: EXPECTED, 1: {}}
