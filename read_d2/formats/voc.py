"""Pascal VOC."""

from pathlib import Path

from read_d2.formats.decoding import Element, class_name, image_name, number, side
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import Outline, make_page, turned_box
from read_d2.pages.layout import Collection

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse(root: Element, source: Path, images: ImageFinder) -> Collection:
    """The file's one page, with the corners as they are written. Parts of objects are left out."""
    width, height = (
        side(root.findtext(f"{{*}}size/{{*}}{key}", "").strip(), f"the {key}")
        for key in ("width", "height")
    )
    image = image_name(root.findtext("{*}filename"))
    regions = list(map(_region, root.iterfind("{*}object")))
    return make_page(source, image, (width, height), regions, images)


def _region(entry: Element) -> tuple[str, Outline]:
    box = [number(entry.findtext(f"{{*}}bndbox/{{*}}{k}"), f"a box's {k}") for k in _CORNERS]
    angle = entry.findtext("{*}attributes/{*}attribute[{*}name='rotation']/{*}value")
    degrees = number(angle or 0, "a rotation")
    return class_name(entry.findtext("{*}name")), turned_box(box, degrees) if degrees else box
