"""COCO annotation files."""

import gc
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from read_d2.errors import InputError
from read_d2.files import atomic_write
from read_d2.layout import Collection, Layout

Entry = dict[str, Any]


def read_coco(path: str | Path) -> Collection:
    """Read a COCO file. Classes come in the order of their ids; the images are not opened.

    Raises:
        InputError: The file is unreadable, or means more than one thing.
    """
    collecting = gc.isenabled()
    gc.disable()  # JSON has no cycles, and looking for them takes a quarter of the time.
    try:
        with coco_errors(path):
            return parse_coco(json.loads(Path(path).read_bytes()))
    finally:
        if collecting:
            gc.enable()


@contextmanager
def coco_errors(path: str | Path) -> Iterator[None]:
    """Turn what goes wrong while a COCO file is read into an InputError that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    except KeyError as error:
        raise InputError(f"{path}: an entry lacks the COCO field {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {error}") from error


def write_coco(
    collection: Collection,
    path: str | Path,
    page_fields: Iterable[Entry] = (),
    box_fields: Iterable[Entry] = (),
) -> None:
    """Write a COCO file with page sizes. Pages, boxes and classes are numbered from 1.

    Args:
        page_fields, box_fields: Further fields for each page and each box in turn.
    """
    images, annotations = list[Entry](), list[Entry]()
    for number, page in enumerate(collection.pages, 1):
        name = page.file_name or f"{number:06d}.png"
        images.append({"id": number, "file_name": name, "width": page.width, "height": page.height})
        corners = page.boxes[:, :2]
        boxes = np.hstack([corners, page.boxes[:, 2:] - corners]).round(6).tolist()
        for index, (box, label) in enumerate(zip(boxes, page.labels.tolist(), strict=True)):
            entry = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": label + 1,
                "bbox": box,
                "area": round(box[2] * box[3], 6),
                "iscrowd": int(page.crowd is not None and page.crowd[index]),
            }
            if page.segmentations and page.segmentations[index]:
                entry["segmentation"] = page.segmentations[index]
            annotations.append(entry)
    for entry, fields in (
        *zip(images, page_fields, strict=False),
        *zip(annotations, box_fields, strict=False),
    ):
        entry.update(fields)
    categories = [{"id": i, "name": name} for i, name in enumerate(collection.classes, 1)]
    data = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    with atomic_write(path) as file:
        file.write(json.dumps(data).encode())


def parse_coco(data: Any) -> Collection:
    """Check and convert a decoded COCO file. Call it under :func:`coco_errors`."""
    for key in ("images", "annotations", "categories"):
        if not isinstance(data, dict) or not isinstance(data.get(key), list):
            raise ValueError(f"not a COCO file: it has no list of {key}")
    categories = _classes(data["categories"], data["annotations"])
    labels = {category["id"]: index for index, category in enumerate(categories)}
    _require_unique("image id", (image["id"] for image in data["images"]))
    by_page: dict[Any, list[Entry]] = {image["id"]: [] for image in data["images"]}
    for entry in data["annotations"]:
        for field, known in (("image_id", by_page), ("category_id", labels)):
            if entry[field] not in known:
                raise ValueError(
                    f"annotation {entry.get('id')} has the unlisted {field} {entry[field]!r}"
                )
        by_page[entry["image_id"]].append(entry)
    pages = [_page(image, by_page[image["id"]], labels) for image in data["images"]]
    sized = [page for page in pages if len(page) and min(page.width, page.height) > 2]
    if sized and all(page.boxes.max() <= 1.01 for page in sized):
        raise ValueError("all coordinates lie in 0..1, but COCO boxes are in pixels")
    return Collection(pages, tuple(str(category["name"]) for category in categories))


def _classes(categories: list[Entry], annotations: list[Entry]) -> list[Entry]:
    """Sort by id, without the unused parent of all classes that Roboflow lists as category 0."""
    _require_unique("category id", (category["id"] for category in categories))
    categories = sorted(categories, key=lambda category: category["id"])
    if len(categories) > 1:
        first, *rest = categories
        is_parent = first["id"] == 0 and all(c.get("supercategory") == first["name"] for c in rest)
        if is_parent and all(entry["category_id"] != 0 for entry in annotations):
            categories = rest
    _require_unique("class name", (category["name"] for category in categories))
    return categories


def _require_unique(what: str, values: Iterable[Any]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the {what} {value!r} is listed {count} times")


def _page(image: Entry, entries: list[Entry], labels: dict[Any, int]) -> Layout:
    name = str(image.get("file_name", "")).replace("\\", "/")
    where = f"page {name or image['id']}"
    width, height = image.get("width"), image.get("height")
    if not (isinstance(width, int | float) and isinstance(height, int | float)):
        raise ValueError(f"{where} has no numeric width and height")
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise ValueError(f"{where} has the size {width} x {height}")
    try:
        boxes = np.array([entry["bbox"] for entry in entries], float).reshape(len(entries), 4)
    except (TypeError, ValueError):
        raise ValueError(f"{where} has a bbox that is not four numbers") from None
    if not np.isfinite(boxes).all() or (boxes[:, 2:] < 0).any():
        raise ValueError(f"{where} has a bbox with a negative size or a non-finite number")
    boxes[:, 2:] += boxes[:, :2]
    segmentations = tuple(entry.get("segmentation") or None for entry in entries)
    crowd = [bool(int(entry.get("iscrowd") or 0)) for entry in entries]
    return Layout(
        boxes,
        np.array([labels[entry["category_id"]] for entry in entries], np.int64),
        width,
        height,
        file_name=name,
        page_id=image["id"],
        segmentations=segmentations if any(segmentations) else None,
        crowd=np.array(crowd) if any(crowd) else None,
    )
