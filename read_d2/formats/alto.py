"""ALTO. It is read in its versions 1 to 4, and written in 4.2."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lxml.builder import ElementMaker

from read_d2.formats.decoding import Element, coordinates, image_name, number, side, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import Outline, bounds, make_page, polygon, scaled
from read_d2.formats.xml_output import CREATOR, require_xml_names, write_xml, xml_blocks
from read_d2.pages.errors import InputError, MissingImageError
from read_d2.pages.layout import Collection, Layout, merge

NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"
_E = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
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
    """Blocks with geometry, and groups of them that have a tag. A table's cells are left out."""
    for element in parent:
        kind = tag_name(element)
        name = next(filter(None, map(tags.get, element.get("TAGREFS", "").split())), "")
        if kind in _BLOCKS:
            if outline := _outline(element):
                yield name or kind, outline
            continue
        inner = list(_blocks(element, tags))  # of a margin, the print space or a group
        is_table = "table" in (element.get("TYPE", "").lower(), name.lower())
        if kind == "ComposedBlock" and (name or is_table):
            points = [value for _, outline in inner for value in outline]
            if outline := _outline(element) or (points and bounds(points)):
                yield name or "Table", outline
        yield from () if kind == "ComposedBlock" and is_table else inner


def _outline(block: Element) -> Outline:
    shape = block.find("{*}Shape/{*}Polygon")
    points = [] if shape is None else polygon(coordinates(shape.get("POINTS", "")))
    if len(points) < 6 and any(block.get(key) for key in _BOX):
        x, y, width, height = (number(block.get(key), f"a block's {key}") for key in _BOX)
        return [x, y, x + width, y, x + width, y + height, x, y + height]
    return points


def write_alto(page: Layout, classes: Sequence[str], path: Path) -> None:
    """Write one page with its texts, in the order of its boxes. ALTO has no place for scores.

    Every block is a ``TextBlock`` with its class as a tag, since eScriptorium imports no other.
    We know no lines, so a block's text is one ``TextLine`` that fills it.
    """
    require_xml_names(path, [page.file_name, *classes])
    blocks = []
    for index, ((x0, y0, x1, y1), label, text) in enumerate(xml_blocks(page)):
        box = dict(zip(_BOX, map(str, (x0, y0, x1 - x0, y1 - y0)), strict=True))
        shape = _E.Shape(_E.Polygon(POINTS=f"{x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1}"))
        lines = [_E.TextLine(_E.String(box, CONTENT=text), box, ID=f"l{index}")] if text else []
        blocks.append(_E.TextBlock(shape, *lines, box, ID=f"r{index}", TAGREFS=f"class{label}"))
    size = {"WIDTH": str(round(page.width)), "HEIGHT": str(round(page.height))}
    space = _E.PrintSpace(*blocks, size, HPOS="0", VPOS="0")
    root = _E.alto(
        _E.Description(
            _E.MeasurementUnit("pixel"),
            _E.sourceImageInformation(_E.fileName(page.file_name)),
            _E.Processing(_E.processingSoftware(_E.softwareName(CREATOR)), ID="layout"),
        ),
        _E.Tags(*(_E.OtherTag(ID=f"class{n}", LABEL=name) for n, name in enumerate(classes))),
        _E.Layout(_E.Page(space, size, ID="page", PHYSICAL_IMG_NR="1")),
    )
    write_xml(root, "http://www.loc.gov/standards/alto/v4/alto-4-2.xsd", path)
