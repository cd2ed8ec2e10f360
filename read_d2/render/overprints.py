"""What lies under or over a page's blocks: backdrops, watermarks, stamps and line numbers."""

import numpy as np
from PIL import Image, ImageDraw

from read_d2.render.canvas import Box, Canvas
from read_d2.render.pictures import paint_photograph
from read_d2.render.typeset import Brush, face

_MARKS = ["DRAFT", "CONFIDENTIAL", "Sample", "COPY", "Preprint", "For review", "RECEIVED", "VOID"]


def add_backdrop(canvas: Canvas) -> None:
    """A gradient, a faded photograph or large shapes, as behind slides and covers; or nothing."""
    rng, style, (width, height) = canvas.rng, canvas.style, canvas.page.size
    look, small = rng.random(), Image.new("RGB", (width // 4 + 1, height // 4 + 1), style.paper)
    if look < 0.15:
        ramp = Image.linear_gradient("L").rotate(rng.choice([0, 90, 180])).resize(small.size)
        small.paste(style.tint(rng.uniform(0.15, 0.4)), mask=ramp)
        canvas.page = small.resize((width, height), Image.Resampling.NEAREST)
    elif look < 0.3:
        photo = small.copy()
        paint_photograph(Brush(photo, style, canvas.materials, rng))
        faded = Image.blend(small, photo, rng.uniform(0.15, 0.5))
        canvas.page = faded.resize((width, height), Image.Resampling.BILINEAR)
    elif look < 0.6:
        for _ in range(rng.randint(1, 4)):
            circle = rng.choice([0, width]), rng.choice([0, height]), height * rng.uniform(0.1, 0.5)
            fill = style.tint(rng.uniform(0.1, 0.45))
            canvas.pen.regular_polygon(circle, rng.choice([3, 4, 60]), rng.randrange(90), fill)


def add_watermark(canvas: Canvas) -> None:
    """Faint slanting words, once and large or all over the page. They are no block."""
    rng, (width, height) = canvas.rng, canvas.page.size
    tiled, strength = rng.random() < 0.45, rng.uniform(0.12, 0.45)
    word = face(rng.choice(canvas.materials.families)[rng.randrange(2)], 60).word(
        rng.choice(_MARKS)
    )
    long = min(width, height) * (rng.uniform(0.15, 0.4) if tiled else rng.uniform(0.5, 1))
    mask = word.point(lambda value: value * strength)
    mask = mask.resize((int(long) + 1, int(long * word.height / word.width) + 1))
    mask = mask.rotate(rng.choice([0, 30, 45, rng.uniform(-50, 60)]), expand=True)
    places = [((width - mask.width) // 2, (height - mask.height) // 2)]
    if tiled:
        across, down = (int(side + long * rng.uniform(0.1, 0.6)) + 1 for side in mask.size)
        xs, ys = range(-across // 2, width, across), range(-down // 3, height, down)
        places = [(x, y) for x in xs for y in ys]
    ink = rng.choice([(110, 110, 110), (110, 110, 110), (220, 30, 30), (40, 80, 200)])
    for place in places:
        canvas.page.paste(ink, place, mask)


def add_stamp(canvas: Canvas) -> None:
    """A rubber stamp: a picture where the paper is clear, and no block where it covers one."""
    rng, (width, height) = canvas.rng, canvas.page.size
    mask = Image.new("L", (200, rng.choice([80, 120, 200])))
    pen, foot = ImageDraw.Draw(mask), mask.height - 1
    shape = pen.ellipse if mask.height > 100 else pen.rectangle
    shape((0, 0, 199, foot), outline=210, width=5)
    shape((12, 12, 187, foot - 12), outline=210, width=2)
    word = face(rng.choice(canvas.materials.families).bold, 30).word(rng.choice(_MARKS))
    pen.bitmap((30, foot // 2 - 15), word.resize((140, 30)), 210)
    mask = mask.rotate(rng.uniform(-25, 25), Image.Resampling.BILINEAR, expand=True)
    mask.thumbnail((int(min(width, height) * rng.uniform(0.12, 0.28)) + 1,) * 2)
    x, y = rng.randint(0, width - mask.width), rng.randint(0, height - mask.height)
    box, boxes = (x, y, x + mask.width, y + mask.height), canvas.boxes
    ink = rng.choice([(200, 30, 40), (50, 50, 170), (110, 40, 150), (70, 70, 70)])
    if ((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1).any():
        canvas.page.paste(ink, (x, y), mask)
    else:
        canvas.add("picture", box, lambda brush: brush.tile.paste(ink, mask=mask))


def number_lines(canvas: Canvas, column: Box, reach: float = 3) -> None:
    """Numbers up to ``reach`` ems left of a column, on every line or fifth. They are no block."""
    rng, style = canvas.rng, canvas.style
    font = face(style.body.regular, style.size * rng.uniform(0.65, 1))
    right = column[0] - style.size * rng.uniform(0.8, reach)
    first, every = rng.choice([1, 1, rng.randint(20, 300)]), rng.choice([1, 1, 5])
    brush = Brush(canvas.page, style, canvas.materials, rng)
    for line, y in enumerate(np.arange(column[1], column[3], style.size * style.leading), first):
        if line % every == 0:
            word = font.word(str(line))
            brush.put(word, right - word.width, y)
