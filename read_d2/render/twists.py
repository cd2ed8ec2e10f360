"""What makes a painted page unusual."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from read_d2.render.canvas import Canvas
from read_d2.render.genres import GENRES, Genre, vertical
from read_d2.render.overprints import add_stamp, add_watermark
from read_d2.render.scan import MAX_SKEW

_KEEPS_LAYOUT = 0.2  # the share of unusual pages that follow the generator's layout
_CROOKED = 4.0  # degrees


class Twist(NamedTuple):
    """The ways in which a page departs from the ordinary. The defaults are an ordinary page."""

    genre: Genre | None = None
    script: str = "latin"
    dark: bool = False
    overprints: tuple[Callable[[Canvas], None], ...] = ()
    max_skew: float = MAX_SKEW

    @classmethod
    def draw(cls, rng: Random, share: float) -> "Twist":
        """An unusual page with the probability ``share``, and otherwise an ordinary one."""
        twist, unusual = cls(), rng.random() < share
        genre = rng.choices(GENRES, [genre.weight for genre in GENRES])[0]
        follows_layout = rng.random() < _KEEPS_LAYOUT
        while unusual and twist == cls():
            script = rng.choices(["latin", "han", "hebrew", "arabic"], [82, 9, 5, 4])[0]
            chances = (add_watermark, 0.07), (add_stamp, 0.04)
            twist = cls(
                None if follows_layout else genre,
                "latin" if genre.arrange is vertical and not follows_layout else script,
                rng.random() < (0.03 if follows_layout else genre.dark_share),
                tuple(overprint for overprint, chance in chances if rng.random() < chance),
                _CROOKED if rng.random() < 0.06 else MAX_SKEW,
            )
        return twist
