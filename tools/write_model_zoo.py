#!/usr/bin/env python
"""Write model_zoo.md and its plot from the zoo's folders and the files in results/."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from reporting import ROOT, read_result
from tabulate import tabulate

import graphkd_d2

TINY = "doclaynet_tiny_v1"
NAMES = TINY, "doclaynet_small_v1", "doclaynet_teacher_v1"
PLOT = "docs/images/speed.png"
PAGES = {
    "clean": "As they are",
    "square": "Stretched square, as DocLayNet's own images are",
    "scanned": "Grey, blurred, unevenly lit, grainy and compressed; not skewed",
    "doubled": "Enlarged to twice the resolution",
}
PAGE = """\
# Model zoo

<!-- Written by tools/write_model_zoo.py. -->

The models find DocLayNet's 11 classes. They ship inside the package, under Apache-2.0, and load by
name: `graphkd_d2.load("{tiny}")`, or `lp://GraphKD/{tiny}/config`.
The layout generator `read_doclaynet_v1` is described in [docs/read.md](docs/read.md).

They learnt from 628 pages of DocLayNet (IBM's annotators; Pfitzmann et al. 2022;
CDLA-Permissive-1.0), and are scored on 248 pages of other documents, which also served to choose
their settings and checkpoints. That is about 1% of DocLayNet, so **these figures are not comparable
with published ones**.

{models}

All are built on timm's MobileNetV4-small with its ImageNet weights. The teacher learnt from the
real pages and from [painted ones](docs/synthetic.md), with 25 photographs (gb82-image-set, CC0).
The small model is its network without the third box stage; the tiny one also has half its attention
layers, and smaller pages. Both start from the teacher's weights, so their training comes on top of
its own. They are distilled from it, also on 740 pages that it labelled (olmOCR-bench, Allen
Institute for AI, ODC-BY-1.0). Their ONNX files are in int8.

## Speed and accuracy

![AP against time a page]({plot})

{speeds}

YOLOv8n is **more accurate** than our models, by {gap:.0f} AP over the small one: it learnt from
all of DocLayNet, about 69,000 pages. Its weights are AGPL. PP-PicoDet has other classes, and the
stock R50-FPN is untrained, so both are yardsticks for speed alone.

Times are medians over {pages} pages (5 for the R50-FPN), from decoded page to blocks, at the
default threshold, in one run on {threads} threads of an {processor}. AP is COCO's box AP at a
threshold of 0.01, with the same input size, proposals and precision. `graphkd_d2.load` tidies its
blocks, and `Detectron2LayoutModel` does not. The ONNX routes take turns page by page, and then the
torch ones, whose ratios so move by a tenth or more with the machine's load.

## AP by class

{classes}

## Other forms of the same pages

AP through `graphkd_d2.load`, in ONNX Runtime for the students. Training also stretches, blurs and
tones its pages, with other code.

{distorted}

## Limits

- Title and Footnote have 30 and 36 boxes in the training pages, and are unreliable.
- The labelled pages are born-digital reports, manuals, laws, tenders, patents and papers, mostly in
  English. Photographs are rarer than in real documents, and there is no handwriting or historical
  print.
- The teacher is hardly larger or better than the small model. What the students owe to
  distillation, and what to their start from its weights, has not been told apart.
- Each model is one run with one seed.

## Checksums

{checksums}

## Commands

With `$DETECTRON2_DATASETS` holding [the sample](docs/training.md#named-datasets), `photos/` and
`unlabelled/`, and `OMP_NUM_THREADS=1` for the training times above:

```bash
python tools/train_zoo.py doclaynet_teacher_v1   # trains, exports into the zoo, and scores
python tools/train_zoo.py doclaynet_small_v1
python tools/train_zoo.py doclaynet_tiny_v1
python tools/score_zoo.py doclaynet_tiny_v1      # scores a shipped model, without training
python tools/benchmark_detection.py --yolo yolov8n-doclaynet.onnx --picodet layout_cdla.onnx
python tools/write_model_zoo.py
```

The configs for the paper's pairs on full datasets are recipes that we have not trained.
"""


def table(rows: list[list[Any]], *headers: str) -> str:
    return tabulate(rows, headers, "github", disable_numparse=True)


def model_column(name: str, scores: dict[str, Any]) -> dict[str, str]:
    folder, run = graphkd_d2.find_model(name), scores["training"]
    if scores["sha256"] != folder.checksums:
        raise SystemExit(f"results/{name}.json is of other weights: run tools/score_zoo.py")
    plain, default = scores["layoutparser"]["bbox"], scores["default_threshold"]
    sizes = (f"{(folder.path / file).stat().st_size / 1e6:.1f}" for file in folder.checksums)
    return {
        "Configs, in turn": ", ".join(
            f"[{Path(config).stem}]({config})" for config in run["configs"]
        ),
        "AP / AP50, `Detectron2LayoutModel`": f"{plain['AP']:.1f} / {plain['AP50']:.1f}",
        "Default threshold": f"{folder.settings.score_threshold}",
        "F1 at IoU 0.5, at that threshold": f"{default['f1']['given']:.1f}",
        "AP at that threshold": f"{default['bbox']['AP']:.1f}",
        "Normalised DocSim": f"{default['docsim']['docsim_normalised']:.3f}",
        "Parameters, whole detector": f"{scores['parameters'] / 1e6:.2f}M",
        "MB, torch / ONNX": " / ".join(sizes),
        "Long side of the input": f"{folder.settings.size[1]}",
        "Pages shown in training": f"{run['pages']:,}",
        "Training minutes, times cores": f"{run['core_minutes']:.0f}",
    }


def speed_rows(scores: dict[str, Any], speed: dict[str, Any]) -> list[tuple[str, float, Any]]:
    routes = {"onnx": "load, ONNX Runtime", "torch": "load, torch"}
    routes["layoutparser"] = "Detectron2LayoutModel"
    rows = [
        (f"{name}, {label}", speed["ms"][f"{name} {route}"], scores[name][route]["bbox"]["AP"])
        for name in scores
        for route, label in routes.items()
        if route in scores[name]
    ]
    return [
        *rows,
        ("YOLOv8n, ONNX Runtime", speed["ms"]["YOLOv8n"], speed["YOLOv8n"]["bbox"]["AP"]),
        ("PP-PicoDet, ONNX Runtime", speed["ms"]["PP-PicoDet"], None),
        ("Stock R50-FPN, Detectron2LayoutModel", speed["ms"]["stock R50-FPN layoutparser"], None),
    ]


def distorted_rows(scores: dict[str, Any]) -> list[list[str]]:
    models = [{"clean": model.get("onnx", model["torch"]), **model} for model in scores.values()]
    return [
        [label, *(f"{model[key]['bbox']['AP']:.1f}" for model in models)]
        for key, label in PAGES.items()
    ]


def plot(rows: list[tuple[str, float, Any]]) -> None:
    figure = Figure((8, 4.2), dpi=100, layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="ms a page", ylabel="AP", ylim=(0, 75))
    for index, (name, ms, ap) in enumerate(rows):
        colour = colormaps["tab20"](index * 2 % 19)
        if ap is None:
            axes.axvline(ms, color=colour, linestyle=":", label=f"{name} (speed only)")
        else:
            axes.scatter(ms, ap, color=colour, label=name, zorder=2)
    axes.legend(loc="lower right", fontsize=8, framealpha=1)
    axes.grid(alpha=0.3)
    figure.savefig(ROOT / PLOT)


def page() -> str:
    scores, speed = {name: read_result(name) for name in NAMES}, read_result("detection_speed")
    columns = [model_column(*item) for item in scores.items()]
    rows, yolo = speed_rows(scores, speed), speed["ms"]["YOLOv8n"]
    plot(rows)
    by_class = [*(s["layoutparser"]["bbox"] for s in scores.values()), speed["YOLOv8n"]["bbox"]]
    classes = graphkd_d2.label_map(TINY).values()
    return PAGE.format(
        tiny=TINY,
        plot=PLOT,
        models=table([[key, *(c[key] for c in columns)] for key in columns[0]], "", *scores),
        speeds=table(
            [
                [n, f"{ms:.1f}", f"{yolo / ms:.2f}x", f"{ap:.1f}" if ap else ""]
                for n, ms, ap in rows
            ],
            *("Model and route", "ms a page", "Speed against YOLOv8n", "AP"),
        ),
        gap=by_class[-1]["AP"] - by_class[1]["AP"],
        pages=speed["pages"],
        threads=speed["machine"]["threads"],
        processor=speed["machine"]["processor"],
        classes=table(
            [[name, *(f"{s[f'AP-{name}']:.1f}" for s in by_class)] for name in classes],
            *("Class", *scores, "YOLOv8n"),
        ),
        checksums=table(
            [
                [f"{n}/{file}", f"`{sha}`"]
                for n in scores
                for file, sha in scores[n]["sha256"].items()
            ],
            *("File", "SHA-256"),
        ),
        distorted=table(distorted_rows(scores), "Pages", *scores),
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    (ROOT / "model_zoo.md").write_text(page(), encoding="utf-8")
