"""Our training script and Detectron2's own, as separate processes."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import (
    GRAPH_LOSSES,
    OUR_SCRIPT,
    STOCK_SCRIPT,
    metrics,
    run_here,
    settings,
    start,
)
from warm import Python

from graphkd_d2.engine.checkpoint import last_checkpoint
from graphkd_d2.export.folder import export_run

needs_stock = pytest.mark.skipif(
    not STOCK_SCRIPT.exists(), reason="conda-forge installs the script"
)


def box_scores(output):
    return re.findall(r"copypaste: AP,AP50.*\n.*copypaste: (.*)", output)[-1]


def test_kill_resume_evaluate_and_export(pages, teacher, tmp_path):
    """Our script resumes the stock script's run, and the stock script scores ours."""
    script = STOCK_SCRIPT if STOCK_SCRIPT.exists() else OUR_SCRIPT
    changes = {"GRAPHKD.TEACHER.MODEL": teacher, "SOLVER.CHECKPOINT_PERIOD": 1}
    changes["GRAPHKD.SOLVER.MUON"] = True
    pairs = settings(pages, tmp_path, {**changes, "SOLVER.MAX_ITER": 10**5, "MODEL.DEVICE": "cuda"})
    process = start(script, [], pairs)
    # Killed in the middle of writing a checkpoint, or as near to that as polling gets.
    while not (last_checkpoint(tmp_path) and any(tmp_path.glob(".model_*.partial"))):
        assert process.is_running, process.output
        time.sleep(0.003)
    process.kill()
    done = torch.load(last_checkpoint(tmp_path))["iteration"] + 1

    pairs = settings(pages, tmp_path, {**changes, "SOLVER.MAX_ITER": done + 2})
    output = start(OUR_SCRIPT, ["--resume"], pairs).finish()
    assert f"Starting training from iteration {done}" in output
    logged = metrics(tmp_path)
    assert GRAPH_LOSSES | {"bbox/AP", "graph/merged_nodes"} <= set(logged)
    assert any(name.startswith("docsim/") for name in logged)
    assert (tmp_path / "model_best.pth").is_file()
    final = torch.load(tmp_path / "model_final.pth")
    adamw = final.get("optimizer") or final["trainer"]["_trainer"]["optimizer"]
    assert adamw["state"][0]["step"] == done + 2
    assert not list(tmp_path.glob(".*.partial"))

    gone = settings(pages, tmp_path, {"GRAPHKD.TEACHER.MODEL": "a teacher that has gone"})
    again = start(script, ["--eval-only", "--resume"], gone).finish()
    assert box_scores(again) == box_scores(output)
    export_run(tmp_path, tmp_path / "model", score_threshold=0.5, onnx=None)
    assert (tmp_path / "model/model.pth").is_file()


def test_a_run_is_not_overwritten(pages, teacher_run):
    with pytest.raises(SystemExit, match="pass --resume"):
        run_here([], settings(pages, teacher_run))


def test_two_cpu_processes(pages, teacher, tmp_path):
    changes = {"GRAPHKD.TEACHER.MODEL": teacher, "MODEL.MASK_ON": True}
    flags = ["--num-gpus", "2", "--dist-url", "auto"]
    output = start(OUR_SCRIPT, flags, settings(pages, tmp_path, changes)).finish()
    assert "World size: 2" in output
    assert {"loss_kd_edge", "bbox/AP", "segm/AP"} <= set(metrics(tmp_path))
    predictions = torch.load(tmp_path / "inference/instances_predictions.pth")
    assert sorted(page["image_id"] for page in predictions) == [1, 2, 3, 4]


def test_two_machines_on_loopback_stop_together_when_their_time_is_up(pages, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--num-machines", "2", "--dist-url", url, "--machine-rank"]
    pairs = settings(pages, tmp_path, {"GRAPHKD.SOLVER.MINUTES": 0.01})
    with ThreadPoolExecutor(2) as machines:
        list(machines.map(lambda rank: run_here([*flags, rank], pairs), "01"))
    assert "World size: 2" in (tmp_path / "log.txt").read_text()
    assert (tmp_path / "model_best.pth").is_file()


PLAIN_RUN = """
import torch
from detectron2.config import get_cfg
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultTrainer
from detectron2.evaluation import COCOEvaluator

register_coco_instances("mine", {}, "annotations.json", "images")
cfg = get_cfg()
assert "GRAPHKD" in cfg
cfg.merge_from_list(["MODEL.DEVICE", "cpu", "DATASETS.TRAIN", ["mine"], "OUTPUT_DIR", %r])
cfg.DATALOADER.NUM_WORKERS = 0
cfg.MODEL.RESNETS.update(WIDTH_PER_GROUP=4, RES2_OUT_CHANNELS=16)
before = cfg.dump()
trainer = DefaultTrainer(cfg)
assert cfg.dump() == before
assert isinstance(trainer.optimizer, torch.optim.SGD)
assert type(trainer.checkpointer).__name__ == "DetectionCheckpointer"
assert isinstance(COCOEvaluator("mine", output_dir=cfg.OUTPUT_DIR), COCOEvaluator)
"""


def test_the_hook_leaves_other_architectures_alone(pages, tmp_path):
    program = PLAIN_RUN % str(tmp_path)
    Python(program, folder=pages.parent, DETECTRON2_ENV_MODULE="graphkd_d2").finish()


@needs_stock
def test_the_other_stock_scripts_get_our_optimiser_and_datasets(pages, tmp_path):
    tools, pairs = STOCK_SCRIPT.parent, settings(pages, tmp_path)
    start(tools / "plain_train_net.py", [], pairs).finish()
    assert "exp_avg" in torch.load(tmp_path / "model_final.pth")["optimizer"]["state"][0]
    flags = ["--source", "annotation", "--output-dir", tmp_path / "drawn"]
    start(tools / "visualize_data.py", flags, pairs).finish()
    assert len(list(tmp_path.glob("drawn/*.png"))) == 4
