"""COCO annotation files."""

import codecs
import json
import math
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import ijson
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from read_d2.formats.decoding import class_name, image_name, load_json, number, side, typed
from read_d2.formats.finder import ImageFinder
from read_d2.formats.outlines import bounds, turned_box, validated
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.files import atomic_write
from read_d2.pages.layout import Collection, Layout

PART_BYTES = 48 << 20
"""A larger file than this can be read in parts of about this size."""
Entry = dict[str, Any]


class _Image(Struct):
    id: int | str
    file_name: Any = None
    width: Any = None
    height: Any = None
    doc: Any = None
    doc_name: Any = None


class _Annotation(Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    id: Any = None
    iscrowd: bool | None = False
    segmentation: Any = None
    attributes: Any = None


class _Category(Struct):
    id: int | str
    name: Any
    supercategory: Any = None


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(path: str | Path) -> Collection:
    """Read a COCO file. Classes come in the order of their ids.

    Raises:
        InputError: The file is unreadable, or means more than one thing.
    """
    problems = Problems()
    with problems.noting(path):
        collection = parse(load_json(Path(path)), Path(path), ImageFinder(), problems)
    problems.raise_any()
    return collection


def parse(data: Any, source: Path, images: ImageFinder, problems: Problems) -> Collection:
    """The readable pages of a decoded COCO file."""
    file = typed(data, _File, "a COCO file")
    categories = _classes(file)
    classes = tuple(class_name(category.name) for category in categories)
    _require_unique("class name", classes)
    labels = {category.id: index for index, category in enumerate(categories)}
    _require_unique("image id", (image.id for image in file.images))
    by_page: dict[int | str, list[_Annotation]] = {image.id: [] for image in file.images}
    for entry in file.annotations:
        if entry.image_id in by_page and entry.category_id in labels:
            by_page[entry.image_id].append(entry)
        else:
            field = "category_id" if entry.image_id in by_page else "image_id"
            unlisted = f"the unlisted {field} {getattr(entry, field)!r}"
            problems.add(source, f"annotation {entry.id} has {unlisted}")
    entries = list(chain.from_iterable(by_page.values()))
    boxes = np.fromiter(chain.from_iterable(entry.bbox for entry in entries), float).reshape(-1, 4)
    with np.errstate(all="ignore"):  # What is not finite is refused with its page.
        boxes[:, 2:] += boxes[:, :2]
    numbers = np.array([labels[entry.category_id] for entry in entries], np.int64)
    pages, rows, where = [], slice(0), str(source)
    for image in file.images:
        rows = slice(rows.stop, rows.stop + len(by_page[image.id]))
        with problems.noting(source, image.file_name or image.id):
            pages.append(_page(image, entries[rows], boxes[rows], numbers[rows], where, images))
    return Collection(pages, classes)


def _classes(file: _File) -> list[_Category]:
    """Sort by id, without the unused parent of all classes that Roboflow lists as category 0."""
    _require_unique("category id", (category.id for category in file.categories))
    categories = sorted(file.categories, key=lambda c: (isinstance(c.id, str), c.id))
    if len(categories) > 1:
        first, *rest = categories
        is_parent = first.id == 0 and all(c.supercategory == first.name for c in rest)
        if is_parent and all(entry.category_id != 0 for entry in file.annotations):
            return rest
    return categories


def _require_unique(what: str, values: Iterable[Any]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise InputError(f"the {what} {value!r} is listed {count} times")


def _page(
    image: _Image,
    entries: list[_Annotation],
    boxes: NDArray[np.float64],
    labels: NDArray[np.int64],
    source: str,
    images: ImageFinder,
) -> Layout:
    masks = [_mask(entry.segmentation) if entry.segmentation else None for entry in entries]
    crowd = [entry.iscrowd for entry in entries]
    for index, entry in enumerate(entries):
        if (cvat := entry.attributes) and isinstance(cvat, dict) and "occluded" in cvat:
            if isinstance(masks[index], dict):  # CVAT calls every brushed mask a crowd.
                crowd[index] = False
            elif not masks[index] and (degrees := number(cvat.get("rotation") or 0, "a rotation")):
                outline = turned_box(boxes[index].tolist(), degrees)
                boxes[index], masks[index] = bounds(outline), [outline]
    name, document = image_name(image.file_name), image.doc_name if image.doc is None else image.doc
    if document and image_name(document).rpartition("/")[2] == name.rpartition("/")[2]:
        document = None  # An image that is its own document says nothing of its book.
    size = side(image.width, "its width"), side(image.height, "its height")
    width, height = size if any(size) else images.size_for(source, name)
    page = Layout(
        boxes,
        labels,
        width,
        height,
        file_name=name,
        page_id=image.id,
        segmentations=tuple(masks) if any(masks) else None,
        crowd=np.array(crowd, bool) if any(crowd) else None,
        document="" if document is None else str(document),
        source=source,
    )
    return validated(page)


def _mask(mask: Any) -> Any:
    """Polygons or run lengths. One polygon may lack the list around it."""
    with suppress(KeyError, OverflowError, TypeError, ValueError):
        if isinstance(mask, dict):
            (height, width), runs = mask["size"], mask["counts"]
            if isinstance(runs, str) or (min(runs) >= 0 and sum(runs) == height * width):
                return mask
        else:
            polygons = mask if isinstance(mask[0], list) else [mask]
            if math.isfinite(sum(map(sum, polygons))):
                return polygons
    raise InputError("a segmentation is neither polygons nor run lengths that fill their size")


def is_large(path: Path) -> bool:
    """Whether a path is a file of one JSON object, and worth reading in parts."""
    if not (path.is_file() and path.stat().st_size > PART_BYTES):
        return False
    with path.open("rb") as file:
        return file.read(4096).lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"{")


def read_in_parts(path: Path) -> Iterator[Collection]:
    """Yield the pages of a COCO file of any size, in no fixed order and with bounded memory.

    Each page and its boxes pass through one of several temporary files.
    """
    problems, count = Problems(), math.ceil(path.stat().st_size / PART_BYTES)
    with problems.noting(path), ExitStack() as stack:
        spools = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(count)]
        for key, field in ("images", "id"), ("annotations", "image_id"):
            for entry in _entries(path, key):
                page = str(typed(entry, dict, "a COCO file").get(field))
                pickle.dump(entry, spools[hash(page) % count])
            for spool in spools:
                pickle.dump(None, spool)
        categories = list(_entries(path, "categories"))
        for spool in spools:
            spool.seek(0)
            data = {"images": _spooled(spool), "annotations": _spooled(spool)}
            yield parse({**data, "categories": categories}, path, ImageFinder(), problems)
    problems.raise_any()


def _entries(path: Path, key: str) -> Iterator[Any]:
    """The entries of one of the file's lists, one at a time."""
    with path.open("rb") as file:
        file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from ijson.items(file, f"{key}.item", use_float=True)
        except ijson.JSONError as error:
            raise InputError(f"not valid JSON: {str(error).splitlines()[0]}") from error


def _spooled(spool: IO[bytes]) -> list[Entry]:
    return list(iter(lambda: pickle.load(spool), None))


def write_coco(
    collection: Collection,
    path: str | Path,
    page_fields: Iterable[Entry] = (),
    box_fields: Iterable[Entry] = (),
) -> None:
    """Write a COCO file with any scores and texts. Pages, boxes and classes are numbered from 1.

    It has the fields that CVAT insists on, even where they are empty.

    Args:
        page_fields, box_fields: Further fields for each page and each box in turn.
    """
    images, annotations = list[Entry](), list[Entry]()
    for page_id, page in enumerate(collection.pages, 1):
        name = page.file_name or f"{page_id:06d}.png"
        width, height = side(page.width, "its width"), side(page.height, "its height")
        image = {"id": page_id, "file_name": name, "width": width, "height": height}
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
                "segmentation": (page.segmentations and page.segmentations[index]) or [],
            }
            if page.scores is not None:
                entry["score"] = round(float(page.scores[index]), 4)
            if page.texts:
                entry["text"] = page.texts[index]
            annotations.append(entry)
    for entry, fields in (
        *zip(images, page_fields, strict=False),
        *zip(annotations, box_fields, strict=False),
    ):
        entry.update(fields)
    categories = [{"id": i, "name": name} for i, name in enumerate(collection.classes, 1)]
    data = {"images": images, "annotations": annotations, "categories": categories}
    with atomic_write(path) as file:
        file.write(json.dumps({"info": {}, "licenses": [], **data}).encode())
