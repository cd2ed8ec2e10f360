"""PAGE-XML. It is read in its schemas from 2010 to 2019, and written in the last."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from read_d2.formats.decoding import Element, coordinates, image_name, number, side, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import Outline, make_page, polygon
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout, class_key

NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_E = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
_STRUCTURE = re.compile(r"\bstructure\s*\{([^{}]*)\}")
_TYPE = re.compile(r"(?:^|;)\s*type\s*:([^;]*)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
# By class name in lower-case letters. Any other class is a CustomRegion.
_REGIONS = {
    "TableRegion": ("table",),
    "ImageRegion": ("picture", "figure", "image"),
    "MathsRegion": ("formula", "equation"),
}
_TEXT_TYPES = {
    "paragraph": ("text", "paragraph"),
    "heading": ("title", "sectionheader", "heading"),
    "caption": ("caption",),
    "footnote": ("footnote",),
    "header": ("pageheader", "header"),
    "footer": ("pagefooter", "footer"),
    "page-number": ("pagenumber",),
    "other": ("list", "listitem"),
}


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
    """Write one page, with the order of its boxes as the reading order."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    try:
        regions = [
            _region(index, box, classes[label], None if page.scores is None else page.scores[index])
            for index, (box, label) in enumerate(zip(page.boxes.tolist(), page.labels, strict=True))
        ]
        references = [
            _E.RegionRefIndexed(index=str(i), regionRef=f"r{i}") for i in range(len(page))
        ]
        order = [_E.ReadingOrder(_E.OrderedGroup(*references, id="order"))] if references else []
        size = {"imageWidth": str(round(page.width)), "imageHeight": str(round(page.height))}
        root = _E.PcGts(
            _E.Metadata(_E.Creator("GraphKD-D2"), _E.Created(now), _E.LastChange(now)),
            _E.Page(*order, *regions, imageFilename=page.file_name, **size),
        )
    except ValueError as error:
        raise InputError(f"{path}: a name has characters that XML cannot hold: {error}") from error
    with atomic_write(path) as file:
        file.write(etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True))


def _region(index: int, box: list[float], name: str, score: float | None) -> etree._Element:
    key = class_key(name)
    tag = next((tag for tag, names in _REGIONS.items() if key in names), None)
    kind = next((kind for kind, names in _TEXT_TYPES.items() if key in names), None)
    x0, y0, x1, y1 = (max(round(value), 0) for value in box)
    confidence = {} if score is None else {"conf": f"{score:.4f}"}
    coords = _E.Coords(points=f"{x0},{y0} {x1},{y0} {x1},{y1} {x0},{y1}", **confidence)
    # The class name itself, where Transkribus and eScriptorium look for it, in their escapes.
    escaped = re.sub(r"[\\{}:;\s]", lambda match: f"\\u{ord(match[0]):04x}", name)
    common = {"id": f"r{index}", "custom": f"structure {{type:{escaped};}}"}
    if tag:
        return _E(tag, coords, **common)
    return _E("TextRegion" if kind else "CustomRegion", coords, type=kind or name, **common)
