"""ALTO, in its versions 1 to 4."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from read_d2.formats.decoding import Element, coordinates, image_name, number, side, tag_name
from read_d2.formats.finder import ImageFinder, MissingImageError
from read_d2.formats.outlines import Outline, make_page, polygon, scaled
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, merge

_BLOCKS = ("TextBlock", "Illustration", "GraphicalElement")
_CLASS_TAGS = ("LayoutTag", "StructureTag", "OtherTag")
_BOX = ("HPOS", "VPOS", "WIDTH", "HEIGHT")
_ASPECT_TOLERANCE = 0.02


def parse(root: Element, source: Path, images: ImageFinder) -> Collection:
    """The file's pages. Lengths on paper become pixels if the image is there."""
    in_pixels = root.findtext("{*}Description/{*}MeasurementUnit", "").strip().lower() == "pixel"
    image = image_name(root.findtext("{*}Description/{*}sourceImageInformation/{*}fileName"))
    tags = {
        tag.get("ID"): tag.get("LABEL", "").strip()
        for tag in root.iterfind("{*}Tags/*")
        if tag_name(tag) in _CLASS_TAGS
    }
    pages = []
    for page in root.iterfind("{*}Layout/{*}Page"):
        width, height = (side(page.get(key), f"the page's {key}") for key in _BOX[2:])
        size, regions = (width, height), list(_blocks(page, tags))
        if not in_pixels:
            size = _pixel_size(width, height, source, image, images)
            regions = [(name, scaled(o, size[0] / width, size[1] / height)) for name, o in regions]
        pages.append(make_page(source, image, size, regions, images))
    if not pages:
        raise InputError("it has no Page element")
    return merge(pages)


def _pixel_size(
    width: float, height: float, source: Path, image: str, images: ImageFinder
) -> tuple[float, float]:
    """The size of the image of a page that is measured on paper; without one, the page's own."""
    if not (width and height):
        raise InputError("it measures in lengths on paper, but does not state the page's size")
    try:
        size = images.size_for(str(source), image)
    except MissingImageError:
        return width, height
    if not math.isclose(size[0] / width, size[1] / height, rel_tol=_ASPECT_TOLERANCE):
        raise InputError(
            f"its image is {size[0]} x {size[1]}, but its labels are for a page of "
            f"another shape, {width:g} x {height:g}"
        )
    return size


def _blocks(parent: Element, tags: Mapping[str, str]) -> Iterator[tuple[str, Outline]]:
    """Blocks without geometry, and the cells of a table, are left out."""
    for element in parent:
        kind = tag_name(element)
        if kind == "ComposedBlock" and element.get("TYPE", "").lower() == "table":
            kind = "Table"
        elif kind not in _BLOCKS:  # a margin, the print space or a group of blocks
            yield from _blocks(element, tags)
            continue
        name = next(filter(None, map(tags.get, element.get("TAGREFS", "").split())), kind)
        shape = element.find("{*}Shape/{*}Polygon")
        points = [] if shape is None else polygon(coordinates(shape.get("POINTS", "")))
        if len(points) < 6 and any(element.get(key) for key in _BOX):
            x, y, width, height = (number(element.get(key), f"a block's {key}") for key in _BOX)
            points = [x, y, x + width, y, x + width, y + height, x, y + height]
        if points:
            yield name, points
