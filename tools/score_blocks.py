#!/usr/bin/env python3
"""Measure what `detect` loses at its default settings, and write results/blocks_MODEL.json.

DATA holds doclaynet/{dev.json,images,pdfs/dev}, and olmOCR-bench's PDFs in order/{train,dev}
beside their tests. Parts that are not run keep the figures that the file has.
"""

import argparse
import json
import os
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
from hard_pages import HARD
from numpy.typing import NDArray
from peers import Yolo
from PIL import Image
from reporting import ROOT, write_result
from scipy import ndimage

import graphkd_d2
from graphkd_d2.evaluation.scores import AP_THRESHOLD, Matches
from graphkd_d2.inference.detector import Detector
from read_d2.formats.coco import read_coco
from read_d2.pages.boxes import overlaps, turned
from read_d2.pages.documents import PageImage, single_page
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection, Layout
from read_d2.pages.roles import role

PARTS = ("text", "turned", "tiled", "order", "hard")
Pairs = list[tuple[Layout, Layout]]  # the true and the found blocks of each page


def score_text(name: str, truth: Collection, pdfs: Path, yolo: Path | None) -> dict[str, Any]:
    """On the pages that have a PDF: the labelled characters that lie in a block, and AP."""
    files = {page: pdfs / f"{Path(page.file_name).stem}.pdf" for page in truth.pages}
    truth = replace(truth, pages=[page for page, file in files.items() if file.exists()])
    model = graphkd_d2.load(name, score_threshold=AP_THRESHOLD)
    default = graphkd_d2.load(name).score_threshold
    peer = yolo and Yolo(yolo, model.threads, AP_THRESHOLD)
    characters, drawn, found = [], [], dict[str, list[Layout]]()
    for page in truth.pages:
        pdf, image = single_page(files[page]), read_page(page.file_name)
        centres = character_centres(files[page], pdf)
        characters.append(centres[holders(centres, page) > 0])
        # Text whose font is missing is in the labels, but on no image.
        ink = ndimage.morphological_gradient(np.asarray(image.convert("L")), 7) > 24
        drawn += ndimage.map_coordinates(ink, characters[-1].T[::-1], order=0).tolist()
        routes = {
            "pdf": model.find(pdf),
            "pdf without its text layer": model.find(replace(pdf, characters=None)),
            "image": model.find(image),
        }
        for route, blocks in (routes | ({"YOLOv8n": peer.find(image)} if peer else {})).items():
            found.setdefault(route, []).append(blocks)

    figures: dict[str, Any] = {"pages": len(truth.pages)}
    for route, results in found.items():
        threshold = Yolo.DEFAULT_THRESHOLD if route == "YOLOv8n" else default
        kept = [blocks.take(np.asarray(blocks.scores) > threshold) for blocks in results]
        counts, matches = np.concatenate(list(map(holders, characters, kept))), Matches(truth, kept)
        figures[route] = {
            "characters in a block": 100 * (counts > 0).mean(),
            "drawn characters in a block": 100 * (counts[drawn] > 0).mean(),
            "characters in two": 100 * (counts > 1).mean(),
            "F1": matches.f1()["given"],
            "AP": matches.average_precision()["AP"],
            "AP with second guesses": Matches(truth, results).average_precision()["AP"],
        }
    return figures


def character_centres(file: Path, page: PageImage) -> NDArray:
    """(n, 2) in pixels, straight from PDFium, so that none is left out by the code under test."""
    assert page.to_points is not None
    with pypdfium2.PdfDocument(file) as document:
        text = document[0].get_textpage()
        indices = range(text.count_chars())
        inked = (at for at in indices if pypdfium2.raw.FPDFText_GetUnicode(text, at) > 32)
        centres = np.reshape([text.get_charbox(at) for at in inked], (-1, 2, 2)).mean(axis=1)
    return (centres - page.to_points[2]) @ np.linalg.inv(page.to_points[:2])


def holders(points: NDArray, blocks: Layout) -> NDArray:
    """How many blocks each point lies in."""
    low, high = np.hsplit(blocks.boxes, 2)
    return ((points[:, None] >= low) & (points[:, None] <= high)).all(axis=2).sum(axis=1)


def score_forms(
    model: Detector, truth: Collection, forms: Mapping[str, Callable[[], Pairs]]
) -> dict[str, float]:
    """Recall at IoU 0.5, with the class: of the plain pages, and of each other form of them."""
    plain = [(page, model.find(page.file_name)) for page in truth.pages]
    figures = {}
    for name, pairs in {"plain": plain, **{name: form() for name, form in forms.items()}}.items():
        pages, found = map(list, zip(*pairs, strict=True))
        right, missed, _ = Matches(replace(truth, pages=pages), found, 1).counts().sum(axis=0)
        figures[name] = 100 * right / (right + missed)
    return figures


def turned_pages(model: Detector, pages: Sequence[Layout], turns: int) -> Pairs:
    """The true and the found blocks of each page, turned anticlockwise."""
    return [
        (
            replace(page, boxes=turned(page.boxes, turns, (page.width, page.height))),
            model.find(read_page(page.file_name).rotate(90 * turns, expand=True)),
        )
        for page in pages
    ]


def sheets(model: Detector, pages: Sequence[Layout], rows: int, columns: int) -> Pairs:
    """The true and the found blocks of sheets on which the pages are laid side by side."""
    pairs = []
    for start in range(0, len(pages), rows * columns):
        some = pages[start : start + rows * columns]
        cell = np.max([(page.width, page.height) for page in some], axis=0).astype(int)
        sheet, boxes = Image.new("RGB", tuple(cell * (columns, rows)), "white"), []
        for number, page in enumerate(some):
            corner = cell * divmod(number, columns)[::-1]
            sheet.paste(read_page(page.file_name), tuple(corner))
            boxes.append(page.boxes + np.tile(corner, 2))
        labels = np.concatenate([page.labels for page in some])
        pairs.append((Layout(np.vstack(boxes), labels), model.find(sheet)))
    return pairs


def score_order(model: Detector, folder: Path, scorer: Path) -> dict[str, Any]:
    """olmOCR-bench's tests of order on all the PDFs, and of running heads on those in dev."""
    score, bodies = runpy.run_path(str(scorer))["score"], {}
    for page in model.detect_all([folder / "train", folder / "dev"]):
        assert page.blocks is not None, page.error
        rows = zip(page.blocks.labels, page.blocks.texts or (), strict=False)
        body = (
            text for label, text in rows if role(model.classes[label]) not in ("header", "footer")
        )
        bodies[page.file] = " ".join(body)
    dev = {file: body for file, body in bodies.items() if file.parent.name == "dev"}
    return {
        "order": score(folder / "multi_column.jsonl", bodies)["order"],
        "order on dev": score(folder / "multi_column.jsonl", dev)["order"],
        "running heads on dev": score(folder / "headers_footers.jsonl", dev)["absent"],
    }


def score_hard(name: str) -> dict[str, Any]:
    """Which pages have nine in ten of their blocks found, with their class and in order."""
    pages = {}
    for file, page in json.loads((HARD / "truth.json").read_text()).items():
        model = graphkd_d2.load(name, direction="rtl" if file == "hebrew.png" else None)
        found = model.find(HARD / file)
        boxes = np.array([block[1:] for block in page["blocks"]]) * found.width / page["size"][0]
        labels = np.array([model.classes.index(block[0]) for block in page["blocks"]])
        ious = overlaps(boxes, found.boxes) * (labels[:, None] == found.labels)
        places = [row.argmax() for row in ious if row.max(initial=0) > 0.5]
        pages[file] = {"found": len(places) / len(boxes), "in order": places == sorted(places)}
    passed = sum(page["found"] >= 0.9 and page["in order"] for page in pages.values())
    return {"passed": passed, "pages": pages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="a zoo name or an exported folder with DocLayNet's classes")
    add("--data", type=Path, default=os.environ.get("DETECTRON2_DATASETS", "datasets"))
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--yolo", type=Path, metavar="FILE", help="YOLOv8n's ONNX file, as a yardstick")
    add("--order-tests", type=Path, metavar="FILE.py", help="with score(tests, {PDF: its text})")
    args = parser.parse_args()
    if "order" in args.parts and not args.order_tests:
        parser.error("the part `order` needs --order-tests")

    model, root = graphkd_d2.load(args.model), args.data / "doclaynet"
    truth = read_coco(root / "dev.json").with_classes_first(model.classes)
    pages = [replace(page, file_name=str(root / "images" / page.file_name)) for page in truth.pages]
    truth = replace(truth, pages=pages)
    turns = {f"{90 * n} degrees": partial(turned_pages, model, pages, n) for n in (1, 2, 3)}
    grids = {
        "six tall": lambda: sheets(model, pages, 6, 1),
        "3 x 3": lambda: sheets(model, pages, 3, 3),
    }
    parts = {
        "text": lambda: score_text(args.model, truth, root / "pdfs/dev", args.yolo),
        "turned": lambda: score_forms(model, truth, turns),
        "tiled": lambda: score_forms(model, truth, grids),
        "order": lambda: score_order(model, args.data / "order", args.order_tests),
        "hard": lambda: score_hard(args.model),
    }
    file = ROOT / f"results/blocks_{graphkd_d2.find_model(args.model).path.name}.json"
    earlier = json.loads(file.read_text()) if file.exists() else {}
    write_result(file, earlier | {part: parts[part]() for part in args.parts})


if __name__ == "__main__":
    main()
