"""The look that all regions of one page share."""

import colorsys
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from read_d2.render.materials import Family, Materials
from read_d2.render.scripts import ALPHABETS

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Style:
    """Sizes are in pixels, and ``leading`` and the ``spacing`` of paragraphs in ems."""

    body: Family
    heading_font: Path
    caption_font: Path
    size: int
    leading: float
    align: str
    indent: int
    paper: Colour
    ink: Colour
    accent: Colour
    heading_ink: Colour
    heading_case: str
    numbered_headings: bool
    bullet: str
    table_rules: str
    table_fill: str
    padding: int
    ornate: bool = False
    script: str = "latin"
    spacing: float = 0

    @property
    def dark(self) -> bool:
        return sum(self.paper) < 384

    @property
    def right_to_left(self) -> bool:
        return self.script in ALPHABETS

    @classmethod
    def draw(cls, rng: Random, materials: Materials, size: int) -> "Style":
        """A style around a given size of body type."""
        body = rng.choice(materials.families)
        display = body if rng.random() < 0.65 else rng.choice(materials.families)
        accent = colour(
            rng.choice([0.58, 0.62, rng.random()]), rng.uniform(0.5, 1), rng.uniform(0.35, 0.75)
        )
        paper, grey = (255, 255, 255), rng.choice([0, 0, 0, 30, 60])
        if rng.random() < 0.08:
            paper = colour(rng.random(), rng.uniform(0, 0.12), rng.uniform(0.92, 1))
        ink = (grey, grey, grey)
        return cls(
            body=body,
            heading_font=rng.choices(display, [0.2, 9, 0.8])[0],
            caption_font=rng.choices(body, [3, 1, 1])[0],
            size=size,
            leading=rng.triangular(1.1, 1.7, 1.2),
            align=rng.choice(["left", "justify"]),
            indent=rng.choice([0, 0, 0, 2 * size]),
            paper=paper,
            ink=ink,
            accent=accent,
            heading_ink=accent if rng.random() < 0.35 else ink,
            heading_case=rng.choice(["upper", "title", "title", "plain"]),
            numbered_headings=rng.random() < 0.4,
            bullet=rng.choice(
                ["dot", "dot", "dot", "square", "dash", "{n}.", "({a})", "[{n}]", "{a})"]
            ),
            table_rules=rng.choice(["grid", "grid", "rows", "few", "few", "none"]),
            table_fill=rng.choice(["none", "none", "none", "head", "stripes", "column"]),
            padding=rng.choice([0, 0, 1]),
        )

    def made_ornate(self, rng: Random) -> "Style":
        """With the less usual choices: wide leading, quiet headings and other list marks."""
        marks = ["{n}.{n}.", "({n})", "{a}.", "o", "-", "*"]
        return replace(
            self,
            ornate=True,
            leading=rng.uniform(1.7, 2.1) if rng.random() < 0.12 else self.leading,
            heading_font=self.body.italic if rng.random() < 0.12 else self.heading_font,
            bullet=rng.choice(marks) if rng.random() < 0.35 else self.bullet,
        )

    def made_dark(self, rng: Random) -> "Style":
        """With light type on dark paper."""
        paper = colour(rng.choice([0.6, rng.random()]), rng.random(), rng.uniform(0.05, 0.45))
        accent, ink = (
            colour(rng.random(), rng.uniform(0.2, 0.7), 1),
            colour(0, 0, rng.uniform(0.85, 1)),
        )
        heading_ink = rng.choice([ink, accent])
        return replace(self, paper=paper, ink=ink, accent=accent, heading_ink=heading_ink)

    def in_script(self, script: str, materials: Materials) -> "Style":
        """With words in another script, and a font that has its letters."""
        if script not in ALPHABETS:
            return replace(self, script=script)
        body = materials.right_to_left_family
        return replace(
            self, script=script, body=body, heading_font=body.bold, caption_font=body.regular
        )

    def tint(self, strength: float) -> Colour:
        """The accent, faded towards the paper."""
        red, green, blue = (
            round(paper + (accent - paper) * strength)
            for paper, accent in zip(self.paper, self.accent, strict=True)
        )
        return red, green, blue


def colour(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
    return red, green, blue
