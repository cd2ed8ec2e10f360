"""Kinds of page that annotated sets seldom hold, each arranged by a few rules and much chance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from read_d2.render import drawings, pictures, tables
from read_d2.render.canvas import Box, Canvas
from read_d2.render.flow import (
    PAPER,
    PROSE,
    any_picture,
    bullets,
    captioned,
    centred,
    flow,
    framed,
    split,
)
from read_d2.render.overprints import add_backdrop, number_lines
from read_d2.render.prose import paint_address, paint_centred_lines, paint_field


def slide(canvas: Canvas) -> None:
    """A heading over one to three panes of bullets, text, pictures or tables."""
    rng, style, em = canvas.rng, canvas.style, canvas.style.size
    add_backdrop(canvas)
    side = rng.uniform(0.04, 0.1)
    box = left, y, right, bottom = canvas.part(side, rng.uniform(0.04, 0.11), 1 - side, 0.9)
    lines, scale = rng.choice([1, 1, 1, 2]), rng.uniform(1.25, 1.9)
    if rng.random() < 0.25:
        canvas.pen.rectangle((0, 0, canvas.page.width, y + em * scale * 1.3 * lines), style.accent)
        canvas.style = replace(style, heading_ink=style.paper)
    start, end = centred(box, 1 if lines > 1 else rng.uniform(0.35, 1))
    span = (start, end) if rng.random() < 0.3 else (left, left + end - start)
    y = canvas.write("heading", span, y, lines, scale) + em * rng.uniform(1, 2.5)
    canvas.style = style
    panes = split((left, y, right, bottom), rng.choice([1, 1, 2, 2, 2, 3]), 1.5 * em)
    for pane in panes:
        content = rng.choices(["list", "picture", "table", "text"], [5, 4, 1, 2])[0]
        if content == "list":
            bullets(canvas, pane, rng.randint(3, 8))
        elif content == "text":
            flow(canvas, pane, {"text": 3, "heading": 2, "formula": 1, "code": 0.4}, 3)
        else:
            shorter = (*pane[:3], bottom - (bottom - y) * rng.uniform(0, 0.35))
            canvas.add(content, shorter, any_picture(canvas) if content == "picture" else None)
    foot, small = canvas.page.height * 0.94, canvas.page.height * 0.022 / em
    if rng.random() < 0.5:
        canvas.write("footer", (right - 1.5 * em * small, right), foot, scale=small)
    if rng.random() < 0.4:
        canvas.write("footer", centred(box, rng.uniform(0.15, 0.5)), foot, scale=small)
    if rng.random() < 0.3:
        canvas.add("picture", canvas.part(side, 0.92, side + 0.12, 0.98), pictures.paint_logo)


def cover(canvas: Canvas) -> None:
    """A large title with a few lines under it, and perhaps a logo and a picture."""
    rng, em = canvas.rng, canvas.style.size
    add_backdrop(canvas)
    side, middle = rng.uniform(0.07, 0.2), rng.random() < 0.55
    box = left, y, right, bottom = canvas.part(side, rng.uniform(0.15, 0.42), 1 - side, 0.93)

    def span(share: float) -> tuple[float, float]:
        return centred(box, share) if middle else (left, left + share * (right - left))

    photo = rng.choice(["none", "none", "none", "above", "below"])
    if photo == "above":
        edge = rng.choice([0, side])
        place = canvas.part(edge, edge / 2, 1 - edge, rng.uniform(0.35, 0.5))
        canvas.add("picture", place, pictures.paint_photograph)
        y = place[3] + 2 * em
    elif rng.random() < 0.6:
        start, top = rng.choice([side, 0.4, 0.72]), rng.uniform(0.03, 0.06)
        place = canvas.part(start, top, start + rng.uniform(0.1, 0.24), top + 0.07)
        canvas.add("picture", place, pictures.paint_logo)
    lines = rng.choice([1, 2, 2, 3, 4])
    scale = min(rng.uniform(1.5, 4.2), (bottom - y) * 0.55 / (1.2 * lines * em))
    y = canvas.write("title", span(rng.uniform(0.7, 1)), y, lines, scale)
    painter = paint_centred_lines if middle else paint_address
    for _ in range(rng.randint(1, 4)):  # a subtitle, authors, a publisher, a date
        y, lines = y + em * rng.uniform(1.2, 6), rng.choice([1, 1, 2, 3])
        if y + 2.2 * lines * em < bottom:
            size = rng.uniform(0.8, 1.3)
            y = canvas.write("text", span(rng.uniform(0.25, 0.8)), y, lines, size, painter)
    if photo == "below" and bottom - y > 10 * em:
        canvas.add("picture", (left, y + 2 * em, right, bottom), any_picture(canvas))


def first_page(canvas: Canvas) -> None:
    """An article's title, authors and abstract over its first columns."""
    rng, em = canvas.rng, canvas.style.size
    box = left, y, right, bottom = framed(canvas)
    span = centred(box, rng.uniform(0.55, 1))
    y = canvas.write("title", span, y, rng.choice([1, 1, 2, 2, 3]), rng.uniform(1.35, 2.2))
    for _ in range(rng.choice([0, 1, 1, 2])):
        top, lines = y + em * rng.uniform(1.2, 2.5), rng.randint(1, 4)
        for cell in split(box, rng.randint(1, 4), 2 * em):
            y = canvas.write("text", centred(cell, 0.75), top, lines, 1, paint_centred_lines)
    if rng.random() < 0.55:
        y += 2 * em
        if rng.random() < 0.6:
            y = canvas.write("heading", centred(box, 7 * em / (right - left)), y) + 0.7 * em
        y = canvas.write("text", centred(box, rng.uniform(0.75, 1)), y, rng.randint(3, 8))
    notes = rng.choice([0, 1, 2, 3]) if bottom - y > 10 * em else 0
    columns = split((left, y + em * rng.uniform(1.5, 4), right, bottom), rng.randint(1, 2), 2 * em)
    y = bottom - 2.4 * em * notes
    flow(canvas, (*columns[0][:3], y - em), PAPER)
    if notes:
        canvas.pen.line((left, y - em / 2, left + 12 * em, y - em / 2), canvas.style.ink)
    for _ in range(notes):
        y = canvas.write("footnote", (left, columns[0][2]), y, rng.randint(1, 2), 0.95) + 2
    for column in columns[1:]:
        flow(canvas, column, PAPER)
    if rng.random() < 0.2:  # an archive's stamp up the side
        with canvas.turned(clockwise=False):
            start, _, end, _ = canvas.part(0.3, 0, 0.7, 0)
            canvas.write("running", (start, end), left / 5, scale=min(1.6, left / 2.5 / em))


def mathematics(canvas: Canvas) -> None:
    """Short paragraphs between many formulas."""
    for column in split(framed(canvas), canvas.rng.choice([1, 1, 2]), 2 * canvas.style.size):
        flow(canvas, column, {"text": 6, "formula": 6, "heading": 1}, 4)


def manuscript(canvas: Canvas) -> None:
    """Widely spaced lines with numbers in the margin, as in bills, patents and drafts."""
    rng, style = canvas.rng, canvas.style
    left, top, right, bottom = framed(canvas)
    leading, indent = rng.uniform(1.3, 2.4), round(style.size * rng.uniform(1.5, 4))
    spacing = rng.choice([0, 0, leading])
    indent *= not spacing or rng.random() < 0.5
    canvas.style = replace(style, leading=leading, indent=indent, spacing=spacing)
    column = left + 2 * style.size, top, right, bottom
    flow(canvas, column, {**PROSE, "molecule": rng.choice([0, 0, 2])})
    number_lines(canvas, column)


def newspaper(canvas: Canvas) -> None:
    """Many narrow columns, under a masthead or in stories with headlines across them."""
    rng, em = canvas.rng, canvas.style.size
    side = rng.uniform(0.02, 0.06)
    box = left, y, right, bottom = canvas.part(side, side, 1 - side, 1 - side)
    count = min(max(round((right - left) / em / rng.uniform(15, 22)), 3), 8)
    if rng.random() < 0.55:
        span = centred(box, rng.uniform(0.5, 0.95))
        y = canvas.write("title", span, y, scale=rng.uniform(4, 8)) + em * rng.uniform(1, 4)
    stories, ruled = rng.choice([1, 1, 2, 3]), rng.random() < 0.3
    for story in split((left, y, right, bottom), stories, 2 * em, down=True):
        columns, y = split(story, count, em * rng.uniform(0.9, 1.8)), story[1]
        if stories > 1:
            span = left, rng.choice(columns[1:])[2]
            y = canvas.write("heading", span, y, scale=rng.uniform(2, 4)) + em
        if rng.random() < 0.4:
            first, foot = rng.randrange(count - 1), y + (story[3] - y) * rng.uniform(0.3, 0.6)
            place = columns[first][0], y, columns[first + 1][2], foot
            captioned(canvas, place, "picture", pictures.paint_photograph)
            for index in (first, first + 1):
                columns[index] = (columns[index][0], foot + em, *columns[index][2:])
        for start, top, end, foot in columns:
            flow(canvas, (start, max(top, y), end, foot), PROSE, 12)
            if ruled and end < right - em:
                canvas.pen.line((end + em / 2, max(top, y), end + em / 2, foot), canvas.style.ink)


def cutting(canvas: Canvas) -> None:
    """A part of a larger sheet, whose columns run off the edges."""
    rng, em = canvas.rng, canvas.style.size
    left, top, right, bottom = (rng.choice([-0.2, -0.1, 0.06]) * rng.random() for _ in range(4))
    box = canvas.part(left, top, 1 - right, 1 - bottom)
    count = max(round((box[2] - box[0]) / em / rng.choice([17, 20, 25, 50])), 1)
    for column in split(box, count, em * rng.uniform(1, 2.2)):
        flow(canvas, column, {**PROSE, "figure": 0.4, "table": 0.2}, 11)


def curriculum(canvas: Canvas) -> None:
    """Entries with a heading, a date at the right and bullets, perhaps beside a side bar."""
    rng, style, em = canvas.rng, canvas.style, canvas.style.size
    left, y, right, bottom = canvas.part(
        0.09, rng.uniform(0.05, 0.09), 0.91, rng.uniform(0.7, 0.95)
    )
    if rng.random() < 0.45:
        edge = canvas.page.width * rng.uniform(0.27, 0.36)
        canvas.style = (
            style.made_dark(rng) if rng.random() < 0.5 else replace(style, paper=style.tint(0.15))
        )
        canvas.pen.rectangle((0, 0, edge, canvas.page.height), canvas.style.paper)
        bar, foot = (2 * em, edge - 1.5 * em), y
        if rng.random() < 0.6:
            foot = y + bar[1] - bar[0]
            canvas.add("picture", (bar[0], y, bar[1], foot), pictures.paint_photograph)
        flow(
            canvas, (bar[0], foot + 2 * em, bar[1], bottom), {"heading": 2, "text": 2, "list": 1}, 3
        )
        canvas.style, left = style, edge + 2 * em
    half = (left + right) / 2
    if rng.random() < 0.6:
        y = canvas.write("title", (left, half + 4 * em), y, scale=rng.uniform(1.8, 2.8)) + em
        y = canvas.write("text", (left, half), y, rng.randint(1, 3), 1, paint_address) + 2 * em
    gap, chance = em * rng.uniform(1, 3), 1.0
    while y < bottom - 8 * em:
        if rng.random() < chance:
            y = canvas.write("heading", (left, half), y, scale=1.3) + 0.9 * em
        canvas.write("text", (right - 7 * em, right), y, painter=paint_field)
        y = canvas.write("heading", (left, rng.uniform(half - 4 * em, half + 4 * em)), y) + 0.6 * em
        if rng.random() < 0.3:
            y = canvas.write("text", (left, right - 8 * em), y, rng.randint(1, 2)) + 0.5 * em
        place = left + em, y, right - rng.choice([0, 8]) * em, bottom
        y, chance = bullets(canvas, place, rng.randint(1, 4)) + gap, 0.25


def side_by_side(canvas: Canvas) -> None:
    """Rows with text at the right, and its heading or its picture at the left."""
    rng, em = canvas.rng, canvas.style.size
    box = left, _, right, _ = framed(canvas)
    edge, illustrated = left + (right - left) * rng.uniform(0.2, 0.38), rng.random() < 0.5
    painter, mix = any_picture(canvas), {"text": 6, "list": 1}
    for _, top, _, foot in split(box, rng.randint(3, 6), em * rng.uniform(1, 3), down=True):
        if illustrated:
            canvas.add("picture", (left, top, edge - 1.5 * em, foot), painter)
            if rng.random() < 0.6:
                top = canvas.write("heading", (edge, (edge + right) / 2), top, scale=1.15) + em / 2
        else:
            span = left, rng.uniform((left + edge) / 2, edge - em)
            canvas.write("heading", span, top, rng.choice([1, 1, 2]), rng.uniform(1, 1.2))
        flow(canvas, (edge, top, right, foot - (foot - top) * rng.uniform(0, 0.3)), mix)


def form(canvas: Canvas) -> None:
    """A form or an invoice: a letterhead, then addresses, fields, ruled boxes and tables."""
    rng, em = canvas.rng, canvas.style.size
    box = left, y, right, bottom = canvas.part(0.07, 0.05, 0.93, rng.uniform(0.7, 0.95))
    emblem, name = rng.sample(split(box, 2, 6 * em), 2)
    place = emblem[0], y, emblem[0] + em * rng.uniform(4, 15), y + em * rng.uniform(2.5, 4)
    canvas.add("picture", place, rng.choice([pictures.paint_logo] * 2 + [drawings.paint_barcode]))
    canvas.write("title", (name[0], name[2]), y, scale=rng.uniform(1.5, 2.8))
    y += 6 * em
    weights = rng.choice([[6, 2, 6, 0, 2, 2], [1, 4, 1, 8, 4, 2]])  # an invoice, or a form
    parts = ["addresses", "fields", "table", "boxes", "heading", "text"]
    while y < bottom - 8 * em:
        part, top = rng.choices(parts, weights)[0], y
        if part == "addresses":
            for cell in split(box, rng.randint(2, 3), 5 * em):
                span = cell[0], min(cell[2], cell[0] + 18 * em)
                y = max(y, canvas.write("text", span, top, rng.randint(2, 5), 1, paint_address))
        elif part == "fields":
            cells = split(box, rng.randint(1, 2), 3 * em)
            for row in range(rng.randint(1, 3)):
                for start, _, end, _ in cells:
                    y = canvas.write("text", (start, end), top + 2.4 * em * row, 1, 1, paint_field)
        elif part in ("table", "boxes"):
            y = min(y + em * rng.uniform(6, 24), bottom)
            canvas.add(
                "table", (left, top, right, y), tables.paint_form if part == "boxes" else None
            )
        else:
            end, lines = (
                ((left + right) / 2, 1) if part == "heading" else (right, rng.randint(1, 3))
            )
            y = canvas.write(part, (left, end), y, lines)
        y += em * rng.uniform(1.2, 2.8)


def alone(canvas: Canvas) -> None:
    """One table or picture, which fills the image as in a crop or has a page to itself."""
    rng = canvas.rng
    kind = rng.choice(["table", "table", "picture"])
    if rng.random() < 0.55:
        side, top = rng.uniform(0.003, 0.06), rng.uniform(0.003, 0.09)
        place = canvas.part(side, top, 1 - side, 1 - top)
        canvas.add(kind, place, any_picture(canvas) if kind == "picture" else None)
        return
    left, top, right, bottom = framed(canvas)
    bottom -= (bottom - top) * rng.choice([0, rng.uniform(0, 0.6)])
    if kind == "table" and rng.random() < 0.3:
        top = canvas.write("heading", (left, (left + right) / 2), top, scale=1.5)
        canvas.add(kind, (left, top + 2 * canvas.style.size, right, bottom), tables.paint_contents)
    elif rng.random() < 0.5:
        captioned(canvas, (left, top, right, bottom), kind)
    else:
        canvas.add(kind, (left, top, right, bottom))


def sideways(canvas: Canvas) -> None:
    """A table or a drawing printed on its side, between upright running heads."""
    rng = canvas.rng
    framed(canvas)
    with canvas.turned(clockwise=rng.random() < 0.15):
        place = canvas.part(0.125, rng.uniform(0.08, 0.25), 0.875, rng.uniform(0.6, 0.92))
        kind, painter = ("table", None) if rng.random() < 0.75 else ("picture", any_picture(canvas))
        if rng.random() < 0.6:
            captioned(canvas, place, kind, painter)
        else:
            canvas.add(kind, place, painter)


def gallery(canvas: Canvas) -> None:
    """A grid of pictures or chemical structures, each a block of its own."""
    rng, em = canvas.rng, canvas.style.size
    left, top, right, bottom = framed(canvas)
    if rng.random() < 0.4:
        top = canvas.write("heading", (left, (left + right) / 2), top, scale=1.6) + 1.5 * em
    painter = rng.choice([None, pictures.paint_photograph, *[drawings.paint_molecule] * 2])
    chemical = painter is drawings.paint_molecule
    across, down = rng.randint(2, 4), rng.randint(4, 8) if chemical else rng.randint(2, 4)
    named, gutter = rng.random() < (0.2 if chemical else 0.7), em * rng.uniform(1.2, 3)
    for row in split((left, top, right, bottom), down, gutter, down=True):
        for cell in split(row, across, gutter):
            if named:
                captioned(canvas, cell, "picture", painter or pictures.paint_picture)
            else:
                canvas.add("picture", cell, painter)


def patent(canvas: Canvas) -> None:
    """Columns of chemical structures among text, or a sheet of line drawings."""
    rng, em = canvas.rng, canvas.style.size
    box = framed(canvas)
    if rng.random() < 0.35:
        for start, top, end, foot in split(box, rng.randint(1, 3), 3 * em, down=True):
            place = start + rng.uniform(0, 8) * em, top, end - rng.uniform(0, 8) * em, foot - 3 * em
            canvas.add("picture", place, drawings.paint_line_drawing)
            canvas.write("caption", centred(box, 8 * em / (end - start)), foot - 2 * em, scale=1.7)
        return
    columns = split(box, rng.choice([1, 2, 2]), 4 * em)
    for column in columns:
        flow(canvas, column, {"molecule": rng.choice([1, 3, 30]), "text": 3, "heading": 0.6}, 8)
    if rng.random() < 0.6:
        number_lines(canvas, columns[-1], reach=1)


def vertical(canvas: Canvas) -> None:
    """Chinese or Japanese in lines that run down the page, from the right, in one to four tiers."""
    rng, em = canvas.rng, canvas.style.size
    canvas.style = replace(canvas.style, script="han")
    framed(canvas)
    canvas.style = replace(canvas.style, script="vertical", leading=rng.uniform(1.3, 1.9))
    with canvas.turned(clockwise=True):
        box: Box = canvas.part(0.125, rng.uniform(0.07, 0.15), 0.875, rng.uniform(0.8, 0.93))
        most = max(int((box[2] - box[0]) / em / 14), 1)
        for tier in split(box, min(rng.choice([1, 1, 2, 3, 4]), most), 2 * em):
            flow(canvas, tier, {"text": 8, "heading": 1}, 6)


class Genre(NamedTuple):
    """A kind of page.

    Attributes:
        weight: How often it is drawn, against the others.
        type_sizes: The range of the body type, in pixels on a page whose long side is 1025.
        shapes: Widths over heights, of which one is drawn.
        dark_share: The share of its pages with light type on dark paper.
    """

    arrange: Callable[[Canvas], None]
    weight: float
    type_sizes: tuple[float, float] = (10, 15)
    shapes: Sequence[float] = (0.707, 0.773)
    dark_share: float = 0.02


GENRES = [
    Genre(slide, 11, (16, 29), (1.78, 1.78, 1.33, 1.41), 0.4),
    Genre(cover, 9, (14, 22), (0.707, 0.773, 0.773, 1.33, 1.78), 0.3),
    Genre(first_page, 10),
    Genre(mathematics, 4),
    Genre(manuscript, 5, (12, 16)),
    Genre(newspaper, 5, (5.6, 9.5), (0.62, 0.66, 0.707, 0.773, 1.41)),
    Genre(cutting, 5, (8, 17), (0.66, 0.707, 0.773, 1.33)),
    Genre(curriculum, 5, (11, 14)),
    Genre(side_by_side, 6, dark_share=0.06),
    Genre(form, 6, (10, 14)),
    Genre(alone, 6, (11, 26), (0.707, 0.773, 0.773, 1.3, 1.7, 2.4, 3.2), 0.05),
    Genre(sideways, 3),
    Genre(gallery, 5, dark_share=0.06),
    Genre(patent, 7),
    Genre(vertical, 4, (11, 23)),
]
