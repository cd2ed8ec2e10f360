"""Reading Label Studio's JSON and JSON-MIN exports."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from read_d2.formats.decoding import class_name, number, side
from read_d2.formats.pages import Page, Region, Unit, make_page
from read_d2.formats.problems import Problems
from read_d2.pages.images import IMAGE_SUFFIXES

Entry = dict[str, Any]
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "points")
_ELLIPSE_POINTS = 32


class _Shape(NamedTuple):
    control: str
    labels: set[Any] | None
    value: Entry


def is_label_studio(data: Any) -> bool:
    """Whether decoded JSON is a task or a list of tasks."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and (
        "annotation_id" in first
        or ("data" in first and ("annotations" in first or "completions" in first))
    )


def parse_label_studio(data: Any, source: Path, problems: Problems) -> list[Page]:
    """A page for each task that someone has annotated, from one of its passes."""
    tasks = data if isinstance(data, list) else [data]
    drawn, pages = [], []
    for task in _regrouped(tasks) if "annotation_id" in tasks[0] else tasks:
        with problems.noting(source, where := f"of task {task.get('id')}"):
            passes = task["completions" if "completions" in task else "annotations"]
            passes = [p for p in passes if not (p.get("was_cancelled") or p.get("skipped"))]
            if passes:
                result = max(reversed(passes), key=_standing)["result"]
                drawn.append((where, _image_name(task["data"]), _size(result), _shapes(result)))
    # A bare Rectangle or Polygon control never has a label, and stands for one class.
    labelled = {s.control for *_, shapes in drawn for s in shapes if s.labels is not None}
    for where, image, size, shapes in drawn:
        with problems.noting(source, where):
            regions = [_region(shape, size, shape.control in labelled) for shape in shapes]
            unit = Unit.PIXEL if size else Unit.SHARE
            pages.append(make_page(source, image, size or (100, 100), regions, unit))
    return pages


def _standing(annotation: Entry) -> tuple[bool, str]:
    """The pass marked as ground truth counts, or else the latest."""
    return bool(annotation.get("ground_truth")), str(annotation.get("updated_at") or "")


def _regrouped(rows: list[Entry]) -> list[Entry]:
    """JSON-MIN has a row for each pass, with the task's data and the regions side by side."""
    tasks: dict[Any, Entry] = {}
    for row in rows:
        result = [
            # With one control for a shape and one for its label, both list its geometry.
            {**value, "value": value, "from_name": control, "id": str([*map(value.get, _GEOMETRY)])}
            for control, values in row.items()
            if isinstance(values, list)
            for value in values
            if isinstance(value, dict)
        ]
        task = tasks.setdefault(row["id"], {"id": row["id"], "data": row, "annotations": []})
        if row.get("annotation_id"):
            task["annotations"].append({**row, "result": result})
    return list(tasks.values())


def _image_name(data: Entry) -> str:
    """The path in the task's one URL of an image, which is never fetched."""
    paths = {}
    for key, value in data.items():
        if isinstance(value, str) and (key == "image" or "." in value):
            url = urlsplit(value.replace("\\", "/"))
            paths[key] = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    images = {path for path in paths.values() if path.lower().endswith(IMAGE_SUFFIXES)}
    if len(images) == 1:
        return images.pop()
    if images or "image" not in paths:
        raise ValueError(f"its data names {len(images)} images, not one")
    return paths["image"]


def _shapes(result: list[Entry]) -> list[_Shape]:
    parts = defaultdict(list)  # The results that describe one region share its id.
    for index, item in enumerate(result):
        value = item.get("value") or {}
        if "rle" in value:
            raise ValueError("it has brush masks, which are not read: draw boxes or polygons")
        if "points" in value or "height" in value or "radiusX" in value:
            parts[item.get("id") or index].append(item)
    shapes = []
    for items in parts.values():
        lists = [item["value"][k] for item in items for k in _LABEL_KEYS if k in item["value"]]
        labels = {name for names in lists for name in names} if lists else None
        shapes.append(_Shape(str(items[0].get("from_name") or ""), labels, items[0]["value"]))
    return shapes


def _size(result: list[Entry]) -> tuple[float, float] | None:
    sizes = {
        (side(item["original_width"], "its width"), side(item["original_height"], "its height"))
        for item in result
        if item.get("original_width")
    }
    if len(sizes) > 1:
        raise ValueError(f"its regions are for images of {len(sizes)} different sizes")
    return sizes.pop() if sizes else None


def _region(shape: _Shape, size: tuple[float, float] | None, needs_label: bool) -> Region:
    names = list(shape.labels or ()) if needs_label else [shape.control]
    if len(names) != 1:
        raise ValueError(f"a region has {len(names)} labels, not one")
    name, value = class_name(names[0]), shape.value
    sx, sy = (length / 100 for length in size or (100, 100))

    def pixels(x: Any, y: Any) -> tuple[float, float]:
        return number(x, "a coordinate") * sx, number(y, "a coordinate") * sy

    if "points" in value:
        return Region.around(name, [v for x, y in value["points"] for v in pixels(x, y)])
    x, y = pixels(value["x"], value["y"])
    turn = number(value.get("rotation") or 0, "a rotation")
    if "radiusX" in value:
        a, b = pixels(value["radiusX"], value["radiusY"])
        angles = (math.tau * i / _ELLIPSE_POINTS for i in range(_ELLIPSE_POINTS))
        offsets = [(a * math.cos(angle), b * math.sin(angle)) for angle in angles]
    else:
        width, height = pixels(value["width"], value["height"])
        if not turn:
            return Region(name, (x, y, x + width, y + height))
        offsets = [(0, 0), (width, 0), (width, height), (0, height)]
    if turn and not size:
        raise ValueError("a region is turned, but does not state the size of its image")
    return Region.turned(name, (x, y), offsets, turn)  # a rectangle's corner, an ellipse's centre
