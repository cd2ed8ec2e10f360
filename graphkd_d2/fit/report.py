"""The report of a fit: ``results.json``, and one HTML file that needs nothing beside it."""

import base64
import io
import json
import time
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import graphkd_d2
from graphkd_d2.config_files import read_config
from graphkd_d2.data.synthetic import synthetic_pages
from graphkd_d2.evaluation.scores import AP_THRESHOLD, Matches, mean_docsim
from graphkd_d2.fit.folder import FORMAT_VERSION, FitFolder
from graphkd_d2.fit.training import SAMPLED_PAGES, curve
from graphkd_d2.modeling.weights import read_checkpoint
from graphkd_d2.zoo.folder import ONNX, WEIGHTS
from read_d2.metrics import normalised_docsim
from read_d2.pages.files import atomic_write
from read_d2.pages.images import read_page
from read_d2.pages.layout import Collection, Layout


def write_report(folder: FitFolder, split: str) -> None:
    """Score the exported models on the validation pages, and write both files."""
    sets = folder.datasets()
    val = sets["validation"]
    models = {"student": folder.model, "teacher": folder.teacher}
    scored = {role: measure(path, val) for role, path in models.items() if path.exists()}
    results = {
        "format_version": FORMAT_VERSION,
        "model": str(folder.model),
        "pages": {name: len(part.pages) for name, part in sets.items()},
        "split": split,
        "plan": folder.state["plan"],
        "seconds": folder.state["seconds"],
        **{role: figures for role, (figures, _) in scored.items()},
    }
    pairs = zip(val.pages, scored["student"][1], strict=True)
    pages = [(normalised_docsim(a, b), a, b) for a, b in pairs if len(a) or len(b)]
    painted = []
    if folder.generator.exists():
        series = synthetic_pages(read_config(folder.config("student")), SAMPLED_PAGES)
        painted = list(islice(series.stream(0), 4))
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    html = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        results=results,
        roles=list(scored),
        classes=val.classes,
        boxes={use: part.counts() for use, part in sets.items()},
        curves=_data_uri(_curves({role: folder.run(role) for role in scored}), "png"),
        samples=[(page, _data_uri(image)) for image, page in painted],
        worst=[
            (docsim, a, b, Path(a.file_name).name, _data_uri(read_page(a.file_name)))
            for docsim, a, b in sorted(pages, key=lambda page: page[0])[:6]
        ],
        model_literal=repr(str(folder.model)),
    )
    for path, text in ((folder.results, json.dumps(results, indent=2)), (folder.report, html)):
        with atomic_write(path) as file:
            file.write(text.encode(errors="replace"))


def measure(model: Path, truth: Collection) -> tuple[dict[str, Any], list[Layout]]:
    """An exported model's figures, and the blocks that it gives each page by default."""
    folder = graphkd_d2.find_model(model)
    backend, file_name = ("onnx", ONNX) if ONNX in folder.checksums else ("torch", WEIGHTS)
    default, low = (graphkd_d2.load(model, backend, score) for score in (None, AP_THRESHOLD))
    guesses, found, times = [], [], []
    for page in truth.pages:
        guesses.append(low.find(image := read_page(page.file_name)))
        start = time.perf_counter()
        found.append(default.find(image))
        times.append(time.perf_counter() - start)
    ap = Matches(truth, guesses).average_precision()
    tensors = read_checkpoint(folder.path / WEIGHTS)["model"]
    figures = {
        "AP": ap["AP"],
        "AP50": ap["AP50"],
        "AP_by_class": {name: ap[f"AP-{name}"] for name in truth.classes},
        "docsim_normalised": mean_docsim(truth.pages, found),
        "score_threshold": folder.settings.score_threshold,
        "parameters": sum(t.numel() for k, t in tensors.items() if t.ndim and ".running_" not in k),
        "file": file_name,
        "file_bytes": (folder.path / file_name).stat().st_size,
        "ms_a_page": 1000 * float(np.median(times)),
    }
    return figures, found


def _curves(runs: dict[str, Path]) -> Image.Image:
    figure = Figure(figsize=(9, 3), dpi=100, layout="constrained")
    panels = {"total_loss": "Training loss", "bbox/AP": "Validation AP"}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for role, run in runs.items():
            values = curve(run, key)
            style = "o-" if len(values) < 30 else "-"
            axes.plot(list(values), list(values.values()), style, label=role)
        axes.set(title=title, xlabel="step", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(content := io.BytesIO(), format="png")
    return Image.open(content)


def _data_uri(image: Image.Image, kind: str = "jpeg") -> str:
    image.thumbnail((900, 900))
    image.save(content := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
