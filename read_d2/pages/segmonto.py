"""The class names of SegmOnto, the vocabulary for the zones of manuscripts and early print."""

import re
from collections.abc import Sequence

from read_d2.pages.layout import find_class

_SUBTYPED = re.compile(r"(\w+Zone)[-:].*")
_BROADER = {
    "TitlePageZone": "MainZone",
    "MarginZone": "MarginTextZone",
    "DecorationZone": "GraphicZone",
    "SealZone": "StampZone",
}


def zone_type(name: str) -> str:
    """A class name without its subtype, as in ``MainZone:column`` or ``MainZone-P``."""
    return match[1] if (match := _SUBTYPED.fullmatch(name)) else name


def covering_name(name: str, classes: Sequence[str]) -> str:
    """The first that ``classes`` have of a name, its type and a broader type; else the name."""
    names = name, zone_type(name), _BROADER.get(zone_type(name), name)
    return next((other for other in names if find_class(other, classes) is not None), name)
