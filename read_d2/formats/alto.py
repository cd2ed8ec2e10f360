"""Reading ALTO, in its versions 1 to 4."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from read_d2.formats.decoding import Element, number, points, side, tag_name
from read_d2.formats.pages import Page, Region, Unit, make_page

_BLOCKS = ("TextBlock", "Illustration", "GraphicalElement")
_CLASS_TAGS = ("LayoutTag", "StructureTag", "OtherTag")
_BOX = ("HPOS", "VPOS", "WIDTH", "HEIGHT")


def parse_alto(root: Element, source: Path) -> list[Page]:
    """The file's pages. Blocks without geometry, and the cells of a table, are left out."""
    in_pixels = root.findtext("{*}Description/{*}MeasurementUnit", "").strip().lower() == "pixel"
    image = root.findtext("{*}Description/{*}sourceImageInformation/{*}fileName", "")
    tags = {
        tag.get("ID"): tag.get("LABEL", "").strip()
        for tag in root.iterfind("{*}Tags/*")
        if tag_name(tag) in _CLASS_TAGS
    }
    pages = []
    for page in root.iterfind("{*}Layout/{*}Page"):
        width, height = (side(page.get(key), f"the page's {key}") for key in _BOX[2:])
        if not (in_pixels or width):
            raise ValueError("it measures in lengths on paper, but does not state the page's size")
        unit = Unit.PIXEL if in_pixels else Unit.LENGTH
        pages.append(make_page(source, image, (width, height), list(_blocks(page, tags)), unit))
    if not pages:
        raise ValueError("it has no Page element")
    return pages


def _blocks(parent: Element, tags: Mapping[str, str]) -> Iterator[Region]:
    for element in parent:
        kind = tag_name(element)
        if kind == "ComposedBlock" and element.get("TYPE", "").lower() == "table":
            kind = "Table"
        elif kind not in _BLOCKS:  # a margin, the print space or a group of blocks
            yield from _blocks(element, tags)
            continue
        name = next(filter(None, map(tags.get, element.get("TAGREFS", "").split())), kind)
        shape = element.find("{*}Shape/{*}Polygon")
        polygon = [] if shape is None else points(shape.get("POINTS", ""))
        if any(element.get(key) for key in _BOX):
            x, y, width, height = (number(element.get(key), f"a block's {key}") for key in _BOX)
            right, bottom = x + width, y + height
            rectangle = [x, y, right, y, right, bottom, x, bottom]  # A Shape is for other outlines.
            yield Region(name, (x, y, right, bottom), polygon or rectangle)
        elif polygon:
            yield Region.around(name, polygon)
