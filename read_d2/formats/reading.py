"""Reading a file or a folder: telling its format, calling that reader, and joining the pages."""

import gc
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from read_d2.formats import alto, coco, label_studio, page_xml, voc, yolo
from read_d2.formats.classes import NO_CHANGES, ClassChanges
from read_d2.formats.decoding import load_json, load_xml, tag_name
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import annotation_files, dataset_path, folder_document, name_document
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.layout import Collection, merge

FORMATS = "COCO, PAGE-XML, ALTO, Pascal VOC, YOLO or Label Studio"
_DECODERS = {".json": load_json, ".xml": load_xml}
_XML_ROOTS = {"PcGts": "PAGE-XML", "alto": "ALTO", "annotation": "Pascal VOC"}
_XML_READERS = {"PAGE-XML": page_xml.parse, "ALTO": alto.parse, "Pascal VOC": voc.parse}
_JSON_READERS = {"COCO": coco.parse, "Label Studio": label_studio.parse}
_SEGMONTO_NUMBER = re.compile(r"(\w+Zone\b[^#]*)#\d+")  # as in MainZone:column#2
_NOTHING = Collection([], ())


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Annotations have no cycles, and looking for them takes a quarter of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def read_annotations(
    path: str | Path, changes: ClassChanges = NO_CHANGES, skip_missing: bool = False
) -> Collection:
    """Read a file or a folder of any format. Images are opened only if it has no size in pixels.

    Args:
        skip_missing: Leave out the pages that need their image and lack it.

    Raises:
        InputError: With all that is unreadable, or means more than one thing.
    """
    problems = Problems(skip_missing)
    collection = read_pages(Path(path), ImageFinder(), problems)
    problems.raise_any()
    changes.require_known(path, collection.classes)
    return changes.applied(collection)


def read_parts(path: str | Path) -> Iterator[Collection]:
    """Yield collections that together hold each page once. Only a large COCO file has several."""
    if coco.is_large(Path(path)):
        yield from coco.read_in_parts(Path(path))
    else:
        yield read_annotations(path)


@without_garbage_collection()
def read_pages(path: Path, images: ImageFinder, problems: Problems) -> Collection:
    """The readable pages of a file or a folder, each with an id and its document.

    Classes keep the order in which COCO or YOLO lists them, and are otherwise sorted.
    """
    with problems.noting(path):
        path = dataset_path(path)
        kind, files = _read_files(path, images, problems)
        parts, is_folder = list(files.values()), path.is_dir()
        met = {name for part in parts for name in part.classes}
        joined = _without_numbers(merge(parts, () if kind in ("COCO", "YOLO") else sorted(met)))
        document_of = cache(lambda folder: folder_document(Path(folder), path) if is_folder else "")
        pages = []
        for number, page in enumerate(joined.pages, 1):
            page_id = number if page.page_id is None or len(parts) > 1 else page.page_id
            document = page.document or name_document(page.file_name)
            document = document or document_of(os.path.dirname(page.source))
            unchanged = (page_id, document) == (page.page_id, page.document)
            pages.append(page if unchanged else replace(page, page_id=page_id, document=document))
        return Collection(pages, joined.classes)
    return _NOTHING


def _without_numbers(collection: Collection) -> Collection:
    """Merge SegmOnto's numbered zones. The number counts instances, and is no part of the class."""
    names = [m[1] if (m := _SEGMONTO_NUMBER.fullmatch(n)) else n for n in collection.classes]
    return collection.relabelled(names, list(dict.fromkeys(names)))


def _read_files(
    path: Path, images: ImageFinder, problems: Problems
) -> tuple[str, dict[Path, Collection]]:
    """The name of the format, and the pages of each of its files. Other files are passed over."""
    path.stat()
    is_folder, known = path.is_dir(), len(problems)
    files = annotation_files(path) if is_folder else [path]
    formats: dict[str, dict[Path, Collection]] = defaultdict(dict)
    broken = []
    for file in (file for file in files if file.suffix.lower() in _DECODERS):
        try:
            data = _DECODERS[file.suffix.lower()](file)
        except (InputError, OSError) as error:
            broken.append((file, error))
            continue
        if kind := _format_of(file, data, alone=not is_folder):
            formats[kind][file] = _NOTHING
            with problems.noting(file):
                if kind in _XML_READERS:
                    formats[kind][file] = _XML_READERS[kind](data, file, images)
                else:
                    formats[kind][file] = _JSON_READERS[kind](data, file, images, problems)
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    maybe_yolo = not formats or any(map(yolo.looks_like_labels, texts))
    if maybe_yolo and (labels := yolo.label_files(texts, images) if is_folder else texts):
        formats["YOLO"][labels[0]] = yolo.read(path, labels, images, problems)
    suffixes = {file.suffix.lower() for parts in formats.values() for file in parts}
    for file, failure in broken:  # A broken file matters if it may be one of the annotations.
        if not suffixes or file.suffix.lower() in suffixes:
            problems.add(file, failure)
    if "ALTO" in formats and "PAGE-XML" in formats:
        formats["PAGE-XML"] = _alto_with_page(formats.pop("ALTO"), formats["PAGE-XML"], path)
    if len(formats) > 1:
        examples = " and ".join(f"{kind} ({min(parts)})" for kind, parts in formats.items())
        raise InputError(f"it holds {examples}: name a file or a folder of one format")
    if not formats and len(problems) == known:
        what = "it holds no file of" if is_folder else "not a .json, .xml or .txt file of"
        raise InputError(f"{what} {FORMATS}")
    return next(iter(formats.items()), ("", {}))


def _alto_with_page(
    in_alto: dict[Path, Collection], in_page: dict[Path, Collection], root: Path
) -> dict[Path, Collection]:
    """The files of both formats. Transkribus exports a whole document in both: its PAGE counts."""
    documents = {file: folder_document(file.parent, root) for file in [*in_alto, *in_page]}
    twins = {(documents[file], file.stem) for file in in_page}
    own = {documents[file] for file in in_alto if (documents[file], file.stem) not in twins}
    files = in_page | {file: pages for file, pages in in_alto.items() if documents[file] in own}
    return {file: files[file] for file in sorted(files)}


def _format_of(file: Path, data: Any, alone: bool) -> str | None:
    """The format of a decoded file. A JSON object that is named ``alone`` is held to be COCO."""
    if file.suffix.lower() == ".xml":
        return _XML_ROOTS.get(tag_name(data))
    if label_studio.is_export(data):
        return "Label Studio"
    is_coco = isinstance(data, dict) and (alone or "images" in data or "annotations" in data)
    return "COCO" if is_coco else None
