"""What a fit tells of its models: ``results.json``, and its part of the HTML report."""

import io
import json
from itertools import islice
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from graphkd_d2.config_files import read_config
from graphkd_d2.data.synthetic import synthetic_pages
from graphkd_d2.evaluation.models import Measurement, measure
from graphkd_d2.evaluation.report import page_names, write_html
from graphkd_d2.fit.folder import FORMAT_VERSION, FitFolder
from graphkd_d2.fit.plan import Plan, minutes_needed
from graphkd_d2.fit.training import SAMPLED_PAGES, curve
from graphkd_d2.modeling.weights import read_checkpoint
from graphkd_d2.zoo.folder import WEIGHTS, ModelFolder
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection


def write_report(folder: FitFolder) -> None:
    """Score the exported models on the validation pages, and write both files."""
    sets, state = folder.datasets(), folder.state
    train, val = sets["training"], sets["validation"]
    paths = {"student": folder.model, "teacher": folder.teacher}
    scored = {role: _measure(path, val) for role, path in paths.items() if path.exists()}
    titles = {role: role.capitalize() if "teacher" in scored else "Model" for role in scored}
    steps = max(curve(folder.run("student"), "total_loss"), default=-1) + 1
    needed = minutes_needed(Plan(**state["plan"]), steps, len(train.pages))
    results = {
        "format_version": FORMAT_VERSION,
        "model": str(folder.model),
        "pages": {use: len(part.pages) for use, part in sets.items()},
        **{key: state[key] for key in ("start", "split", "plan", "seconds")},
        "steps": steps,
        "minutes_needed": needed,
        **{role: measured.figures for role, measured in scored.items()},
    }
    painted = []
    if folder.generator.exists():
        series = synthetic_pages(read_config(folder.config("student")), SAMPLED_PAGES)
        painted = list(islice(series.stream(0), 4))
    curves = _curves({titles[role]: folder.run(role) for role in scored})
    too_short = f"The time was far too short, at {steps} steps: it needs about {needed} minutes."
    with atomic_write(folder.results) as file:
        file.write(json.dumps(results, indent=2).encode())
    write_html(
        folder.report,
        {titles[role]: measured for role, measured in scored.items()},
        state.get("validation_names") or page_names(val.pages),
        model_name=f"{folder.path.name}/{folder.model.name}",
        pages=f"{len(val.pages)} validation pages ({state['split']})",
        notes=[too_short] if needed else [],
        fit={**results, "boxes": train.counts(), "curves": curves, "painted": painted},
    )


def _measure(model: Path, truth: Collection) -> Measurement:
    measured = measure(ModelFolder.open(model), truth)
    tensors = read_checkpoint(model / WEIGHTS)["model"]
    learnt = (tensor for name, tensor in tensors.items() if tensor.ndim and ".running_" not in name)
    measured.figures["parameters"] = sum(tensor.numel() for tensor in learnt)
    return measured


def _curves(runs: dict[str, Path]) -> Image.Image:
    figure = Figure(figsize=(9, 3), dpi=100, layout="constrained")
    panels = {"total_loss": "Training loss", "bbox/AP": "Validation AP"}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, run in runs.items():
            values = curve(run, key)
            style = "o-" if len(values) < 30 else "-"
            axes.plot(list(values), list(values.values()), style, label=name)
        axes.set(title=title, xlabel="step", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(content := io.BytesIO(), format="png")
    return Image.open(content)
