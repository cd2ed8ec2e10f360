"""Painters of the pictures in patents and manuals, which are made of lines like text and tables."""

import cmath
import math

from PIL import Image, ImageDraw

from read_d2.render.style import colour
from read_d2.render.typeset import Brush, face

_GROUPS = ["O", "OH", "N", "NH", "F", "Cl", "CH3", "R1", "HO", "S", "CF3", "", "", ""]


def paint_molecule(brush: Brush) -> None:
    """A chemical structure; in a long box, a reaction with arrows between several."""
    count = max(int(brush.width / brush.height / 2.2), 1)
    step = brush.width / (count - 0.25)
    for place in range(count):
        _molecule(brush, place * step, 0.75 * step)
        if place:
            tip, y = (place - 0.03) * step, brush.height / 2
            brush.pen.line((tip - 0.19 * step, y, tip, y), brush.style.ink)
            brush.pen.polygon((tip, y, tip - 7, y - 3, tip - 7, y + 3), brush.style.ink)


def _molecule(brush: Brush, left: float, width: float) -> None:
    """A chain of rings with side groups. Points are complex numbers, in bond lengths."""
    rng, style = brush.rng, brush.style
    bonds, atoms, centre = list[tuple[complex, complex]](), list[tuple[complex, str]](), 0j
    rings = min(round(rng.uniform(1, 2.2) * max(width / brush.height, brush.height / width)), 6)
    ahead = 30 if width > brush.height else 90
    for ring in range(rings):
        corners = [centre + cmath.rect(1, math.radians(30 + 60 * k)) for k in range(6)]
        for k, corner in enumerate(corners):
            bonds.append((corners[k - 1], corner))
            if k % 2 and ring % 3 != 2:  # a double bond
                bonds.append((0.78 * corners[k - 1] + 0.22 * centre, 0.78 * corner + 0.22 * centre))
            if rng.random() < 0.2:
                bonds.append((corner, 1.9 * corner - 0.9 * centre))
                atoms.append((bonds[-1][1], rng.choice(_GROUPS)))
            elif rng.random() < 0.12:
                atoms.append((corner, "N"))
        if rng.random() < 0.35:  # the next ring shares a side
            centre += cmath.rect(math.sqrt(3), math.radians(ahead - 30))
        else:
            way = cmath.rect(1, math.radians(ahead - rng.choice([0, 60])))
            bonds.append((centre + way, centre + 2 * way))
            centre += 3 * way
    xs, ys = zip(*((end.real, end.imag) for bond in bonds for end in bond), strict=True)
    scale = min(width / (max(xs) - min(xs) + 1.6), brush.height / (max(ys) - min(ys) + 1))
    middle = complex(max(xs) + min(xs), max(ys) + min(ys)) / 2
    shift = complex(left + width / 2, brush.height / 2) - middle * scale
    weight = 1 + (scale > 22)
    for start, end in ((a * scale + shift, b * scale + shift) for a, b in bonds):
        brush.pen.line((start.real, start.imag, end.real, end.imag), style.ink, weight)
    font = face(style.body.regular, min(scale * 0.7, 1.4 * style.size))
    for point, name in atoms:
        word = font.word(name)
        corner = point * scale + shift - complex(*word.size) / 2
        x, y = int(corner.real), int(corner.imag)
        brush.pen.rectangle((x, y, x + word.width - 1, y + word.height - 1), style.paper)
        brush.put(word, x, y)


def paint_line_drawing(brush: Brush) -> None:
    """Outlined and hatched parts of a machine, with numbers on leader lines around them."""
    rng, style, width, height = brush.rng, brush.style, brush.width, brush.height
    weight = rng.choice([1, 1, 2])
    for part in range(rng.randint(5, 22)):
        wide, tall = (side * rng.uniform(0.1, 0.8) / (1 + part / 8) for side in (width, height))
        x = rng.choice([(width - wide) / 2, rng.uniform(0.1 * width, 0.9 * width - wide)])
        y = rng.uniform(0.1 * height, 0.9 * height - tall)
        box, shape = (x, y, x + wide, y + tall), rng.random()
        if shape < 0.3:
            brush.pen.ellipse(box, rng.choice([None, style.paper]), style.ink, weight)
        elif shape < 0.45:
            slant = wide * rng.uniform(0.1, 0.4)
            corners = (x + slant, y, x + wide, y, x + wide - slant, y + tall, x, y + tall)
            brush.pen.polygon(corners, style.paper, style.ink)
        else:
            brush.pen.rectangle(box, rng.choice([None, style.paper]), style.ink, weight)
        if shape > 0.8:
            hatching = Image.new("1", (int(wide) + 1, int(tall) + 1))
            pen = ImageDraw.Draw(hatching)
            for offset in range(0, int(wide + tall), rng.randint(5, 10)):
                pen.line((offset, 0, offset - tall, tall), 1)
            brush.pen.bitmap((int(x), int(y)), hatching, style.ink)
    font = face(rng.choice(style.body), min(style.size * rng.uniform(0.8, 1.5), height / 8))
    for _ in range(rng.randint(3, 14)):
        word, along = font.word(str(2 * rng.randint(5, 60))), rng.random()
        across, down = rng.choice([(0, along), (1, along), (along, 0), (along, 1)])
        x, y = across * (width - word.width), down * (height - word.height)
        start = complex(x + (1 - across) * word.width, y + (1 - down) * word.height)
        end = start + (complex(width, height) / 2 - start) * rng.uniform(0.3, 0.7)
        brush.pen.line((start.real, start.imag, end.real, end.imag), style.ink)
        brush.put(word, x, y)


def paint_screenshot(brush: Brush) -> None:
    """A program's window: a title bar, and rows of labels, fields and buttons."""
    rng, width, height = brush.rng, brush.width - 1, brush.height - 1
    font = face(brush.style.body.regular, brush.style.size * rng.uniform(0.6, 0.9))
    words, pitch, edge = brush.words(font, "title"), 2 * font.size + 2, (130, 130, 130)
    brush.pen.rectangle((0, 0, width, height), colour(0.6, 0.03, rng.uniform(0.8, 1)), edge)
    brush.pen.rectangle((0, 0, width, pitch - 2), colour(0.6, rng.random(), rng.uniform(0.2, 0.7)))
    brush.line(font, words, (4, width / 2), font.size / 2, ink=(255, 255, 255))
    split = width * rng.uniform(0.2, 0.4)
    for y in range(pitch + 4, height - pitch, round(pitch * rng.uniform(1, 1.6))):
        brush.line(font, words, (6, split), y + 3, ink=(0, 0, 0))
        if rng.random() < 0.7:
            right = rng.uniform(1.5 * split, 0.96 * width)
            brush.pen.rectangle(
                (split, y, right, y + pitch - 5), rng.choice(["white", "silver"]), edge
            )
            brush.line(font, words, (split + 4, (split + right) / 2), y + 3, ink=(40, 40, 40))


def paint_barcode(brush: Brush) -> None:
    """Bars; in a box that is nearly square, a matrix code."""
    cells = (25, 25) if brush.width < 2 * brush.height else (max(brush.width // 2, 1), 1)
    bits = bytes(brush.rng.choices([0, 255], k=cells[0] * cells[1]))
    mask = Image.frombytes("L", cells, bits).resize(brush.tile.size, Image.Resampling.NEAREST)
    brush.put(mask, 0, 0)
