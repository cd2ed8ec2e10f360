"""A page with its blocks on it."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from read_d2.pages.layout import Layout


def draw_blocks(page: Image.Image, blocks: Layout, classes: Sequence[str]) -> Image.Image:
    """A copy of the page with each block outlined, numbered and named in its class's colour."""
    picture = page.convert("RGB")
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(max(round(picture.height / 95), 8))
    for number, (box, score, label) in enumerate(
        zip(*(p.tolist() for p in blocks), strict=True), 1
    ):
        colour = f"hsl({label * 137 % 360}, 85%, 36%)"
        pen.rectangle(box, outline=colour, width=max(picture.height // 600, 1))
        text = f" {number} {classes[label]} {score:.2f} "
        corner = max(box[2], font.getlength(text)), max(box[1], picture.height / 80)
        pen.rectangle(pen.textbbox(corner, text, font, anchor="rd"), colour)
        pen.text(corner, text, "white", font, anchor="rd")
    return picture
