"""Which caption belongs to which table or picture."""

import re
from collections.abc import Sequence

import numpy as np

from read_d2.pages.layout import Layout
from read_d2.pages.roles import FIGURES, class_roles

_REACH = 0.1  # the widest gap to a caption, as a share of the page's shorter side
_FIRST_WORDS = {"table": r"tab|表", "picture": r"fig|abb|图|図"}


def link_captions(blocks: Layout, classes: Sequence[str]) -> dict[int, int]:
    """For each table and picture that has a caption, the index of that among the blocks.

    The closest pairs are linked first, each caption once, unless its first word names the other
    kind. A picture that is left over shares the caption of the panel next to it.
    """
    roles = class_roles(classes)[blocks.labels]
    figures, captions = np.flatnonzero(np.isin(roles, FIGURES)), np.flatnonzero(roles == "caption")
    boxes, reach = blocks.boxes, _REACH * min(blocks.width, blocks.height)

    def gap(first: int, second: int) -> float:
        low, high = np.maximum(boxes[first], boxes[second]), np.minimum(boxes[first], boxes[second])
        across, down = (low[:2] - high[2:]).clip(0)
        return 2 * across + down  # a caption is more often above or below than at the side

    def names_other_kind(figure: int, caption: int) -> bool:
        text = blocks.texts[caption] if blocks.texts else ""
        others = (words for kind, words in _FIRST_WORDS.items() if kind != roles[figure])
        return any(re.match(words, text, re.IGNORECASE) for words in others)

    pairs = sorted(
        (distance, figure, caption)
        for figure in figures.tolist()
        for caption in captions.tolist()
        if (distance := gap(figure, caption)) <= reach and not names_other_kind(figure, caption)
    )
    links: dict[int, int] = {}
    for _, figure, caption in pairs:
        if figure not in links and caption not in links.values():
            links[figure] = caption
    pictures = np.flatnonzero(roles == "picture").tolist()
    panels = [picture for picture in pictures if picture in links]
    for panel in panels:  # the list grows, so a caption reaches a whole grid
        for other in pictures:
            if other not in links and gap(panel, other) <= reach / 2:
                links[other] = links[panel]
                panels.append(other)
    return links
