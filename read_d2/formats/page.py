"""PAGE-XML, in its schema of 2019."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Layout, class_key

NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_E = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})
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


def write_page(
    page: Layout, classes: Sequence[str], path: Path, scores: Sequence[float] | None = None
) -> None:
    """Write one page, with the order of its boxes as the reading order."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    try:
        regions = [
            _region(index, box, classes[label], scores[index] if scores else None)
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
