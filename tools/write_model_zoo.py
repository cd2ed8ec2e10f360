#!/usr/bin/env python
"""Write model_zoo.md and its plot: the text of model_zoo.md.in, with tables from results/."""

import argparse
from pathlib import Path
from typing import Any

from build_zoo_pages import table as zoo_table
from matplotlib.figure import Figure
from reporting import ROOT, read_result
from tabulate import tabulate

from graphkd_d2 import label_map, zoo
from graphkd_d2.zoo.folder import EDGES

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


def speed_cells(name: str, times: dict[str, float]) -> list[str]:
    ms = times.get(name)
    return [f"{ms:.0f}", f"{times[PEER] / ms:.1f}x"] if ms else ["", ""]


def headline(results: Results, times: dict[str, float]) -> str:
    rows = []
    for name in dict.fromkeys([*results, *times]):
        row = [name, *speed_cells(name, times)]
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
        files = (folder.path / file for file in folder.checksums if file != EDGES)
        sizes = (f"{file.stat().st_size / 1e6:.1f}" for file in files)
        parameters, settings = f"{scores['parameters'] / 1e6:.2f}M", folder.settings
        row = [name, parameters, " / ".join(sizes), settings.size[1], str(settings.score_threshold)]
        rows.append([*row, "yes" if EDGES in folder.checksums else "no", f"{ms:.0f}" if ms else ""])
    headers = "Parameters", "MB, torch / ONNX", "Long side", "Threshold", "Edge refiner"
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


def by_class(results: Results, *devs: str) -> str:
    def cell(scores: dict[str, Any], name: str) -> str:
        return " / ".join(f"{scores[dev][f'AP-{name}']:.1f}" for dev in devs)

    classes = label_map(next(iter(results))).values()
    rows = [[name, *(cell(scores, name) for scores in results.values())] for name in classes]
    return table(rows, "Class", *results)


def old_books(results: Results, times: dict[str, float]) -> str:
    rows = []
    for name, figures in results.items():
        scores, speed = figures["segmonto"], speed_cells(name, times)
        by_kind = zip(scores["kinds_AP50"].values(), scores["kinds"].values(), strict=True)
        pairs = (
            f"{ap50:.1f} / {ap:.1f}" for ap50, ap in [(scores["AP50"], scores["AP"]), *by_kind]
        )
        rows.append([name, *speed, *pairs, scores["default"]["F1"]])
    kinds = ("all", *scores["kinds"])
    headers = "ms a page", f"Speed against {PEER}", *(f"AP50 / AP, {kind}" for kind in kinds)
    return table(rows, "Model", *headers, "F1")


def credits() -> str:
    sources = (row for row in zoo_table("sources.tsv") if row["for"] == "historical")
    rows = ((row["repo"], row["licence"].split(" (")[0], row["credit"]) for row in sources)
    return "\n".join(f"- {name} ({licence}): {people}" for name, licence, people in rows)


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
    modern, old = (
        {name: scores for name, scores in ours.items() if zoo.family_of(name) == family}
        for family in ("doclaynet", "segmonto")
    )
    results, run = modern | {PEER: read_result("yolov8n")}, read_result("detection_speed")
    speed = run["doclaynet"]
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
        facts=facts(ours, speed["layoutparser"] | run["segmonto"]["layoutparser"]),
        kinds=by_kind(results),
        classes=by_class(results, *DEV_SETS),
        old_books=old_books(old, run["segmonto"]["onnx"]),
        zones=by_class(old, "segmonto"),
        credits=credits(),
        forms=table(forms, "DocLayNet's pages", "AP"),
        checksums=table(files, "File", "SHA-256"),
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    (ROOT / "model_zoo.md").write_text(page(), encoding="utf-8")
