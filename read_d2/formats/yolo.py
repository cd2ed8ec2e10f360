"""Reading YOLO: a text file for each image, and the class names in a file nearby."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from read_d2.formats.decoding import load_lines, number
from read_d2.formats.finder import ImageFinder, MissingImageError
from read_d2.formats.folders import YAML_SUFFIXES, is_structural
from read_d2.formats.pages import Page, Region, Unit, make_page
from read_d2.formats.problems import Problems

MAX_YAML_BYTES = 1 << 20
_NAME_FILES = (*YAML_SUFFIXES, ".names", "_darknet.labels")
_ROW = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+(?:\.0*)?(?:[ \t]+-?(?:\d?\.[-+\deE]+|[01]\b)){4}")
_SLACK = 0.5  # Shares of the page may stray so far from 0..1.


def looks_like_labels(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as text:
        return bool(_ROW.match(text.read(256)))


def read_yolo(
    path: Path, files: Sequence[Path], finder: ImageFinder, problems: Problems
) -> tuple[list[Path], list[Page], list[str]]:
    """Which of some text files are labels, their pages, and the listed classes."""
    is_folder = path.is_dir()
    top = _dataset_folder(path.absolute() if is_folder else path.absolute().parent)

    @cache
    def names_for(folder: Path) -> tuple[str, ...]:
        """The names listed nearest to a folder of labels, within the dataset; or none."""
        is_inner = top in folder.parents
        return _class_names(folder, problems) or (names_for(folder.parent) if is_inner else ())

    labels, pages, classes = [], [], dict[tuple[str, ...], None]()
    images: dict[str, Path] = {}
    for file in files:
        with problems.noting(file):
            try:
                images[finder.find(file, file.stem)] = file
            except MissingImageError:
                if is_folder and not looks_like_labels(file):
                    continue  # a list of images or classes, or a note
            labels.append(file)
            names = names_for(file.parent.absolute())
            classes[names] = None
            rows = [(i, line.split()) for i, line in enumerate(load_lines(file), 1)]
            regions = [_region(f"line {i}", row, names) for i, row in rows if row]
            pages.append(make_page(file, file.stem, (1, 1), regions, Unit.SHARE))
    if is_folder:
        pages += _background(images, finder, problems)
    return labels, pages, [name for names in classes for name in names]


def _region(line: str, row: list[str], names: Sequence[str]) -> Region:
    label, *values = (number(value, f"a value in {line}") for value in row)
    if not (label.is_integer() and label >= 0):
        raise ValueError(f"{line} starts with {row[0]!r}, not with the number of a class")
    if names and label >= len(names):
        raise ValueError(f"{line} has the class {row[0]}, but only {len(names)} are named")
    name = names[int(label)] if names else str(int(label))
    if len(values) == 5:  # with a confidence, or the number of a track
        values.pop()
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{line} has {len(row)} values, which are neither a box nor a polygon")
    if max(values) > 1 + _SLACK or min(values) < -_SLACK:
        raise ValueError(f"{line} has coordinates beyond 0..1, but YOLO's are shares of the page")
    if len(values) > 4:
        return Region.around(name, values)
    x, y, width, height = values
    return Region(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def _background(labelled: dict[str, Path], finder: ImageFinder, problems: Problems) -> list[Page]:
    """Images without a label file: empty pages to Ultralytics, but elsewhere work not yet done."""
    pages = []
    for folder, file in {os.path.dirname(image): f for image, f in labelled.items()}.items():
        images = finder.images_in(folder)
        bare = [os.path.basename(image) for image in images if image not in labelled]
        if 2 * len(bare) <= len(images) and not file.parent.samefile(folder):
            sources = (file.with_name(name).with_suffix(".txt") for name in bare)
            pages += [make_page(source, source.stem, (1, 1), [], Unit.SHARE) for source in sources]
            continue
        for name in bare:
            cause = "it has no label file: add an empty one if the page is empty, or move it away"
            problems.add(folder, cause, name)
    return pages


def _dataset_folder(folder: Path) -> Path:
    """The highest folder that this one may be a part of. Unrelated sets often share a data/."""
    while (is_part := is_structural(folder.name)) or is_structural(folder.parent.name):
        folder = folder.parent
        if folder.name.lower() == "data" and not is_part:
            break
    return folder


def _class_names(folder: Path, problems: Problems) -> tuple[str, ...]:
    lists = {}
    for name in sorted(os.listdir(folder)):
        lower = name.lower()
        if name[0] != "." and (lower == "classes.txt" or lower.endswith(_NAME_FILES)):
            with problems.noting(folder / name):
                if names := _listed_names(folder / name):
                    lists[names] = name
    if len(lists) > 1:
        problems.add(folder, f"the files {list(lists.values())} list different classes")
    return next(iter(lists), ())


def _listed_names(file: Path) -> tuple[str, ...]:
    import yaml  # which the other formats start faster without

    text = "\n".join(load_lines(file))
    if file.suffix.lower() not in YAML_SUFFIXES:
        names = [line.strip() for line in text.rstrip().splitlines()]
    elif len(text) > MAX_YAML_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_YAML_BYTES:,} bytes")
    else:
        try:
            # As strings: a class may be called "no" or "1.10".
            settings = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from error
        names = settings.get("names", []) if isinstance(settings, dict) else []
        if isinstance(names, dict):
            names = [names.get(str(index), "") for index in range(len(names))]
    if not (isinstance(names, list) and all(name and isinstance(name, str) for name in names)):
        raise ValueError("its class names do not count up from 0 without a gap or a blank line")
    return tuple(names)
