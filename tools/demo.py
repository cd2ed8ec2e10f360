#!/usr/bin/env python
"""The main job on built-in pages: distil, export, load through LayoutParser, score and draw."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import layoutparser
from detectron2.data import DatasetCatalog
from peers import through_layoutparser
from PIL import Image

import graphkd_d2
from graphkd_d2.evaluation.scores import score_detector
from graphkd_d2.export.folder import export_run
from graphkd_d2.inference.drawing import draw_blocks
from read_d2.pages.records import dataset_pages

ROOT = Path(__file__).resolve().parent.parent
PAGES = "read_doclaynet_val"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("output/demo", time.strftime("%F-%H%M%S")))
    parser.add_argument("--config-file", default=ROOT / "configs/graphkd/synthetic_tiny.yaml")
    args = parser.parse_args()
    run, folder = args.out / "run", args.out / "model"
    graphkd_d2.register()

    print("Distilling the zoo's teacher into a tiny student", flush=True)
    command = [sys.executable, ROOT / "tools/train_net.py", "--config-file", args.config_file]
    command += ["OUTPUT_DIR", run, "DATASETS.TEST", "[]"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as training:
        for line in training.stdout or ():
            if "total_loss" in line:
                print(" ", line[line.index("eta:") : line.index("  loss_")], flush=True)
    if training.returncode:
        sys.exit("Training failed.")

    export_run(run, folder)
    names = graphkd_d2.label_map(folder)
    model = layoutparser.Detectron2LayoutModel(
        str(folder / "config.yaml"),
        str(folder / "model.pth"),
        extra_config=["MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.01],
    )
    scores = score_detector(through_layoutparser(model), dataset_pages(PAGES))["bbox"]
    print(
        f"Through LayoutParser, on unseen pages: AP {scores['AP']:.1f}, AP50 {scores['AP50']:.1f}"
    )

    varied = max(
        DatasetCatalog.get(PAGES), key=lambda r: len({a["category_id"] for a in r["annotations"]})
    )
    page = Image.open(varied["file_name"])
    blocks = graphkd_d2.load(folder).find(page)
    draw_blocks(page, blocks, list(names.values())).save(args.out / "page.png")
    print(f"Model: {folder}\nPicture: {args.out / 'page.png'}")


if __name__ == "__main__":
    main()
