#!/usr/bin/env python
"""Write model_zoo.md and its plot: the text of model_zoo.md.in, with tables from results/."""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from reporting import ROOT, read_result
from tabulate import tabulate

from graphkd_d2 import label_map, zoo

PLOT, PEER = "docs/images/speed.png", "YOLOv8n"
DEV_SETS = {"doclaynet": "DocLayNet", "reviewed": "other documents"}
FORMS = {
    "square": "Stretched square, as DocLayNet's own images are",
    "scanned": "Grey, blurred, unevenly lit, grainy and compressed; not skewed",
    "doubled": "Enlarged to twice the resolution",
    "layoutparser": "As they are, through `layoutparser.Detectron2LayoutModel`",
}
Results = dict[str, dict[str, Any]]  # for each model, what tools/score_zoo.py wrote


def table(rows: list[list[Any]], *headers: str) -> str:
    """Markdown, with floats to one decimal."""
    cells = [[f"{x:.1f}" if isinstance(x, float) else x for x in row] for row in rows]
    return tabulate(cells, headers, "github", disable_numparse=True)


def headline(results: Results, times: dict[str, float]) -> str:
    rows = []
    for name in dict.fromkeys([*results, *times]):
        row = [name, "", ""]
        if name in times:
            row[1:] = f"{times[name]:.0f}", f"{times[PEER] / times[name]:.1f}x"
        for dev in DEV_SETS if name in results else ():
            scores = results[name][dev]
            row.append(f"{scores['AP']:.1f} / {scores['default']['AP']:.1f}")
            row.append(scores["default"]["F1"])
        rows.append(row)
    figures = [f"{figure}, {dev}" for dev in DEV_SETS.values() for figure in ("AP", "F1")]
    return table(rows, "Model", "ms a page", f"Speed against {PEER}", *figures)


def facts(results: Results, through_layoutparser: dict[str, float]) -> str:
    rows = []
    for name, scores in results.items():
        folder, ms = zoo.find_model(name), through_layoutparser.get(name)
        sizes = (f"{(folder.path / file).stat().st_size / 1e6:.1f}" for file in folder.checksums)
        parameters, settings = f"{scores['parameters'] / 1e6:.2f}M", folder.settings
        row = [name, parameters, " / ".join(sizes), settings.size[1], str(settings.score_threshold)]
        rows.append([*row, f"{ms:.0f}" if ms else ""])
    headers = "Parameters", "MB, torch / ONNX", "Long side", "Threshold"
    return table(rows, "Model", *headers, "ms a page in `Detectron2LayoutModel`")


def by_kind(results: Results) -> str:
    rows = [
        [
            f"{title}: {kind.replace('_', ' ')}",
            *(scores[dev]["kinds"][kind] for scores in results.values()),
        ]
        for dev, title in DEV_SETS.items()
        for kind in results[PEER][dev]["kinds"]
    ]
    return table(rows, "Kind of document", *results)


def by_class(results: Results) -> str:
    def cell(scores: dict[str, Any], name: str) -> str:
        return " / ".join(f"{scores[dev][f'AP-{name}']:.1f}" for dev in DEV_SETS)

    classes = label_map(zoo.DEFAULT).values()
    rows = [[name, *(cell(scores, name) for scores in results.values())] for name in classes]
    return table(rows, "Class", *results)


def plot(results: Results, times: dict[str, float]) -> None:
    figure = Figure((8, 3.4), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(DEV_SETS), sharey=True)
    for axes, (dev, title) in zip(panels, DEV_SETS.items(), strict=True):
        for name in filter(times.get, results):
            axes.scatter(times[name], results[name][dev]["AP"], label=name, zorder=2)
        axes.set(title=title, xlabel="ms a page", xlim=0, ylim=(40, 80))
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="AP")
    panels[0].legend(loc="lower right", fontsize=8, framealpha=1)
    figure.savefig(ROOT / PLOT)


def page() -> str:
    default = zoo.full_name(zoo.DEFAULT)
    ours = {name: read_result(name) for name in dict.fromkeys([default, *zoo.names()])}
    for name, scores in ours.items():
        if scores["sha256"] != zoo.find_model(name).checksums:
            raise SystemExit(f"results/{name}.json is of other weights: run tools/score_zoo.py")
    results, run = ours | {PEER: read_result("yolov8n")}, read_result("detection_speed")
    speed = run[zoo.family_of(default)]
    plot(results, speed["onnx"])
    forms = [[title, ours[default][form]["bbox"]["AP"]] for form, title in FORMS.items()]
    files = [[f"{n}/{file}", f"`{sha}`"] for n in ours for file, sha in ours[n]["sha256"].items()]
    template = Path(__file__).with_name("model_zoo.md.in").read_text(encoding="utf-8")
    return template.format(
        plot=PLOT,
        headline=headline(results, speed["onnx"]),
        pages=speed["pages"],
        threads=run["machine"]["threads"],
        processor=run["machine"]["processor"],
        facts=facts(ours, speed["layoutparser"]),
        kinds=by_kind(results),
        classes=by_class(results),
        forms=table(forms, "DocLayNet's pages", "AP"),
        checksums=table(files, "File", "SHA-256"),
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    (ROOT / "model_zoo.md").write_text(page(), encoding="utf-8")
