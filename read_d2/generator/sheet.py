"""A contact sheet: samples, each beside the real page that is nearest to it."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw

from read_d2.metrics import PageIndex
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout

PAGES = 32
"""How many samples a sheet shows."""
_CELL, _PAD, _LINE, _ACROSS = 190, 6, 16, 8


def write_sheet(samples: Collection, path: str | Path, real: Collection | None = None) -> None:
    """Draw the first samples as a PNG; with ``real``, each beside its nearest real page."""
    if not samples.pages:
        raise InputError(f"{path}: there are no pages to draw")
    if real is not None:
        real = real.with_classes_first(samples.classes)
    classes = (real or samples).classes
    index = PageIndex(real.pages if real else [])
    cells: list[tuple[str, Layout | None]] = []
    for number, page in enumerate(samples.pages[:PAGES], 1):
        cells.append((f"sample {number}", page))
        if real is not None:
            found = [
                (f"nearest real: {n.score:.2f}", real.pages[n.page]) for n in index.nearest(page)
            ]
            cells += found or [("no real page", None)]

    top = _LINE * -(-len(classes) // _ACROSS) + _PAD
    rows = -(-len(cells) // _ACROSS)
    sheet = Image.new("RGB", (_ACROSS * _CELL, top + rows * (_CELL + _LINE)), "#dddddd")
    draw = ImageDraw.Draw(sheet, "RGBA")
    # Hues a golden angle apart stay distinct for any number of classes.
    colours = [ImageColor.getrgb(f"hsl({n * 137 % 360}, 85%, 40%)") for n in range(len(classes))]
    for label, name in enumerate(classes):
        x, y = label % _ACROSS * _CELL + _PAD, label // _ACROSS * _LINE + _PAD
        draw.rectangle((x, y, x + 10, y + 10), colours[label])
        draw.text((x + 14, y), name, "black")
    for number, (caption, shown) in enumerate(cells):
        x, y = number % _ACROSS * _CELL + _PAD, top + number // _ACROSS * (_CELL + _LINE) + _PAD
        draw.text((x, y), caption, "black")
        if shown is not None:
            sheet.paste(_thumbnail(shown, colours), (x, y + _LINE))
    with atomic_write(path) as file:
        sheet.save(file, "PNG", optimize=True)


def _thumbnail(page: Layout, colours: Sequence[tuple[int, ...]]) -> Image.Image:
    scale = (_CELL - 2 * _PAD) / max(page.width, page.height)
    image = Image.new("RGB", (int(page.width * scale) + 1, int(page.height * scale) + 1), "white")
    draw = ImageDraw.Draw(image, "RGBA")
    for box, label in zip((page.boxes * scale).tolist(), page.labels, strict=True):
        draw.rectangle(box, (*colours[label], 70), colours[label])
    return image
