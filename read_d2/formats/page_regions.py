"""Reading PAGE-XML, in its schemas from 2010 to 2019."""

import re
from collections.abc import Iterator
from pathlib import Path

from read_d2.formats.decoding import Element, number, points, side, tag_name
from read_d2.formats.pages import Page, Region, make_page

_STRUCTURE = re.compile(r"\bstructure\s*\{([^{}]*)\}")
_TYPE = re.compile(r"(?:^|;)\s*type\s*:([^;]*)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def parse_page(root: Element, source: Path) -> list[Page]:
    """The file's one page. The cells of a table, and regions without points, are left out."""
    page = root.find("{*}Page")
    if page is None:
        raise ValueError("it has no Page element")
    width, height = (side(page.get(key), key) for key in ("imageWidth", "imageHeight"))
    transkribus = root.find("{*}Metadata/{*}TranskribusMetadata")
    document = "" if transkribus is None else transkribus.get("docId", "")
    image = page.get("imageFilename", "")
    return [make_page(source, image, (width, height), list(_regions(page)), document=document)]


def _regions(parent: Element) -> Iterator[Region]:
    for element in parent:
        kind = tag_name(element)
        if not kind.endswith("Region"):
            continue
        if outline := _outline(element.find("{*}Coords")):
            yield Region.around(_class_name(element, kind), outline)
        if kind != "TableRegion":
            yield from _regions(element)


def _outline(coords: Element) -> list[float]:
    if coords is None:
        return []
    return points(coords.get("points", "")) or [
        number(point.get(axis), f"the {axis} of a Point")
        for point in coords.iterfind("{*}Point")
        for axis in "xy"
    ]


def _class_name(element: Element, kind: str) -> str:
    """The annotator's own name, else the schema's type of text, else the kind of region."""
    structure = _STRUCTURE.search(element.get("custom", ""))
    if structure and (own := _TYPE.search(structure[1])) and own[1].strip():
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), own[1].strip())
    subtype = element.get("type", "").strip() if kind in ("TextRegion", "CustomRegion") else ""
    return subtype or kind
