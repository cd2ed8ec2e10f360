"""The painter of pictures: charts, diagrams, photographs and logos."""

import math
from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageChops

from read_d2.render.style import colour
from read_d2.render.typeset import Brush, face

_CHARTS, _CHART_AREA = 24, 380 * 280


def paint_picture(brush: Brush) -> None:
    if min(brush.width, brush.height) < 5 * brush.style.size:
        small = [_logo, _wordmark, _wordmark] if brush.style.ornate else [_logo, _logo]
        brush.rng.choice([*small, paint_photograph])(brush)
    else:
        brush.rng.choice([_charts, _charts, _diagram, paint_photograph])(brush)


def paint_photograph(brush: Brush) -> None:
    rng = brush.rng
    photo = brush.materials.photo(rng.choice(brush.materials.photo_files))
    scale = min(photo.width / brush.width, photo.height / brush.height) * rng.uniform(0.4, 0.99)
    width, height = brush.width * scale, brush.height * scale
    x, y = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - height)
    crop = photo.resize(brush.tile.size, Image.Resampling.BILINEAR, (x, y, x + width, y + height))
    if rng.random() < 0.5:
        crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    brush.tile.paste(crop.convert("L") if rng.random() < 0.2 else crop)


def paint_panels(brush: Brush) -> None:
    """Photographs in a close grid, which are one picture."""
    across, down, gap = brush.rng.randint(2, 4), brush.rng.randint(1, 3), brush.rng.randint(2, 8)
    width, height = (brush.width + gap) // across, (brush.height + gap) // down
    for column, row in product(range(across), range(down)):
        panel = Image.new("RGB", (max(width - gap, 1), max(height - gap, 1)))
        paint_photograph(replace(brush, tile=panel))
        brush.tile.paste(panel, (column * width, row * height))


def paint_logo(brush: Brush) -> None:
    brush.rng.choice([_logo, _wordmark, _wordmark])(brush)


def _logo(brush: Brush) -> None:
    rng, side = brush.rng, min(brush.width, brush.height)
    for shrink in (1, 0.6):
        fill = colour(rng.random(), 0.8, 0.7)
        circle = (side / 2, side / 2, max(side * shrink / 2, 1))
        brush.pen.regular_polygon(circle, rng.choice([3, 4, 6, 30]), rng.randrange(90), fill)
    if brush.width > 2 * side:
        font = face(brush.style.heading_font, side * 0.4)
        span, y = (side * 1.15, brush.width), (brush.height - font.height) / 2
        brush.line(font, brush.words(font, "upper"), span, y, ink=brush.style.accent)


def _wordmark(brush: Brush) -> None:
    """An emblem of overlapping shapes, heavy capitals, and a line of small type under them."""
    rng, side = brush.rng, min(brush.width, brush.height) - 1
    inks = [
        colour(rng.random(), rng.choice([0, 0.9, 0.9]), rng.uniform(0.2, 0.9)) for _ in range(3)
    ]
    brush.pen.rounded_rectangle((0, 0, side, side), rng.choice([0, side / 2]), inks[0])
    for _ in range(rng.randint(1, 5)):
        (x0, x1), (y0, y1) = (sorted(rng.uniform(0, side) for _ in range(2)) for _ in range(2))
        ink = rng.choice([*inks, brush.style.paper])
        brush.pen.pieslice((x0, y0, x1, y1), rng.randrange(180), rng.randrange(180, 500), ink)
    if brush.width > 2 * side:
        span, family = (side * 1.1, brush.width), rng.choice(brush.materials.families)
        large, small = face(family.bold, side * 0.7), face(family.regular, side * 0.2)
        brush.line(large, brush.words(large, "upper"), span, 0, ink=inks[1])
        brush.line(small, brush.words(small, "upper"), span, side - small.height, ink=inks[0])


def _diagram(brush: Brush) -> None:
    """Labelled shapes on a loose grid, joined by lines."""
    rng, look = brush.rng, brush.style
    font = face(look.body.regular, look.size * 0.8)
    across, down = (
        max(round(side / font.size / rng.uniform(*cell)), 2)
        for side, cell in ((brush.width, (9, 14)), (brush.height, (5, 9)))
    )
    width, height = brush.width / (across + 0.4 * (across - 1)), brush.height / (2 * down - 1)
    places = [(i * 1.4 * width, j * 2 * height) for j in range(down) for i in range(across)]
    places = [places[0], *(place for place in places[1:-1] if rng.random() < 0.7), places[-1]]
    for (x0, y0), (x1, y1) in pairwise(places):
        bend = [(x0, y0), (x0, y1), (x1, y1)] if rng.random() < 0.6 else [(x0, y0), (x1, y1)]
        brush.pen.line(
            [(x + width / 2, y + height / 2) for x, y in bend], look.ink, rng.choice([1, 2])
        )
    words, strength = brush.words(font, "title"), rng.choice([0, 0, 0.3])
    for x, y in places:
        shape = rng.choice([brush.pen.rectangle, brush.pen.rectangle, brush.pen.ellipse])
        shape(
            (x, y, x + width - 1, y + height - 1),
            look.tint(strength * rng.uniform(0.4, 2)),
            look.ink,
        )
        brush.line(font, words, (x + 6, x + width - 6), y + (height - font.height) / 2, "centre")


def _charts(brush: Brush) -> None:
    """One chart, or panels of them where the box is large or long."""
    rng, side = brush.rng, brush.style.size * 30
    across = max(round(brush.width / min(side * 1.3, brush.height * 1.8)), 1)
    down = max(round(brush.height / min(side, brush.width * 1.1)), 1)
    size = brush.width // across, brush.height // down
    shape = min(max(round(2 * math.log2(size[0] / size[1])), -1), 2)
    for column in range(across):
        for row in range(down):
            chart = _chart(rng.randrange(_CHARTS), shape).resize(size, Image.Resampling.BILINEAR)
            paper = Image.new("RGB", size, "white" if brush.style.dark else brush.style.paper)
            brush.tile.paste(ImageChops.multiply(chart, paper), (column * size[0], row * size[1]))


@cache
def _chart(index: int, shape: int) -> Image.Image:
    """Chart number ``index``, whose width over height is the ``shape``-th power of root 2."""
    rng = np.random.default_rng([index, shape + 1])
    height = math.sqrt(_CHART_AREA / 2 ** (shape / 2))
    look = {"font.size": 7, "font.family": rng.choice(["DejaVu Sans", "STIXGeneral"])}
    with style.context(["default", look]):
        figure = Figure((_CHART_AREA / height / 100, height / 100), dpi=100)
        axes = figure.add_axes((0.14, 0.14, 0.84, 0.83))
        _plot(axes, index % 6, rng)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())[:, :, :3].copy())


def _plot(axes: Any, kind: int, rng: np.random.Generator) -> None:
    colours = colormaps[str(rng.choice(["tab10", "Set1", "Dark2", "tab20c"]))](range(6))
    axes.set_prop_cycle(color=colours)
    if kind == 0:
        axes.pie(rng.uniform(1, 5, 5), labels=list("ABCDE"), autopct="%d%%")
        return
    for series in range(rng.integers(1, 4)):
        if kind == 1:
            axes.bar(
                np.arange(6) + series / 4, rng.uniform(1, 90, 6), 0.24, label=f"Group {series}"
            )
        elif kind == 2:
            axes.scatter(*rng.normal(series, 1, (2, 60)), s=6, label=f"Sample {series}")
        elif kind == 3:
            axes.imshow(rng.normal(size=(8, 10)).cumsum(0), aspect="auto", interpolation="bicubic")
        else:
            points = rng.normal(size=rng.choice([12, 150])).cumsum()
            axes.plot(np.linspace(0, 10, len(points)), points, lw=1, label=f"Series {series}")
    axes.set(xlabel=rng.choice(["Time (s)", "Year", "x"]), ylabel=rng.choice(["Rate", "Value"]))
    axes.spines[["top", "right"]].set_visible(rng.random() < 0.5)
    axes.grid(rng.random() < 0.3)
    if kind != 3 and rng.random() < 0.6:
        axes.legend(loc="upper right")
