"""COCO annotation files."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from read_d2.formats.decoding import class_name, load_json, number, side, without_collector
from read_d2.formats.pages import Page, Region
from read_d2.formats.problems import Problems
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout

Entry = dict[str, Any]


def read_coco(path: str | Path) -> Collection:
    """Read a COCO file. Classes come in the order of their ids; the images are not opened.

    Raises:
        InputError: The file is unreadable, or means more than one thing.
    """
    problems = Problems()
    with without_collector(), problems.noting(path):
        collection = sized_collection(load_json(Path(path)), Path(path), problems)
    problems.raise_any()
    return collection


def sized_collection(data: Any, source: Path, problems: Problems) -> Collection:
    """A decoded COCO file, all of whose pages must state their size."""
    pages, classes = parse_coco(data, source, problems)
    for page in pages:
        if page.needs_image:
            problems.add(source, "it has no width and height", page.name)
    return Collection([page.layout for page in pages], classes)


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
    for page_id, page in enumerate(collection.pages, 1):
        name = page.file_name or f"{page_id:06d}.png"
        image = {"id": page_id, "file_name": name, "width": page.width, "height": page.height}
        images.append({**image, "doc": page.document} if page.document else image)
        corners = page.boxes[:, :2]
        boxes = np.hstack([corners, page.boxes[:, 2:] - corners]).round(6).tolist()
        for index, (box, label) in enumerate(zip(boxes, page.labels.tolist(), strict=True)):
            entry = {
                "id": len(annotations) + 1,
                "image_id": page_id,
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


def parse_coco(data: Any, source: Path, problems: Problems) -> tuple[list[Page], tuple[str, ...]]:
    """The sound pages and the classes of a decoded COCO file."""
    for key in ("images", "annotations", "categories"):
        if not isinstance(data, dict) or not isinstance(data.get(key), list):
            raise ValueError(f"not a COCO file: it has no list of {key}")
    categories = _classes(data["categories"], data["annotations"])
    classes = tuple(class_name(category["name"]) for category in categories)
    _require_unique("class name", classes)
    labels = {category["id"]: index for index, category in enumerate(categories)}
    _require_unique("image id", (image["id"] for image in data["images"]))
    by_page: dict[Any, list[Entry]] = {image["id"]: [] for image in data["images"]}
    for entry in data["annotations"]:
        if (page_id := entry.get("image_id")) in by_page:
            by_page[page_id].append(entry)
        else:
            problems.add(source, _unlisted(entry, "image_id"))
    pages = []
    for image in data["images"]:
        with problems.noting(source, image.get("file_name") or image["id"]):
            layout = _layout(image, by_page[image["id"]], labels)
            pages.append(Page(layout, classes, source).checked())
    return pages, classes


def _classes(categories: list[Entry], annotations: list[Entry]) -> list[Entry]:
    """Sort by id, without the unused parent of all classes that Roboflow lists as category 0."""
    _require_unique("category id", (category["id"] for category in categories))
    categories = sorted(categories, key=lambda category: category["id"])
    if len(categories) > 1:
        first, *rest = categories
        is_parent = first["id"] == 0 and all(c.get("supercategory") == first["name"] for c in rest)
        if is_parent and all(entry["category_id"] != 0 for entry in annotations):
            categories = rest
    return categories


def _require_unique(what: str, values: Iterable[Any]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the {what} {value!r} is listed {count} times")


def _unlisted(entry: Entry, field: str) -> str:
    return f"annotation {entry.get('id')} has the unlisted {field} {entry.get(field)!r}"


def _layout(image: Entry, entries: list[Entry], labels: dict[Any, int]) -> Layout:
    width, height = side(image.get("width"), "its width"), side(image.get("height"), "its height")
    for entry in entries:
        if entry.get("category_id") not in labels:
            raise ValueError(_unlisted(entry, "category_id"))
    try:
        boxes = np.array([entry["bbox"] for entry in entries], float).reshape(len(entries), 4)
    except (TypeError, ValueError):
        raise ValueError("a bbox is not four numbers") from None
    with np.errstate(all="ignore"):  # What is not finite is refused with the page.
        boxes[:, 2:] += boxes[:, :2]
    masks = [_mask(mask) if (mask := e.get("segmentation")) else None for e in entries]
    crowd = [bool(int(entry.get("iscrowd") or 0)) for entry in entries]
    for index, entry in enumerate(entries):
        if isinstance(cvat := entry.get("attributes"), dict) and "occluded" in cvat:
            if isinstance(masks[index], dict):  # CVAT calls every brushed mask a crowd.
                crowd[index] = False
            elif not masks[index] and (degrees := number(cvat.get("rotation") or 0, "a rotation")):
                region = Region("", boxes[index].tolist()).about_centre(degrees)
                boxes[index], masks[index] = region.box, [region.polygon]
    document = image.get("doc", image.get("doc_name"))
    return Layout(
        boxes,
        np.array([labels[entry["category_id"]] for entry in entries], np.int64),
        width,
        height,
        file_name=str(image.get("file_name") or "").replace("\\", "/"),
        page_id=image["id"],
        segmentations=tuple(masks) if any(masks) else None,
        crowd=np.array(crowd) if any(crowd) else None,
        document="" if document is None else str(document),
    )


def _mask(mask: Any) -> Any:
    """Polygons or run lengths. One polygon may lack the list around it."""
    try:
        if isinstance(mask, dict):
            (height, width), runs = mask["size"], mask["counts"]
            if isinstance(runs, str) or (min(runs) >= 0 and sum(runs) == height * width):
                return mask
        else:
            polygons = mask if isinstance(mask[0], list) else [mask]
            if math.isfinite(sum(map(sum, polygons))):
                return polygons
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError("a segmentation is neither polygons nor run lengths that fill their size")
