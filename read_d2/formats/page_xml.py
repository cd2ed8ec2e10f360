"""PAGE-XML. It is read in its schemas from 2010 to 2019, and written in the last."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

from lxml.builder import ElementMaker

from read_d2.formats.decoding import Element, coordinates, image_name, number, side, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import Outline, make_page, polygon
from read_d2.formats.xml_output import CREATOR, require_xml_names, write_xml, xml_blocks
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection, Layout

NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_E = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
_STRUCTURE = re.compile(r"\bstructure\s*\{([^{}]*)\}")
_TYPE = re.compile(r"(?:^|;)\s*type\s*:([^;]*)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# Transkribus needs these escaped. eScriptorium shows escapes as they are, so inner spaces stay.
_RESERVED = re.compile(r"[\\{}:;]|[^\S ]|^ | $")


def parse(root: Element, source: Path, images: ImageFinder) -> Collection:
    """The file's one page. The cells of a table, and regions without points, are left out."""
    page = root.find("{*}Page")
    if page is None:
        raise InputError("it has no Page element")
    width, height = (side(page.get(key), key) for key in ("imageWidth", "imageHeight"))
    transkribus = root.find("{*}Metadata/{*}TranskribusMetadata")
    document = "" if transkribus is None else transkribus.get("docId", "")
    image = image_name(page.get("imageFilename"))
    return make_page(source, image, (width, height), list(_regions(page)), images, document)


def _regions(parent: Element) -> Iterator[tuple[str, Outline]]:
    for element in parent:
        kind = tag_name(element)
        if not kind.endswith("Region"):
            continue
        if outline := polygon(_points(element.find("{*}Coords"))):
            yield _class_name(element, kind), outline
        if kind != "TableRegion":
            yield from _regions(element)


def _points(coords: Element) -> list[float]:
    if coords is None:
        return []
    return coordinates(coords.get("points", "")) or [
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


def write_page(page: Layout, classes: Sequence[str], path: Path) -> None:
    """Write one page with its scores and texts. The order of its boxes is the reading order.

    Every block is a ``TextRegion`` without a ``type``, and has its class in ``custom``. That is
    the one form in which eScriptorium imports a block of any class.
    """
    require_xml_names(path, [page.file_name, *classes])
    regions = []
    for index, ((x0, y0, x1, y1), label, text) in enumerate(xml_blocks(page)):
        name = _RESERVED.sub(lambda match: f"\\u{ord(match[0]):04x}", classes[label])
        coords = _E.Coords(points=f"{x0},{y0} {x1},{y0} {x1},{y1} {x0},{y1}")
        if page.scores is not None:
            coords.set("conf", f"{page.scores[index]:.4f}")
        custom = f"readingOrder {{index:{index};}} structure {{type:{name};}}"
        content = [_E.TextEquiv(_E.Unicode(text))] if text else []
        regions.append(_E.TextRegion(coords, *content, id=f"r{index}", custom=custom))
    references = [_E.RegionRefIndexed(index=str(i), regionRef=f"r{i}") for i in range(len(page))]
    order = [_E.ReadingOrder(_E.OrderedGroup(*references, id="order"))] if references else []
    size = {"imageWidth": str(round(page.width)), "imageHeight": str(round(page.height))}
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    root = _E.PcGts(
        _E.Metadata(_E.Creator(CREATOR), _E.Created(now), _E.LastChange(now)),
        _E.Page(*order, *regions, imageFilename=page.file_name, **size),
    )
    write_xml(root, f"{NAMESPACE}/pagecontent.xsd", path)
