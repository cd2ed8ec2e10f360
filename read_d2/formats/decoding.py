"""From a file to JSON values, XML elements or lines, within the limits on its size."""

import json
import stat
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from lxml import etree

from read_d2.pages.errors import InputError

MAX_JSON_BYTES = 4 << 30
"""PubLayNet's training set has under half of this."""
MAX_PAGE_BYTES = 64 << 20
"""For XML and text files, which hold one page each."""

Element = Any  # lxml's, which ships no types
T = TypeVar("T")


def load_json(file: Path) -> Any:
    content = _content(file, MAX_JSON_BYTES)
    try:
        return json.loads(content)
    except (RecursionError, ValueError) as error:
        raise InputError(f"not valid JSON: {error}") from error


def load_lines(file: Path) -> list[str]:
    try:
        return _content(file, MAX_PAGE_BYTES).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 text; save it as that (see byte {error.start})") from error


def load_xml(file: Path) -> Element:
    """The root element. Nothing is fetched, and a file that has entities is refused."""
    parser = etree.XMLParser(
        resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True
    )
    try:
        root = etree.fromstring(_content(file, MAX_PAGE_BYTES), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"not valid XML: {error.msg}") from error
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and (
        declarations.entities()
        or parser.error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY])
    ):
        raise InputError("it has XML entities, which are never expanded: write their text out")
    return root


def typed(value: Any, kind: type[T], what: str) -> T:
    """Decoded JSON as ``kind``; or an error that says where it is not ``what``."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not {what}: {error}") from error


def tag_name(element: Element) -> str:
    """An element's name without its namespace; empty for a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def number(text: Any, what: str) -> float:
    try:
        return float(text)
    except (OverflowError, TypeError, ValueError):
        raise InputError(f"{what} is {'missing' if text is None else repr(text)}") from None


def side(text: Any, what: str) -> float:
    """A page's width or height: 0 if it is not stated, and an int if it is whole."""
    value = number(text or 0, what)
    return int(value) if value.is_integer() else value


def coordinates(text: str) -> list[float]:
    """The numbers that commas or spaces part."""
    return [number(value, "a coordinate") for value in text.replace(",", " ").split()]


def class_name(value: Any) -> str:
    name = "" if value is None else str(value).strip()
    if not name:
        raise InputError("a class has no name")
    return name


def image_name(value: Any) -> str:
    """The path of an image, with forward slashes; empty if it is not stated."""
    return str(value or "").strip().replace("\\", "/")


def _content(file: Path, limit: int) -> bytes:
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("not a regular file")
    if (size := status.st_size) > limit:
        raise InputError(f"it has {size:,} bytes, and the limit for its format is {limit:,}")
    return file.read_bytes()
