"""Painters of the regions that are made of words."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from PIL import Image

from read_d2.render.style import Colour
from read_d2.render.typeset import Brush, Face, face


def paint_text(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(style.body.regular, style.size, style.leading)
    lead = []
    if len(rows) > 1 and rng.random() < 0.1:  # a run-in phrase
        other = face(rng.choice(style.body[1:]), font.size)
        lead = [word for word, _ in zip(brush.words(other), range(rng.randint(1, 3)), strict=False)]
    if style.ornate and len(rows) < 3 and rng.random() < 0.12:
        _paragraph(brush, face(style.body.italic, font.size), rows, align="centre")
    else:
        _paragraph(brush, font, rows, lead, first=style.indent if len(rows) > 1 else 0)


def paint_list_item(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(style.body.regular, style.size, style.leading)
    middle, radius = font.ascent * 0.65, max(font.size / 7, 1)
    dot = (0, middle - radius, 2 * radius, middle + radius)
    if style.bullet == "dot":
        brush.pen.ellipse(dot, style.heading_ink)
    elif style.bullet == "square":
        brush.pen.rectangle(dot, style.heading_ink)
    elif style.bullet == "dash":
        brush.pen.line((0, middle, font.size * 0.6, middle), style.ink)
    else:
        brush.put(font.word(style.bullet.format(n=rng.randint(1, 19), a=rng.choice("abcde"))), 0, 0)
    hang = font.size * (2.3 if "{" in style.bullet else 0.9 + (style.leading * 50) % 1.2)
    _paragraph(brush, font, rows, first=hang, rest=hang)


def paint_caption(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(style.caption_font, style.size * 0.93, min(style.leading, 1.3))
    label = face(rng.choice([style.body.bold, style.caption_font]), font.size)
    name = rng.choice(["Figure", "Figure", "Fig.", "FIG.", "Table", "Table", "TABLE"])
    number = f"{rng.randint(1, 9)}{rng.choice(['.', ':', '.1', '.2:'])}"
    _paragraph(brush, font, rows, [label.word(name), label.word(number)])


def paint_footnote(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(
        style.body.regular, style.size * (rng.uniform(0.7, 0.9) if style.ornate else 0.84), 1.2
    )
    mark = face(style.body.regular, font.size * 0.7).word(str(rng.randint(1, 30)))
    start = brush.put(mark, 0, 0) + rng.choice([1, 3, font.size])
    _paragraph(brush, font, rows, first=start, rest=start if start > 1.2 * font.size else 0)


def paint_heading(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    font, rows = _display_rows(brush, style.heading_font, style.size * rng.uniform(1.7, 2.4))
    lead = []
    if style.numbered_headings and brush.width > 7 * font.size:
        number = ".".join(str(rng.randint(1, 4)) for _ in range(rng.randint(1, 3)))
        lead = [font.word(f"{number} ")]
    _paragraph(
        brush, font, rows, lead, case=style.heading_case, ink=style.heading_ink, align="left"
    )


def paint_title(brush: Brush) -> None:
    style, rng = brush.style, brush.rng
    file = style.body.regular if style.ornate and rng.random() < 0.3 else style.body.bold
    font, rows = _display_rows(
        brush, file, style.size * (2.4 if style.ornate else rng.uniform(2.2, 4.5))
    )
    case, align = rng.choice(["title", "title", "upper"]), rng.choice(["centre", "centre", "left"])
    _paragraph(brush, font, rows, case=case, ink=style.heading_ink, align=align)


def paint_running_head(brush: Brush) -> None:
    """A running head or foot; in a narrow box, the page number."""
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(rng.choices(style.body, [4, 1, 1])[0], style.size * 1.05, 1.25)
    if brush.width > 4.5 * font.size:
        case, ink = (
            rng.choice(["title", "title", "upper"]),
            rng.choice([style.ink, style.heading_ink]),
        )
        _paragraph(brush, font, rows[:3], case=case, ink=ink, align="left")
        return
    x = 0
    for place in range(min(max(int(brush.width / (0.6 * font.size)), 1), 4)):
        x = brush.put(font.word(str(rng.randint(place == 0, 9))), x, 0) - 1


def paint_address(brush: Brush) -> None:
    _short_lines(brush, "left", "title")


def paint_centred_lines(brush: Brush) -> None:
    """Authors and their institutes, or the lines under a title."""
    _short_lines(brush, "centre", "title")


def paint_listing(brush: Brush) -> None:
    _short_lines(brush, "left", "plain", indents=3)


def paint_field(brush: Brush) -> None:
    """A form's label and a line to write on; in a narrow box, a span of years."""
    style, rng = brush.style, brush.rng
    font, _ = brush.rows(style.body.regular, style.size, 1)
    if brush.width < 9 * font.size:
        year = rng.randint(2005, 2020)
        word = font.word(f"{year} - {year + 2}")
        brush.put(word, max(brush.width - word.width, 0), 0)
        return
    end = min(font.size * rng.uniform(5, 12), brush.width / 2)
    brush.line(font, brush.words(font, "title"), (0, end), 0)
    brush.pen.line((end, font.ascent + 1, brush.width, font.ascent + 1), style.ink)


def _short_lines(brush: Brush, align: str, case: str, indents: int = 0) -> None:
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(rng.choices(style.body, [5, 1, 1])[0], style.size, style.leading)
    words = brush.words(font, case)
    for y in rows:
        spare = brush.width * rng.uniform(0, 0.5)
        left = (
            spare / 2 if align == "centre" else min(2 * font.size * rng.randint(0, indents), spare)
        )
        brush.line(font, words, (left, left + brush.width - spare), y, align)


def _display_rows(brush: Brush, file: Path, largest: float) -> tuple[Face, list[int]]:
    """The largest type that fills the height in whole lines, and leaves room for a word."""
    largest = min(largest, max(brush.width / 4, brush.style.size))
    lines = int(brush.height / 1.15 / largest) + 1
    return brush.rows(file, min(brush.height / (lines * 1.2 - 0.12), largest), 1.2)


def _emphasised(brush: Brush, words: Iterator[Image.Image], size: int) -> Iterator[Image.Image]:
    """Running text with phrases in italic, bold or capitals, and with figures."""
    rng, family = brush.rng, brush.style.body
    while True:
        yield from islice(words, rng.randint(4, 25))
        font = face(rng.choice(family), size)
        if rng.random() < 0.3:
            yield font.word(rng.choice(["(12)", "[3]", "2019,", "x = 1", "$4.7", "15%"]))
        else:
            yield from islice(brush.words(font, rng.choice(["plain", "upper"])), rng.randint(1, 4))


def _paragraph(
    brush: Brush,
    font: Face,
    rows: list[int],
    lead: list[Image.Image] | None = None,
    *,
    first: float = 0,
    rest: float = 0,
    case: str = "plain",
    ink: Colour | None = None,
    align: str | None = None,
) -> None:
    """Set lines indented by ``first`` and then ``rest``. The last of several stops short."""
    words: Iterator[Image.Image] = chain(lead or [], brush.words(font, case))
    if brush.style.ornate and case == "plain" and brush.rng.random() < 0.4:
        words = _emphasised(brush, words, font.size)
    align = align or (brush.style.align if brush.width > 14 * font.size else "left")
    for index, y in enumerate(rows):
        left, right = min(rest if index else first, brush.width / 2), float(brush.width)
        last = index == len(rows) - 1
        if last and index:
            cut = (right - left) * brush.rng.uniform(0, 0.8)
            left, right = (
                (left + cut / 2, right - cut / 2) if align == "centre" else (left, right - cut)
            )
        brush.line(
            font, words, (left, right), y, "left" if last and align == "justify" else align, ink
        )
