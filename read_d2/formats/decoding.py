"""From a file to JSON values, XML elements or lines, within the limits on its size."""

import gc
import json
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 4 << 30
"""PubLayNet's training set has under half of this."""
MAX_PAGE_BYTES = 64 << 20
"""For XML and text files, which hold one page each."""

Element = Any  # lxml's, which ships no types


def load_json(file: Path) -> Any:
    return json.loads(_content(file, MAX_JSON_BYTES))


def load_lines(file: Path) -> list[str]:
    return _content(file, MAX_PAGE_BYTES).decode("utf-8-sig").splitlines()


def load_xml(file: Path) -> Element:
    """The root element. Nothing is fetched, and a file that has entities is refused."""
    from lxml import etree  # which commands that only write COCO start faster without

    parser = etree.XMLParser(
        resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True
    )
    try:
        root = etree.fromstring(_content(file, MAX_PAGE_BYTES), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"not valid XML: {error.msg}") from error
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and (
        declarations.entities()
        or parser.error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY])
    ):
        raise ValueError("it has XML entities, which are never expanded: write their text out")
    return root


def tag_name(element: Element) -> str:
    """An element's name without its namespace; empty for a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def number(text: Any, what: str) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        raise ValueError(f"{what} is {'missing' if text is None else repr(text)}") from None


def side(text: Any, what: str) -> float:
    """A page's width or height: 0 if it is not stated, and an int if it is whole."""
    value = number(text or 0, what)
    return int(value) if value.is_integer() else value


def class_name(value: Any) -> str:
    name = "" if value is None else str(value).strip()
    if not name:
        raise ValueError("a class has no name")
    return name


def points(text: str) -> list[float]:
    """x, y, x, y and so on, from pairs that commas or spaces part."""
    values = [number(value, "a coordinate") for value in text.replace(",", " ").split()]
    if len(values) % 2:
        raise ValueError("a polygon has an odd number of coordinates")
    return values


@contextmanager
def without_collector() -> Iterator[None]:
    """Annotations have no cycles, and looking for them takes a quarter of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _content(file: Path, limit: int) -> bytes:
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("not a regular file")
    if (size := status.st_size) > limit:
        raise ValueError(f"it has {size:,} bytes, and the limit for its format is {limit:,}")
    return file.read_bytes()
