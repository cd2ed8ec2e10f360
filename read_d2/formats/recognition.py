"""Telling the format of a file, or of the files in a folder, and calling its reader."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from read_d2.formats.alto import parse_alto
from read_d2.formats.coco import parse_coco
from read_d2.formats.decoding import load_json, load_xml, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import annotation_files
from read_d2.formats.label_studio import is_label_studio, parse_label_studio
from read_d2.formats.page_regions import parse_page
from read_d2.formats.pages import Page
from read_d2.formats.problems import Problems
from read_d2.formats.voc import parse_voc
from read_d2.formats.yolo import looks_like_labels, read_yolo

FORMATS = "COCO, PAGE-XML, ALTO, Pascal VOC, YOLO or Label Studio"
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
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    for file in files:
        with problems.noting(file):
            if not file.is_file():
                raise ValueError("not a regular file")
            if file.suffix.lower() == ".xml":
                _read_xml(file, formats)
            elif file.suffix.lower() == ".json":
                _read_json(file, formats, problems, surely=not is_folder)
    texts = [file for file in texts if file.is_file()]
    if texts and (not is_folder or any(map(looks_like_labels, texts))):
        pages, classes = read_yolo(path, texts, finder, problems)
        formats["YOLO"] = Found([page.source for page in pages] or texts, pages, list(classes))
    if "ALTO" in formats and "PAGE-XML" in formats:  # Transkribus exports a page in both.
        stems = {file.stem for file in formats["PAGE-XML"].files}
        if all(file.stem in stems for file in formats["ALTO"].files):
            del formats["ALTO"]
    if len(formats) > 1:
        examples = " and ".join(f"{name} ({found.files[0]})" for name, found in formats.items())
        raise ValueError(f"it holds {examples}: name a file or a folder of one format")
    if not formats and len(problems) == known:
        what = "it holds no file of" if is_folder else "not a .json, .xml or .txt file of"
        raise ValueError(f"{what} {FORMATS}")
    return next(iter(formats.values()), Found())


def _read_xml(file: Path, formats: dict[str, Found]) -> None:
    root = load_xml(file)
    if tag_name(root) in _XML_ROOTS:
        name, parse = _XML_ROOTS[tag_name(root)]
        formats[name].files.append(file)
        formats[name].pages += parse(root, file)


def _read_json(file: Path, formats: dict[str, Found], problems: Problems, surely: bool) -> None:
    data = load_json(file)
    if is_label_studio(data):
        formats["Label Studio"].files.append(file)
        formats["Label Studio"].pages += parse_label_studio(data, file, problems)
    elif isinstance(data, dict) and (surely or "images" in data or "annotations" in data):
        formats["COCO"].files.append(file)
        pages, classes = parse_coco(data, file, problems)
        formats["COCO"].pages += pages
        formats["COCO"].classes += classes
