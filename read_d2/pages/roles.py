"""What part a class plays on the page, as far as its name tells."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.layout import class_key
from read_d2.pages.segmonto import zone_type

# The names of DocLayNet, PubLayNet, PAGE-XML and SegmOnto, as `class_key` writes them.
_NAMES = {
    "text": "text paragraph textregion body bodytext plaintext mainzone",
    "heading": "heading title sectionheader sectionheading subtitle headline",
    "list": "list listitem",
    "caption": "caption figurecaption tablecaption",
    "formula": "formula equation math maths mathsregion",
    "footnote": "footnote footnotes",
    "header": "header pageheader runningtitle runningtitlezone",
    "footer": "footer pagefooter pagenumber catchword signaturemark quiremarkszone",
    "table": "table tableregion tablezone",
    "picture": "picture figure image imageregion illustration graphic graphiczone chart photograph",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
FIGURES = ("table", "picture")
"""The roles of blocks that are more than their text."""


@cache
def role(name: str) -> str | None:
    """The role of a class, such as "heading" for "Section-header"; None for an unknown name."""
    return _ROLES.get(class_key(zone_type(name)))


def class_roles(classes: Sequence[str]) -> NDArray[np.str_]:
    """Each class's role, or "" if it is unknown, in an array that labels can index."""
    return np.array([role(name) or "" for name in classes])
