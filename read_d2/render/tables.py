"""The painter of tables: of figures or of phrases, ruled or not."""

from itertools import accumulate, pairwise
from random import Random

from read_d2.render.style import Colour
from read_d2.render.typeset import Brush, Face, face

_RNG = Random(0)
_FIGURES = [
    [f"{int(10 ** _RNG.uniform(1, 6)):,}" for _ in range(16)] + ["(1,204)", "(87)", "-", "$ 950"],
    [f"{_RNG.uniform(0, 100):.1f}" for _ in range(12)],
    [f"{_RNG.random():.3f}" for _ in range(12)],
]


def paint_table(brush: Brush) -> None:
    style, rng, width, height = brush.style, brush.rng, brush.width - 1, brush.height - 1
    font = face(style.body.regular, min(style.size * rng.uniform(0.8, 1), height / 3))
    bold = face(style.body.bold, font.size)
    figures = rng.choice(_FIGURES) if rng.random() < 0.7 else None
    most = min(max(width // (7 * font.size), 2), 8 if figures else 4)
    shares = [rng.uniform(1.5, 4) if figures else rng.uniform(0.4, 1.5)]
    shares += [1 if figures else rng.uniform(0.7, 2.5) for _ in range(rng.randint(1, most - 1))]
    xs = [round(width * x / sum(shares)) for x in accumulate(shares, initial=0.0)]

    # Rows of one or more lines, stretched to end at the tile's foot.
    pitch, lines = font.size * 1.25, list[int]()
    pad = font.size * rng.uniform(0.15, 0.9)
    while len(lines) < 2 or (sum(lines) + 1) * pitch + (len(lines) + 1) * pad <= height:
        spare = int((height - sum(lines) * pitch - (len(lines) + 1) * pad) / pitch)
        lines.append(min(1 if figures or not lines else rng.choice([1, 1, 2, 3]), max(spare, 1)))
    heights = [count * pitch + pad for count in lines]
    ys = [round(height * y / sum(heights)) for y in accumulate(heights, initial=0.0)]

    _shade(brush, xs, ys)
    inset = 0 if style.table_rules in ("few", "none") and style.table_fill == "none" else 4
    for row, (count, (top, bottom)) in enumerate(zip(lines, pairwise(ys), strict=True)):
        total = bool(figures) and row > 1 and (row == len(lines) - 1 or rng.random() < 0.12)
        cell_font = bold if row == 0 or total else font
        ink = style.paper if row == 0 and style.table_fill == "head" else None
        y = top + max((bottom - top - (count - 1) * pitch - font.height) / 2, 0)
        words = brush.words(cell_font)
        for column, (left, right) in enumerate(pairwise(xs)):
            if figures and column:
                if row == 0 or rng.random() < 0.93:
                    text = rng.choice(figures) if row else str(2020 - column)
                    _right_aligned(brush, cell_font, text, (left, right - inset), y, ink)
            elif row or not figures or rng.random() < 0.5:
                used = rng.randint(1, count)
                for line in range(used):
                    reach = max(right - left - (2 * inset or 2 * font.size), 1.0)
                    reach *= 1 if line < used - 1 else rng.uniform(0.4, 1)
                    span = left + inset, left + inset + reach
                    brush.line(cell_font, words, span, y + line * pitch, ink=ink)
        if total and style.table_rules == "few":
            brush.pen.line((xs[1], top, width, top), style.ink)
    _rule(brush, xs, ys)


def paint_form(brush: Brush) -> None:
    """Ruled rows of unequal boxes, each with a small label and perhaps an entry or a tick box."""
    style, rng, width, height = brush.style, brush.rng, brush.width - 1, brush.height - 1
    small, font = face(style.body.regular, style.size * 0.75), face(style.body.italic, style.size)
    rows, filled = max(round(height / style.size / rng.uniform(2.4, 3.6)), 1), rng.random()
    labels, entries = brush.words(small, "title"), brush.words(font, "title")
    for top, bottom in pairwise(row * height // rows for row in range(rows + 1)):
        cuts = sorted(rng.sample(range(1, 6), rng.randint(0, 3)))
        for left, right in pairwise(cut * width // 6 for cut in (0, *cuts, 6)):
            shade = style.tint(0.15) if rng.random() < 0.1 else None
            brush.pen.rectangle((left, top, right, bottom), shade, style.ink)
            span, y = (left + 4, rng.uniform((left + right) / 2, right)), bottom - font.height - 3
            brush.line(small, labels, span, top + 3)
            if rng.random() < 0.2:
                brush.pen.rectangle(
                    (left + 5, y, left + 5 + small.size, y + small.size), None, style.ink
                )
            elif rng.random() < filled:
                brush.line(font, entries, span, y)


def paint_contents(brush: Brush) -> None:
    """A table of contents: headings, dots that lead the eye, and page numbers."""
    style, rng = brush.style, brush.rng
    font, rows = brush.rows(style.body.regular, style.size, rng.uniform(1.4, 2.2))
    words, dots = brush.words(font, "title"), font.word(rng.choice([". " * 8, "." * 16, " " * 16]))
    for number, y in enumerate(rows, 1):
        end, last = brush.width * rng.uniform(0.3, 0.7), brush.width - 2 * font.size - dots.width
        brush.line(font, words, (rng.choice([0, 2 * font.size]), end), y)
        for x in range(last, int(end) - dots.width // 2, -dots.width):
            brush.put(dots, x, y)
        _right_aligned(brush, font, str(3 * number), (0, brush.width), y, None)


def _right_aligned(
    brush: Brush, font: Face, text: str, span: tuple[int, int], y: float, ink: Colour | None
) -> None:
    if (x := span[1] - font.word(text).width) >= span[0]:
        brush.put(font.word(text), x, y, ink)


def _shade(brush: Brush, xs: list[int], ys: list[int]) -> None:
    style = brush.style
    if style.table_fill == "head":
        brush.pen.rectangle((0, 0, xs[-1], ys[1]), style.accent)
    elif style.table_fill == "column":
        brush.pen.rectangle((xs[1], 0, xs[2], ys[-1]), style.tint(0.15))
    elif style.table_fill == "stripes":
        for top, bottom in list(pairwise(ys))[::2]:
            brush.pen.rectangle((0, top, xs[-1], bottom), style.tint(0.15))


def _rule(brush: Brush, xs: list[int], ys: list[int]) -> None:
    rules = brush.style.table_rules
    ink = brush.rng.choice([brush.style.ink, brush.style.heading_ink, (150, 150, 150)])
    for y in {"grid": ys, "rows": ys, "few": [ys[0], ys[1], ys[-1]], "none": []}[rules]:
        brush.pen.line((0, y, xs[-1], y), ink)
    for x in xs if rules == "grid" else ():
        brush.pen.line((x, 0, x, ys[-1]), ink)
