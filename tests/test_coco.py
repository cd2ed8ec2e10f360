import json

import pytest

from read_d2.formats.coco import read_coco, write_coco
from read_d2.pages.errors import InputError


def sample():
    return {
        "images": [{"id": 7, "file_name": "scans\\a.png", "width": 100, "height": 200}],
        "annotations": [{"id": 0, "image_id": 7, "category_id": 5, "bbox": [10, 20, 30, 40]}],
        "categories": [{"id": 5, "name": "Überschrift"}, {"id": 2, "name": "text"}],
    }


def saved(tmp_path, data, encoding="utf-8"):
    file = tmp_path / "pages.json"
    file.write_text(json.dumps(data, ensure_ascii=False), encoding=encoding)
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_corners_and_orders_classes_by_id(tmp_path, encoding):
    collection = read_coco(saved(tmp_path, sample(), encoding))
    (page,) = collection.pages
    assert collection.classes == ("text", "Überschrift")
    assert (page.boxes.tolist(), page.labels.tolist()) == ([[10, 20, 40, 60]], [1])
    assert page.file_name == "scans/a.png"


def test_round_trip_keeps_masks_and_crowds(tmp_path):
    data = sample()
    data["annotations"][0].update(iscrowd=1, segmentation=[[10, 20, 40, 20, 40, 60]])
    write_coco(read_coco(saved(tmp_path, data)), tmp_path / "copy.json")
    (page,) = read_coco(tmp_path / "copy.json").pages
    assert page.boxes.tolist() == [[10, 20, 40, 60]]
    assert page.crowd.tolist() == [True]
    assert page.segmentations == ([[10, 20, 40, 20, 40, 60]],)


def test_roboflows_parent_category_is_no_class(tmp_path):
    data = sample()
    for category in data["categories"]:
        category["supercategory"] = "text"
    data["categories"].append({"id": 0, "name": "text", "supercategory": "none"})
    assert read_coco(saved(tmp_path, data)).classes == ("text", "Überschrift")


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"bbox": [0.1, 0.1, 0.5, 0.5]}, "0..1"),
        ("annotations", {"bbox": [10, 10, -5, 5]}, "negative size"),
        ("annotations", {"bbox": [1, 2, 3]}, "`array` of length 4"),
        ("annotations", {"image_id": 8}, "unlisted image_id 8"),
        ("annotations", {"category_id": 9}, "unlisted category_id 9"),
        ("annotations", {"segmentation": [[1, 2, "x"]]}, "neither polygons nor run lengths"),
        ("annotations", {"segmentation": {"size": [200, 100], "counts": [5]}}, "fill their size"),
        ("images", {"width": None, "height": None}, "states no size"),
        ("images", {"id": [7]}, r"got `array` - at `\$.images\[0\].id`"),
        ("images", {"width": 0}, "size 0 x 200"),
        ("categories", {"name": None}, "a class has no name"),
        ("categories", {"name": "text "}, "listed 2 times"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, part, change, message):
    data = sample()
    data[part][0].update(change)
    with pytest.raises(InputError, match=f"pages.json.*{message}"):
        read_coco(saved(tmp_path, data))
