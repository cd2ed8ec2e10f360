"""The same pages, as each annotation tool would save them."""

import json
import zlib
from xml.sax.saxutils import escape, quoteattr

import pytest
from PIL import Image

WIDTH, HEIGHT = SIZE = 200, 100
PAGES = {
    "a": [("title", (20, 10, 180, 20)), ("text", (20, 30, 100, 90))],
    "b": [("text", (10, 5, 190, 95))],
}


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def image(file, size=SIZE, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.new("L", size, 255)
    picture.putdata(zlib.crc32(bytes(file)).to_bytes(4, "big"))  # No two files are the same.
    picture.save(file, **options)
    return file


def outline(box):
    x0, y0, x1, y1 = box
    return f"{x0},{y0} {x1},{y0} {x1},{y1} {x0},{y1}"


def page_around(body, name="a.png"):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<PcGts xmlns="http://schema.primaresearch.org/PAGE/gts/pagecontent/2013-07-15">\n'
        f'<Page imageFilename={quoteattr(name)} imageWidth="{WIDTH}" imageHeight="{HEIGHT}">\n'
        f"{body}</Page></PcGts>\n"
    )


def page_xml(name, regions):
    body = "".join(
        f'<TextRegion type={quoteattr(kind)}><Coords points="{outline(box)}"/></TextRegion>\n'
        for kind, box in regions
    )
    return page_around(body, name)


def alto_around(body, name="a.png", tags="", unit="pixel", size=SIZE):
    return (
        '<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#">\n'
        f"<Description><MeasurementUnit>{unit}</MeasurementUnit><sourceImageInformation>"
        f"<fileName>{escape(name)}</fileName></sourceImageInformation></Description>\n"
        f'<Tags>{tags}</Tags><Layout><Page WIDTH="{size[0]}" HEIGHT="{size[1]}">\n'
        f"<PrintSpace>{body}</PrintSpace></Page></Layout></alto>\n"
    )


def alto_xml(name, regions, **options):
    tags, body = "", ""
    for i, (kind, (x0, y0, x1, y1)) in enumerate(regions):
        tags += f'<OtherTag ID="t{i}" LABEL={quoteattr(kind)}/>'
        place = f'HPOS="{x0}" VPOS="{y0}" WIDTH="{x1 - x0}" HEIGHT="{y1 - y0}"'
        body += f'<TextBlock {place} TAGREFS="t{i}"/>\n'
    return alto_around(body, name, tags, **options)


def voc_xml(name, regions, size=SIZE):
    body = "".join(
        f"<object><name>{escape(kind)}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for kind, (x0, y0, x1, y1) in regions
    )
    return (
        f"<annotation><filename>{escape(name)}</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{body}</annotation>\n"
    )


def class_list(pages):
    return sorted({kind for regions in pages.values() for kind, _ in regions})


def yolo_text(regions, classes):
    return "".join(
        f"{classes.index(kind)} {(x0 + x1) / 2 / WIDTH} {(y0 + y1) / 2 / HEIGHT} "
        f"{(x1 - x0) / WIDTH} {(y1 - y0) / HEIGHT}\n"
        for kind, (x0, y0, x1, y1) in regions
    )


def coco_data(pages=PAGES):
    classes = class_list(pages)
    boxes = [(i, *region) for i, regions in enumerate(pages.values()) for region in regions]
    return {
        "images": [
            {"id": i, "file_name": f"{stem}.png", "width": WIDTH, "height": HEIGHT}
            for i, stem in enumerate(pages)
        ],
        "annotations": [
            {"image_id": i, "category_id": classes.index(kind), "bbox": [x, y, x1 - x, y1 - y]}
            for i, kind, (x, y, x1, y1) in boxes
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(classes)],
    }


def studio_result(value, **fields):
    return {"original_width": WIDTH, "original_height": HEIGHT, "value": value, **fields}


def studio_value(kind, box):
    x0, y0, x1, y1 = (100 * v / side for v, side in zip(box, SIZE * 2, strict=True))
    return {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rectanglelabels": [kind]}


def studio_task(url, *results):
    return {"id": 1, "data": {"image": url}, "annotations": [{"result": r} for r in results]}


def _coco(folder, pages):
    return put(folder / "pages.json", coco_data(pages))


def _studio(folder, pages):
    tasks = [
        studio_task(f"/data/{stem}.png", [studio_result(studio_value(*r)) for r in regions])
        for stem, regions in pages.items()
    ]
    return put(folder / "tasks.json", tasks)


def _studio_min(folder, pages):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    rows = [
        {"id": i, "annotation_id": i, "ocr": f"/data/{stem}.png"}
        | {"label": [studio_value(*region) | size for region in regions]}
        for i, (stem, regions) in enumerate(pages.items(), 1)
    ]
    return put(folder / "tasks.json", rows)


def _yolo(folder, pages):
    put(folder / "classes.txt", "\n".join(class_list(pages)) + "\n")
    for stem, regions in pages.items():
        put(folder / f"labels/{stem}.txt", yolo_text(regions, class_list(pages)))
    return folder / "labels"


def _xml(text):
    def write(folder, pages):
        for stem, regions in pages.items():
            put(folder / f"xml/{stem}.xml", text(f"{stem}.png", regions))
        return folder / "xml"

    return write


WRITERS = {
    "coco": _coco,
    "page": _xml(page_xml),
    "alto": _xml(alto_xml),
    "voc": _xml(voc_xml),
    "yolo": _yolo,
    "studio": _studio,
    "studio-min": _studio_min,
}
every_format = pytest.mark.parametrize("kind", WRITERS)


def export(kind, folder, pages=PAGES):
    """Write the annotations, and their images in ``images/``. Return the path to read."""
    for stem in pages:
        image(folder / f"images/{stem}.png")
    return WRITERS[kind](folder, pages)


def regions_of(collection):
    """For each page, the class names and the boxes without rounding errors."""
    return [
        [
            (collection.classes[label], tuple(box))
            for label, box in zip(page.labels, page.boxes.round(6).tolist(), strict=True)
        ]
        for page in collection.pages
    ]
