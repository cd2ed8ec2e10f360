"""What the writers of PAGE-XML and ALTO share."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from read_d2.formats.decoding import Element
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Layout

CREATOR = "GraphKD-D2"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def require_xml_names(path: Path, names: Sequence[str]) -> None:
    """Refuse names of images or classes that XML cannot hold."""
    for name in filter(_NOT_IN_XML.search, names):
        raise InputError(f"{path}: the name {name!r} has characters that XML cannot hold")


def xml_blocks(page: Layout) -> Iterator[tuple[list[int], int, str]]:
    """Each block's corners in whole pixels, its label, and its text as far as XML can hold it."""
    boxes = page.boxes.round().clip(min=0).astype(int).tolist()
    texts = (_NOT_IN_XML.sub("\ufffd", text) for text in page.texts or [""] * len(page))
    return zip(boxes, page.labels.tolist(), texts, strict=True)


def write_xml(root: Element, schema: str, path: Path) -> None:
    """Write a document with the address of its schema, without which eScriptorium refuses it."""
    location = f"{root.nsmap[None]} {schema}"
    root.set("{http://www.w3.org/2001/XMLSchema-instance}schemaLocation", location)
    with atomic_write(path) as file:
        file.write(etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True))
