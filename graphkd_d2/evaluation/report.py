"""The report of ``graphkd fit`` and ``graphkd eval``: one HTML file, with no local path in it."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import jinja2
from PIL import Image

from graphkd_d2.evaluation.models import FEW_BOXES, Measurement
from read_d2.metrics import normalised_docsim
from read_d2.pages.files import atomic_write
from read_d2.pages.images import read_page
from read_d2.pages.layout import Layout

_WORST_PAGES, _PICTURE_SIDE = 6, 900


def write_html(
    file: Path,
    models: Mapping[str, Measurement],
    names: Sequence[str],
    *,
    model_name: str,
    pages: str,
    notes: Sequence[str] = (),
    fit: Mapping[str, Any] | None = None,
) -> None:
    """Write the report on the first of ``models``, with the others in columns beside it.

    Args:
        models: Measurements on the same pages, by their titles.
        names: What the user calls each of those pages.
        model_name: What ``graphkd_d2.load`` takes, without the folders above it.
        pages: Which pages they are, in words.
        notes: Sentences that qualify the scores.
        fit: The facts of a training, under the keys that the template uses.
    """
    main = next(iter(models.values()))
    scored = [
        (normalised_docsim(truth, found), name, truth, found)
        for name, truth, found in zip(names, main.truth.pages, main.found, strict=True)
        if len(truth) or len(found)
    ]
    worst = sorted(scored, key=lambda row: row[0])[:_WORST_PAGES]
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    html = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        main=main.figures,
        models={title: measured.figures for title, measured in models.items()},
        classes=main.truth.classes,
        worst=[(*row, read_page(row[2].file_name)) for row in worst],
        model_literal=repr(model_name),
        few_boxes=FEW_BOXES,
        data_uri=_data_uri,
        pages=pages,
        notes=notes,
        fit=fit,
    )
    with atomic_write(file) as stream:
        stream.write(html.encode(errors="replace"))


def page_names(pages: Sequence[Layout]) -> list[str]:
    """The names of the pages' images, with as few of their folders as tell them all apart."""
    paths, depth = [PurePath(page.file_name).parts for page in pages], 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return ["/".join(path[-depth:]) for path in paths]


def _data_uri(image: Image.Image, kind: str = "jpeg") -> str:
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    image.save(content := io.BytesIO(), kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
