"""Reading Pascal VOC."""

from pathlib import Path

from read_d2.formats.decoding import Element, class_name, number, side
from read_d2.formats.pages import Page, Region, make_page

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse_voc(root: Element, source: Path) -> list[Page]:
    """The file's one page, with the corners as they are written. Parts of objects are left out."""
    width, height = (
        side(root.findtext(f"{{*}}size/{{*}}{key}", "").strip(), f"the {key}")
        for key in ("width", "height")
    )
    regions = list(map(_region, root.iterfind("{*}object")))
    return [make_page(source, root.findtext("{*}filename", ""), (width, height), regions)]


def _region(entry: Element) -> Region:
    box = [number(entry.findtext(f"{{*}}bndbox/{{*}}{k}"), f"a box's {k}") for k in _CORNERS]
    region = Region(class_name(entry.findtext("{*}name")), box)
    angle = entry.findtext("{*}attributes/{*}attribute[{*}name='rotation']/{*}value")
    degrees = number(angle or 0, "a rotation")
    return region.about_centre(degrees) if degrees else region
