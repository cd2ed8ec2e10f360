"""Telling the format of a file, or of the files in a folder, and calling its reader."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from read_d2.formats.alto import parse_alto
from read_d2.formats.coco import parse_coco
from read_d2.formats.decoding import Element, load_json, load_xml, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import annotation_files, folder_document
from read_d2.formats.label_studio import is_label_studio, parse_label_studio
from read_d2.formats.page_regions import parse_page
from read_d2.formats.pages import Page
from read_d2.formats.problems import Problems
from read_d2.formats.voc import parse_voc
from read_d2.formats.yolo import looks_like_labels, read_yolo

FORMATS = "COCO, PAGE-XML, ALTO, Pascal VOC, YOLO or Label Studio"
_DECODERS = {".json": load_json, ".xml": load_xml}
_XML_ROOTS = {
    "PcGts": ("PAGE-XML", parse_page),
    "alto": ("ALTO", parse_alto),
    "annotation": ("Pascal VOC", parse_voc),
}


@dataclass
class Found:
    """The files of one format, their sound pages, and the classes that they list."""

    files: list[Path] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)


def read_pages(path: Path, finder: ImageFinder, problems: Problems) -> Found:
    """Read a file, or the annotation files of a folder. Other files in a folder are passed over."""
    path.stat()
    is_folder, known = path.is_dir(), len(problems)
    files = annotation_files(path) if is_folder else [path]
    formats: dict[str, Found] = defaultdict(Found)
    undecoded = []
    for file in files:
        suffix, decoded = file.suffix.lower(), None
        if suffix in _DECODERS:
            try:
                decoded = _DECODERS[suffix](file)
            except (OSError, RecursionError, ValueError) as error:
                undecoded.append((file, error))
        with problems.noting(file):
            if decoded is not None and suffix == ".xml":
                _read_xml(decoded, file, formats)
            elif decoded is not None:
                _read_json(decoded, file, formats, problems, surely=not is_folder)
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    if not formats or any(map(looks_like_labels, texts)):
        yolo = Found(*read_yolo(path, texts, finder, problems))
        if yolo.files:
            formats["YOLO"] = yolo
    # A broken file matters if it may be one of the annotations.
    suffixes = {found.files[0].suffix.lower() for found in formats.values()}
    for file, failure in undecoded:
        if not suffixes or file.suffix.lower() in suffixes:
            problems.add_error(file, failure)
    if "ALTO" in formats and "PAGE-XML" in formats:  # Transkribus exports a page in both.
        alto, page = (
            {(folder_document(file.parent, path), file.stem) for file in formats[name].files}
            for name in ("ALTO", "PAGE-XML")
        )
        if alto <= page:
            del formats["ALTO"]
    if len(formats) > 1:
        examples = " and ".join(f"{name} ({found.files[0]})" for name, found in formats.items())
        raise ValueError(f"it holds {examples}: name a file or a folder of one format")
    if not formats and len(problems) == known:
        what = "it holds no file of" if is_folder else "not a .json, .xml or .txt file of"
        raise ValueError(f"{what} {FORMATS}")
    return next(iter(formats.values()), Found())


def _read_xml(root: Element, file: Path, formats: dict[str, Found]) -> None:
    if tag_name(root) in _XML_ROOTS:
        name, parse = _XML_ROOTS[tag_name(root)]
        formats[name].files.append(file)
        formats[name].pages += parse(root, file)


def _read_json(
    data: Any, file: Path, formats: dict[str, Found], problems: Problems, surely: bool
) -> None:
    if is_label_studio(data):
        formats["Label Studio"].files.append(file)
        formats["Label Studio"].pages += parse_label_studio(data, file, problems)
    elif isinstance(data, dict) and (surely or "images" in data or "annotations" in data):
        formats["COCO"].files.append(file)
        pages, classes = parse_coco(data, file, problems)
        formats["COCO"].pages += pages
        formats["COCO"].classes += classes
