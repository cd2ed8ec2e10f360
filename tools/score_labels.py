#!/usr/bin/env python3
"""Score a teacher's labels for PDFs against DocLayNet's, with and without the text layer.

$DETECTRON2_DATASETS holds doclaynet/{dev.json,pdfs/dev}. It writes results/teacher_labels.json.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageChops, ImageFilter
from reporting import ROOT, write_result
from score_blocks import character_centres, holders

import graphkd_d2
from graphkd_d2.config import default_config
from graphkd_d2.data.builtin import datasets_root
from graphkd_d2.data.labeller import Labeller
from graphkd_d2.engine.setup import complete_config
from graphkd_d2.evaluation.scores import Matches
from read_d2.formats.coco import read_coco
from read_d2.pages.documents import single_page
from read_d2.pages.layout import Collection


def score(labeller: Labeller, truth: Collection, pdfs: Path, text_layer: bool) -> dict[str, Any]:
    """Figures for the pages that would be taught."""
    pages, labels, erased, background = [], [], [], []
    for page in truth.pages:
        if not (file := pdfs / f"{Path(page.file_name).stem}.pdf").exists():
            continue
        pdf = single_page(file, text_layer)
        image, blocks = labeller(pdf)
        if not len(blocks):
            continue
        centres = character_centres(file, pdf)
        centres = centres[holders(centres, page) > 0]
        change = ImageChops.difference(image, pdf.image).convert("L").filter(ImageFilter.BoxBlur(3))
        outside = holders(centres, blocks) == 0
        changed = np.array([change.getpixel(tuple(point)) != 0 for point in centres], bool)
        erased += (outside & changed).tolist()
        background += (outside & ~changed).tolist()
        pages.append(page)
        labels.append(blocks)
    matches = Matches(replace(truth, pages=pages), labels)
    return {
        "pages taught": len(pages),
        "AP": matches.average_precision()["AP"],
        "F1": matches.f1()["given"],
        "characters erased": 100 * np.mean(erased),
        "characters taught as background": 100 * np.mean(background),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", nargs="?", default="doclaynet_teacher")
    graphkd_d2.register()
    cfg, folder = default_config(), datasets_root() / "doclaynet"
    truth = read_coco(folder / "dev.json")
    cfg.GRAPHKD.TEACHER.MODEL = parser.parse_args().teacher
    cfg.GRAPHKD.CLASS_NAMES = list(truth.classes)
    complete_config(cfg)
    figures = {
        route: score(Labeller(cfg), truth, folder / "pdfs/dev", text_layer)
        for route, text_layer in (("as images", False), ("as PDFs", True))
    }
    teacher = Path(cfg.GRAPHKD.TEACHER.MODEL).name
    write_result(ROOT / "results/teacher_labels.json", {"teacher": teacher, **figures})
