"""Label Studio: reading its JSON and JSON-MIN exports, and writing tasks with predictions."""

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote

from msgspec import Struct

from read_d2.formats.decoding import class_name, image_name, number, side, typed
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import Outline, bounds, make_page, polygon, scaled, turned
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.files import atomic_write
from read_d2.pages.images import IMAGE_SUFFIXES
from read_d2.pages.layout import Collection, Layout, merge

Entry = dict[str, Any]
# An export always has one of the first two, so only tasks for import are read by their predictions.
_PASS_KEYS = ("annotations", "completions", "predictions")
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "points")
_UNREAD = {"rle": "brush masks", "imageDataURL": "bitmasks", "vertices": "vectors"}
_ELLIPSE_POINTS = 32
_HOST = re.compile(r"^[\w-]+://[^/]*")


class _Result(Struct):
    """What one control says of a region. The results of one region share its id."""

    value: Entry | None = None
    id: str | int | None = None
    from_name: str | None = None
    original_width: Any = None
    original_height: Any = None
    item_index: int | None = None  # which image of a task that has several


class _Annotation(Struct):
    """One person's pass over a task."""

    result: list[_Result]
    was_cancelled: Any = False
    skipped: Any = False
    ground_truth: Any = False
    updated_at: str | None = None


class _Task(Struct):
    data: Entry
    annotations: list[_Annotation]


def is_export(data: Any) -> bool:
    """Whether decoded JSON is a task or a list of tasks."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and (
        "annotation_id" in first or ("data" in first and any(key in first for key in _PASS_KEYS))
    )


def parse(data: Any, source: Path, images: ImageFinder, problems: Problems) -> Collection:
    """The pages of each task that someone has annotated: its ground truth, or its last pass."""
    rows = typed(data if isinstance(data, list) else [data], list[Entry], "a list of tasks")
    drawn, pages = [], []
    for row in _regrouped(rows) if "annotation_id" in rows[0] else rows:
        with problems.noting(source, where := f"of task {row.get('id')}"):
            listed: Any = next((row[key] for key in _PASS_KEYS if key in row), [])
            task = typed({**row, "annotations": listed}, _Task, "a task")
            if passes := [p for p in task.annotations if not (p.was_cancelled or p.skipped)]:
                best = max(passes[::-1], key=lambda p: (bool(p.ground_truth), p.updated_at or ""))
                for image, results in _by_image(_images(task.data), best.result):
                    drawn.append((where, image, _size(results), _shapes(results)))
    # A bare Rectangle or Polygon control never has a label, and stands for one class.
    labelled = {s.from_name for *_, shapes in drawn for s, names in shapes if names is not None}
    for where, image, size, shapes in drawn:
        with problems.noting(source, where):
            size, regions = size or images.size_for(str(source), image), []
            for shape, labels in shapes:
                names = list(labels or ()) if shape.from_name in labelled else [shape.from_name]
                if len(names) != 1:
                    raise InputError(f"a region has {len(names)} labels, not one")
                regions.append((class_name(names[0]), _outline(shape.value or {}, *size)))
            pages.append(make_page(source, image, size, regions, images))
    return merge(pages)


def _regrouped(rows: list[Entry]) -> list[Entry]:
    """JSON-MIN has a row for each pass, with the task's data and the regions side by side."""
    tasks: dict[str, Entry] = {}
    for row in rows:
        result, seen = [], Counter[tuple[str, str]]()
        for control, values in row.items():
            for value in values if isinstance(values, list) else ():
                if isinstance(value, dict):
                    # With one control for a shape and one for its label, both list its geometry.
                    geometry = str([*map(value.get, _GEOMETRY)])
                    seen[control, geometry] += 1
                    region = f"{geometry} {seen[control, geometry]}"
                    result.append({**value, "value": value, "from_name": control, "id": region})
        _refuse_loose_choices(row, result)
        task = tasks.setdefault(str(row.get("id", len(tasks))), {"data": row, "annotations": []})
        task["id"] = row.get("id")
        if row.get("annotation_id"):
            task["annotations"].append({**row, "result": result})
    return list(tasks.values())


def _refuse_loose_choices(row: Entry, results: list[Entry]) -> None:
    """JSON-MIN lists the choices of unlabelled boxes apart, without saying which is whose."""
    shapes = [result for result in results if "original_width" in result]
    if len(shapes) > 1 and not any(shape.keys() & _LABEL_KEYS for shape in shapes):
        for key, values in row.items():
            if isinstance(values, list) and [*map(type, values)] == [str] * len(shapes):
                raise InputError(f"JSON-MIN does not say which box has which {key!r}: export JSON")


def _images(data: Entry) -> list[str]:
    """The paths in the task's one URL of an image, or its one list of them. None is fetched."""
    fields = {}
    for key, value in data.items():
        urls = value if isinstance(value, list) else [value]
        if urls and all(isinstance(url, str) for url in urls):
            fields[key] = tuple(map(_path_in, urls))
    found = {paths for paths in fields.values() if paths[0].lower().endswith(IMAGE_SUFFIXES)}
    if len(found) > 1 or not (found or "image" in fields):
        raise InputError(f"{len(found)} fields of its data name images, not one")
    return list(found.pop() if found else fields["image"])


def _path_in(url: str) -> str:
    path, _, query = _HOST.sub("", url).partition("?")
    return image_name(parse_qs(query).get("d", [unquote(path)])[0])


def _by_image(images: list[str], results: list[_Result]) -> list[tuple[str, list[_Result]]]:
    if len(images) == 1:
        return [(images[0], results)]
    groups: dict[int | None, list[_Result]] = {index: [] for index in range(len(images))}
    for result in results:
        if result.item_index in groups:
            groups[result.item_index].append(result)
        elif result.original_width:
            raise InputError("a region does not say which of its images it is on: export as JSON")
    return list(zip(images, groups.values(), strict=True))


def _shapes(results: list[_Result]) -> list[tuple[_Result, set[str | int] | None]]:
    """For each region its first result and its labels, or else its choices, or else None."""
    regions, labels, choices = dict[str | int, _Result](), defaultdict(set), defaultdict(set)
    for index, result in enumerate(results):
        value, region = result.value or {}, result.id or index
        for key in value.keys() & _UNREAD:
            raise InputError(f"it has {_UNREAD[key]}, which are not read: draw boxes or polygons")
        if "points" in value or "height" in value or "radiusX" in value:
            regions.setdefault(region, result)
        for key in value.keys() & _LABEL_KEYS:
            labels[region].update(typed(value[key], list[str | int], "a list of labels"))
        if "choices" in value:
            choices[region].update(typed(value["choices"], list[str | int], "a list of choices"))
        if "taxonomy" in value:
            paths = typed(value["taxonomy"], list[list[str]], "a taxonomy")
            choices[region].update("/".join(path) for path in paths)
    return [(result, labels.get(key, choices.get(key))) for key, result in regions.items()]


def _size(results: list[_Result]) -> tuple[float, float] | None:
    sizes = {
        (side(result.original_width, "its width"), side(result.original_height, "its height"))
        for result in results
        if result.original_width
    }
    if len(sizes) > 1:
        raise InputError(f"its regions are for images of {len(sizes)} different sizes")
    return sizes.pop() if sizes else None


def _outline(value: Entry, page_width: float, page_height: float) -> Outline:
    """A shape, which Label Studio gives in per cent of the page's sides, in pixels."""

    def pixels(*keys: str) -> Outline:
        lengths = [number(value.get(key), f"a region's {key}") for key in keys]
        return scaled(lengths, page_width / 100, page_height / 100)

    if "points" in value:
        points = typed(value["points"], list[tuple[float, float]], "a polygon")
        if not points:
            raise InputError("a polygon has no points")
        return polygon(scaled([v for p in points for v in p], page_width / 100, page_height / 100))
    (x, y), turn = pixels("x", "y"), number(value.get("rotation") or 0, "a rotation")
    if "radiusX" in value:  # An ellipse turns about its centre, and a rectangle about its corner.
        a, b = pixels("radiusX", "radiusY")
        angles = (math.tau * i / _ELLIPSE_POINTS for i in range(_ELLIPSE_POINTS))
        return turned((x, y), [(a * math.cos(t), b * math.sin(t)) for t in angles], turn)
    width, height = pixels("width", "height")
    if turn:
        return turned((x, y), [(0, 0), (width, 0), (width, height), (0, height)], turn)
    return bounds([x, y, x + width, y + height])  # Drawn upwards or leftwards, a side is negative.


def write_label_studio(collection: Collection, path: Path) -> None:
    """Write a task for each page, with its boxes as a prediction for the control named ``label``.

    A page's ``file_name`` is absolute, or relative to the folder of ``path``. Its task names the
    image by its absolute path, which is how Label Studio serves local files by default.
    """
    classes, tasks = [{"value": name} for name in collection.classes], []
    for page in collection.pages:
        image = Path(os.path.normpath(path.parent.resolve() / page.file_name)).as_posix()
        results = [_result(page, index, collection.classes) for index in range(len(page))]
        prediction: Entry = {"model_version": "GraphKD-D2", "result": results}
        if page.scores is not None and len(page):
            prediction["score"] = round(float(page.scores.mean()), 4)
        data = {"image": f"/data/local-files/?d={quote(os.fsencode(image))}", "classes": classes}
        tasks.append({"data": data, "predictions": [prediction]})
    with atomic_write(path) as file:
        file.write(json.dumps(tasks).encode())


def _result(page: Layout, index: int, classes: Sequence[str]) -> Entry:
    shares = page.boxes[index] / (page.width, page.height, page.width, page.height)
    x0, y0, x1, y1 = (100 * shares.clip(0, 1)).tolist()
    value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
    result: Entry = {
        "id": f"r{index}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": round(page.width),
        "original_height": round(page.height),
        "value": {**value, "rectanglelabels": [classes[page.labels[index]]]},
    }
    if page.scores is not None:
        result["score"] = round(float(page.scores[index]), 4)
    if page.texts and page.texts[index]:
        result["meta"] = {"text": [page.texts[index]]}
    return result
