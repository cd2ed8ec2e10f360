"""YOLO: a text file for each image, and the class names in a file nearby."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from read_d2.formats.decoding import load_lines, number
from read_d2.formats.finder import ImageFinder
from read_d2.formats.folders import YAML_SUFFIXES, is_structural
from read_d2.formats.outlines import Outline, make_page, scaled
from read_d2.pages.errors import InputError, MissingImageError, Problems
from read_d2.pages.layout import Collection, merge

MAX_YAML_BYTES = 1 << 20
_NAME_FILES = (*YAML_SUFFIXES, ".names", "_darknet.labels")
_ROW = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+(?:\.0*)?(?:[ \t]+-?(?:\d?\.[-+\deE]+|[01]\b)){4}")
_KEY_POINTS = "; if they are key points, state kpt_shape in data.yaml"
_SLACK = 0.5  # Shares of the page may stray so far from 0..1.


def looks_like_labels(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as text:
        return bool(_ROW.match(text.read(256)))


def label_files(texts: Sequence[Path], images: ImageFinder) -> list[Path]:
    """Those of a folder's text files that are not notes, or lists of images or classes."""

    def has_image(file: Path) -> bool:
        try:
            return bool(images.find(str(file), file.stem))
        except InputError as error:
            return not isinstance(error, MissingImageError)

    return [file for file in texts if has_image(file) or looks_like_labels(file)]


def read(path: Path, files: Sequence[Path], images: ImageFinder, problems: Problems) -> Collection:
    """The pages of the label files at or under ``path``, in the pixels of their images."""
    is_folder = path.is_dir()
    top = _dataset_folder(path.absolute() if is_folder else path.absolute().parent)

    @cache
    def settings_for(folder: Path) -> dict[str, Any]:
        """What the files in a folder of labels say, or else those above it in the dataset."""
        above = settings_for(folder.parent) if top in folder.parents else {}
        return above | _settings(folder, problems)

    pages, listed, labelled = [], dict[tuple[str, ...], None](), dict[str, Path]()
    for file in files:
        with problems.noting(file):
            labelled[image := images.find(str(file), file.stem)] = file
            size = images.size(image)
            settings = settings_for(file.parent.absolute())
            listed[names := settings.get("names", ())] = None
            end = 5 if settings.get("kpt_shape") else None  # Key points follow the box.
            rows = [(i, line.split()[:end]) for i, line in enumerate(load_lines(file), 1)]
            regions = [_region(f"line {i}", row, names, size) for i, row in rows if row]
            pages.append(make_page(file, os.path.basename(image), size, regions, images))
    for file, image in _unlabelled(labelled, images, problems) if is_folder else ():
        with problems.noting(file):
            pages.append(make_page(file, image, (0, 0), [], images))
    numbers = sorted({name for page in pages for name in page.classes}, key=lambda n: (len(n), n))
    return merge(pages, [*(name for names in listed for name in names), *numbers])


def _region(
    line: str, row: list[str], names: Sequence[str], size: tuple[int, int]
) -> tuple[str, Outline]:
    label, *values = (number(value, f"a value in {line}") for value in row)
    if not (label.is_integer() and label >= 0):
        raise InputError(f"{line} starts with {row[0]!r}, not with the number of a class")
    if names and label >= len(names):
        raise InputError(f"{line} has the class {row[0]}, but only {len(names)} are named")
    name = names[int(label)] if names else str(int(label))
    if len(values) == 5:  # with a confidence, or the number of a track
        values.pop()
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"{line} has {len(row)} values, neither a box nor a polygon{_KEY_POINTS}")
    if max(values) > 1 + _SLACK or min(values) < -_SLACK:
        cause = f"{line} has coordinates beyond 0..1, but YOLO's are shares of the page"
        raise InputError(cause + _KEY_POINTS * (len(values) > 4))
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return name, scaled(values, *size)


def _unlabelled(
    labelled: dict[str, Path], images: ImageFinder, problems: Problems
) -> Iterator[tuple[Path, str]]:
    """The absent label file and the name of each image that is an empty page, as in Ultralytics.

    Where most images have none, or labels lie beside their images, they are unfinished work.
    """
    for folder, file in {os.path.dirname(image): f for image, f in labelled.items()}.items():
        beside = images.images_in(folder)
        bare = [os.path.basename(image) for image in beside if image not in labelled]
        if 2 * len(bare) <= len(beside) and not file.parent.samefile(folder):
            yield from ((file.with_name(name).with_suffix(".txt"), name) for name in bare)
            continue
        for name in bare:
            cause = "it has no label file: add an empty one if the page is empty, or move it away"
            problems.add(folder, cause, name)


def _dataset_folder(folder: Path) -> Path:
    """The highest folder that this one may be a part of. Unrelated sets often share a data/."""
    while (is_part := is_structural(folder.name)) or is_structural(folder.parent.name):
        folder = folder.parent
        if folder.name.lower() == "data" and not is_part:
            break
    return folder


def _settings(folder: Path, problems: Problems) -> dict[str, Any]:
    """The ``names`` and ``kpt_shape`` in a folder's files, as far as they state them."""
    settings, lists = dict[str, Any](), {}
    for name in sorted(os.listdir(folder)):
        lower = name.lower()
        if name[0] != "." and (lower == "classes.txt" or lower.endswith(_NAME_FILES)):
            with problems.noting(folder / name):
                stated = _stated(folder / name)
                if stated.get("kpt_shape"):
                    settings["kpt_shape"] = stated["kpt_shape"]
                if names := _class_names(stated.get("names", [])):
                    settings["names"], lists[names] = names, name
    if len(lists) > 1:
        problems.add(folder, f"the files {list(lists.values())} list different classes")
    return settings


def _stated(file: Path) -> dict[str, Any]:
    text = "\n".join(load_lines(file))
    if file.suffix.lower() not in YAML_SUFFIXES:
        return {"names": [line.strip() for line in text.rstrip().splitlines()]}
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"it is longer than the limit of {MAX_YAML_BYTES:,} bytes")
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # As strings: a class may be "no" or "1.10".
    except (RecursionError, yaml.YAMLError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _class_names(names: Any) -> tuple[str, ...]:
    if isinstance(names, dict):
        names = [names.get(str(index), "") for index in range(len(names))]
    if not (isinstance(names, list) and all(name and isinstance(name, str) for name in names)):
        raise InputError("its class names do not count up from 0 without a gap or a blank line")
    return tuple(names)
