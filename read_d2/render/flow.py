"""Setting blocks one under another, as a word processor does."""

from collections.abc import Mapping

from read_d2.render import drawings, pictures, prose
from read_d2.render.canvas import Box, Canvas
from read_d2.render.painters import Painter

Mix = Mapping[str, float]
"""How often each part comes: text, heading, list, formula, code, figure, molecule or table."""
PROSE: Mix = {"text": 10, "heading": 3, "list": 0.7}
PAPER: Mix = {**PROSE, "formula": 3, "figure": 0.7, "table": 0.5, "code": 0.2}


def split(box: Box, count: int, gutter: float, down: bool = False) -> list[Box]:
    """Equal columns of a box from the left, or rows from the top."""
    left, top, right, bottom = box
    step = ((bottom - top if down else right - left) + gutter) / count
    ends = [(place * step, (place + 1) * step - gutter) for place in range(count)]
    if down:
        return [(left, top + start, right, top + end) for start, end in ends]
    return [(left + start, top, left + end, bottom) for start, end in ends]


def centred(box: Box, share: float) -> tuple[float, float]:
    """The left and right of the middle ``share`` of a box's width."""
    spare = (box[2] - box[0]) * (1 - share) / 2
    return box[0] + spare, box[2] - spare


def flow(canvas: Canvas, box: Box, mix: Mix, longest: int = 9) -> None:
    """Fill a column. A paragraph has at most ``longest`` lines."""
    rng, style, (left, y, right, bottom) = canvas.rng, canvas.style, box
    em, pitch, part = style.size, style.size * style.leading, ""
    while (room := int((bottom - y - 1.1 * em) / pitch) + 1) > 1:
        drawn = rng.choices(list(mix), list(mix.values()))[0]
        part = "text" if drawn == part == "heading" and rng.random() < 0.8 else drawn
        if part == "heading" and room > 4:
            lines = 1 + (right - left < 30 * em and rng.random() < 0.3)
            end = right if lines > 1 else rng.uniform(left + 0.25 * (right - left), right)
            y += style.spacing * em / 2
            y = canvas.write(part, (left, end), y, lines, rng.choice([1, 1.1, 1.3])) + 0.3 * em
        elif part == "list":
            y = bullets(canvas, (left + rng.choice([0, em]), y, right, bottom), rng.randint(2, 5))
        elif part == "formula" and room > 6:
            tall = em * rng.choice([1.4, 1.4, 2.8, 2.8, 2.8, 6])
            start, end = centred(box, rng.uniform(0.3, 0.8))
            canvas.add(part, (start, y + em / 2, rng.choice([end, right]), y + em / 2 + tall))
            y += tall + em
        elif part in ("figure", "molecule", "table") and room > 11:
            tall = min(em * rng.uniform(5, 12 if part == "molecule" else 24), bottom - y - 2 * em)
            start, end = centred(box, rng.uniform(0.4 if part == "molecule" else 0.7, 1))
            place = start, y + em / 2, end, y + tall
            if part == "molecule":
                canvas.add("picture", place, drawings.paint_molecule)
            else:
                captioned(canvas, place, "picture" if part == "figure" else part)
            y += tall + em
        else:
            lines = min(rng.randint(1 if style.spacing else 2, longest), room)
            end = right if lines > 1 else rng.uniform((left + right) / 2, right)
            painter = prose.paint_listing if part == "code" else None
            y = canvas.write("text", (left, end), y, lines, painter=painter)
        y += pitch - 1.1 * em + max(style.spacing * em, 1)


def bullets(canvas: Canvas, box: Box, count: int) -> float:
    """Up to ``count`` list items, some of them indented under others. Returns their foot."""
    rng, style, (left, y, right, bottom) = canvas.rng, canvas.style, box
    gap = style.size * (style.leading - 1 + rng.uniform(0, 0.7))
    nested, foot = rng.choice([0, 0, 0.4]), y
    for place in range(count):
        lines, inner = rng.choice([1, 1, 1, 2, 2, 3]), place > 0 and rng.random() < nested
        if y + lines * style.size * style.leading > bottom:
            break
        end = right if lines > 1 else rng.uniform(left + 0.4 * (right - left), right)
        foot = canvas.write("list", (left + 1.6 * style.size * inner, end), y, lines)
        y = foot + gap
    return foot


def any_picture(canvas: Canvas) -> Painter | None:
    """A painter of pictures, or None for the usual painter or a real picture."""
    rare = [drawings.paint_line_drawing, drawings.paint_screenshot, pictures.paint_panels]
    return canvas.rng.choice([None, None, None, None, pictures.paint_photograph, *rare])


def captioned(canvas: Canvas, box: Box, kind: str, painter: Painter | None = None) -> None:
    """A picture over its caption, or a table under its own."""
    rng, em, (left, top, right, bottom) = canvas.rng, canvas.style.size, box
    lines = rng.choice([1, 1, 2]) if bottom - top > 9 * em else 1
    span = centred(box, 1 if lines > 1 else rng.uniform(0.4, 1))
    room = em * (1.2 * lines + rng.uniform(0.4, 1))
    if kind == "table":
        canvas.write("caption", span, top, lines)
        canvas.add(kind, (left, top + room, right, bottom), painter)
    else:
        canvas.add(kind, (left, top, right, bottom - room), painter or any_picture(canvas))
        canvas.write("caption", span, bottom - 1.2 * lines * em, lines)


def framed(canvas: Canvas) -> Box:
    """Add running heads and a page number, most times, and return the box between the margins."""
    rng, em = canvas.rng, canvas.style.size
    side = rng.uniform(0.06, 0.15)
    box = canvas.part(side, rng.uniform(0.08, 0.12), 1 - side, rng.uniform(0.88, 0.93))
    left, top, right, bottom = box
    scale = min(0.9, canvas.page.height / 60 / em)
    head, foot = top * rng.uniform(0.3, 0.6), bottom + (canvas.page.height - bottom) * 0.4
    for kind, y in (("running", head), ("footer", foot)):
        for place in rng.sample(range(3), rng.choice([0, 1, 1, 2])):
            wide = rng.choice([1.5 * em * scale, (right - left) * rng.uniform(0.15, 0.3)])
            start = left + place * (right - left - wide) / 2
            canvas.write(kind, (start, start + wide), y, scale=scale)
    return box
