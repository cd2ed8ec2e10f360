"""The report of a fit: ``results.json``, and one HTML file that needs nothing beside it."""

import base64
import io
import json
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from graphkd_d2.config_files import read_config
from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.fit.folder import FORMAT_VERSION, FitFolder
from graphkd_d2.fit.layouts import painted_samples
from graphkd_d2.fit.results import curve, measure
from read_d2.formats import read_annotations
from read_d2.pages.files import atomic_write
from read_d2.pages.images import read_page
from read_d2.pages.layout import Layout

_WORST, _SAMPLES, _SIDE = 6, 4, 900


def write_report(folder: FitFolder, split: str) -> None:
    """Score the exported models on the validation pages, and write both files."""
    classes = prepare_datasets([str(folder.train), str(folder.val)])
    models = {"student": folder.model, "teacher": folder.teacher}
    scored = {
        role: measure(path, str(folder.val)) for role, path in models.items() if path.exists()
    }
    files = {
        "training": folder.train,
        "validation": folder.val,
        "unlabelled": folder.teachers_boxes,
    }
    sets = {name: read_annotations(file).pages for name, file in files.items() if file.exists()}
    results = {
        "format_version": FORMAT_VERSION,
        "model": str(folder.model),
        "pages": {name: len(pages) for name, pages in sets.items()},
        "split": split,
        "plan": folder.state["plan"],
        "seconds": folder.state["seconds"],
        **{role: figures for role, (figures, _) in scored.items()},
    }
    boxes = {
        name: np.bincount(np.concatenate([page.labels for page in pages]), minlength=len(classes))
        for name, pages in sets.items()
    }
    template = jinja2.Template(
        Path(__file__).with_name("report.html").read_text(encoding="utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    html = template.render(
        results=results,
        roles=list(scored),
        classes=classes,
        boxes=boxes,
        curves=_curves({role: folder.run(role) for role in scored}),
        samples=_samples(folder) if folder.generator.exists() else [],
        worst=[
            (page, Path(page.truth.file_name).name, _data_uri(read_page(page.truth.file_name)))
            for page in scored["student"][1][:_WORST]
        ],
        model_literal=repr(str(folder.model)),
    )
    for path, text in ((folder.results, json.dumps(results, indent=2)), (folder.report, html)):
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))


def _samples(folder: FitFolder) -> list[tuple[Layout, str]]:
    samples = painted_samples(read_config(folder.config("student")), _SAMPLES)
    return [(page, _data_uri(image)) for image, page in samples]


def _curves(runs: dict[str, Path]) -> str:
    figure = Figure(figsize=(9, 3), dpi=130, layout="constrained")
    panels = {"total_loss": "Training loss", "bbox/AP": "Validation AP"}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for role, run in runs.items():
            values = curve(run, key)
            axes.plot(
                list(values), list(values.values()), "o-" if len(values) < 30 else "-", label=role
            )
        axes.set(title=title, xlabel="step", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _data_uri(image: Image.Image) -> str:
    image.thumbnail((_SIDE, _SIDE))
    content = io.BytesIO()
    image.save(content, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
