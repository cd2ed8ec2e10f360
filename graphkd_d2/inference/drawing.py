"""A page with its blocks on it."""

from collections.abc import Sequence

from layoutparser.elements import Layout
from PIL import Image, ImageDraw, ImageFont


def draw_blocks(page: Image.Image, layout: Layout, classes: Sequence[str]) -> Image.Image:
    """A copy of the page with each block outlined and named in its class's colour."""
    picture = page.convert("RGB")
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(max(round(picture.height / 90), 8))
    for block in layout:
        colour = f"hsl({list(classes).index(block.type) * 137 % 360}, 85%, 38%)"
        pen.rectangle(block.coordinates, outline=colour, width=max(picture.height // 600, 1))
        corner, text = (
            (block.coordinates[2], block.coordinates[1]),
            f"{block.type} {block.score:.2f}",
        )
        pen.rectangle(pen.textbbox(corner, text, font, anchor="rd"), colour)
        pen.text(corner, text, "white", font, anchor="rd")
    return picture
