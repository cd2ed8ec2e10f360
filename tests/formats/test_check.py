"""The check before training, and changes to classes."""

import shutil
from unittest.mock import Mock

import pytest
from exports import PAGES, coco_data, every_format, export, image, put, regions_of, voc_xml
from PIL import Image

from read_d2.formats import ClassChanges, read_annotations, read_checked, voc
from read_d2.pages.errors import SHOWN, InputError

BOX = (10, 20, 30, 40)


def report(*paths, **changes):
    with pytest.raises(InputError) as raised:
        read_checked(paths, ClassChanges(**changes))
    return str(raised.value)


def test_all_problems_come_in_one_report(tmp_path):
    pages = {stem: [("text", BOX)] for stem in ("fine", "lost", "wide", "cut", "unit", "minus")}
    pages |= {"unit": [("text", (0.1, 0.1, 0.5, 0.5))], "minus": [("text", (30, 20, 10, 40))]}
    train = export("coco", tmp_path / "train", pages | {"off": [("text", (150, 20, 290, 40))]})
    (tmp_path / "train/images/lost.png").unlink()
    image(tmp_path / "train/images/wide.png", (400, 100))
    cut = tmp_path / "train/images/cut.png"
    cut.write_bytes(cut.read_bytes()[:-40])
    val = export("voc", tmp_path / "val", {"v": [("text", BOX)]})
    put(val / "broken.xml", "<annotation>")
    put(val / "again.xml", voc_xml("v.png", [("text", BOX)]))
    head, *lines = report(train, val).splitlines()
    assert head == "8 problems in the annotations:"
    for where, cause in [
        ("pages.json: page lost.png", "is not in"),
        ("pages.json: page wide.png", "is 400 x 100, but its labels are for 200 x 100"),
        ("pages.json: page cut.png", "truncated"),
        ("pages.json: page unit.png", "0..1"),
        ("pages.json: page minus.png", "negative size"),
        ("pages.json: page off.png", "off the page"),
        ("broken.xml", "not valid XML"),
        ("v.xml: page v.png", "labelled twice"),
    ]:
        assert sum(where in line and cause in line for line in lines) == 1, where


def test_long_lists_are_abridged_kind_by_kind(tmp_path):
    file = export("coco", tmp_path, {f"p{i}": [("text", BOX)] for i in range(31)})
    shutil.rmtree(tmp_path / "images")
    image(tmp_path / "images/p30.png", (9, 9))
    lines = report(file).splitlines()
    assert len(lines) == SHOWN + 4
    assert f"and {30 - SHOWN} more" in lines[-3] and "p30.png is 9 x 9" in lines[-2]


def test_splits_share_the_classes_that_training_uses(tmp_path):
    train, data = export("coco", tmp_path / "train"), coco_data()
    data["categories"].append({"id": -1, "name": "unused"})
    put(train, data)
    val = export("page", tmp_path / "val", {"c": [("title", BOX)]})
    first, second = read_checked([train, val])
    assert first.classes == second.classes == ("text", "title")
    assert regions_of(second) == [[("title", BOX)]]
    val = export("page", tmp_path / "val", {"c": [("Title", BOX)]})
    assert regions_of(read_checked([train, val])[1]) == [[("title", BOX)]]
    val = export("page", tmp_path / "val", {"c": [("head", BOX)]})
    assert "c.xml: page c.png: it has the class 'head', which is not among" in report(train, val)
    assert len(read_checked([train, val], ClassChanges({"head": "title"}))) == 2


@pytest.mark.parametrize("place", [shutil.copy, lambda old, new: new.symlink_to(old)])
def test_an_image_in_two_splits_is_refused(tmp_path, place):
    train = export("voc", tmp_path / "train")
    val = export("voc", tmp_path / "val", {"c": PAGES["a"]})
    assert len(read_checked([train, val])) == 2
    (tmp_path / "val/images/c.png").unlink()
    place(tmp_path / "train/images/a.png", tmp_path / "val/images/c.png")
    assert f"page c.png: its image is in another split too, {train}" in report(train, val)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_sizes_are_those_of_the_upright_image(tmp_path, suffix):
    labels, exif = export("yolo", tmp_path, {"a": PAGES["a"]}), Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "images/a.png").unlink()
    image(tmp_path / f"images/a.{suffix}", (100, 200), exif=exif)
    assert regions_of(read_checked([labels])[0]) == [PAGES["a"]]
    as_stored = put(tmp_path / "a.xml", voc_xml(f"a.{suffix}", PAGES["a"][1:], (100, 200)))
    assert "is 200 x 100, but its labels are for 100 x 200" in report(as_stored)


@every_format
def test_classes_are_merged_swapped_and_dropped(tmp_path, kind):
    path = export(kind, tmp_path)

    def changed(**changes):
        collection = read_annotations(path, ClassChanges(**changes))
        return collection.classes, [[name for name, _ in page] for page in regions_of(collection)]

    assert changed(rename={"title": "text"}) == (("text",), [["text", "text"], ["text"]])
    assert changed(rename={"title": "text", "text": "title"})[1] == [["text", "title"], ["title"]]
    assert changed(drop=["text"]) == (("title",), [["title"], []])
    with pytest.raises(InputError, match=r"no classes \['Text'\] to change"):
        changed(drop=["Text"])
    assert "no classes ['Text']" in report(path, rename={"Text": "x"})
    assert "none of its pages has a region" in report(path, drop=["text", "title"])


def test_masks_and_crowds_stay_with_their_boxes_when_others_are_dropped(tmp_path):
    data = coco_data()
    data["annotations"][1].update(segmentation=[[20, 30, 100, 30, 100, 90]], iscrowd=1)
    page = read_annotations(put(tmp_path / "a.json", data), ClassChanges(drop=["title"])).pages[0]
    assert (page.segmentations, page.crowd.tolist()) == (([[20, 30, 100, 30, 100, 90]],), [True])


def test_contradictory_changes_are_refused():
    with pytest.raises(InputError, match="both renamed and dropped"):
        ClassChanges({"a": "b"}, ["a"])


@pytest.mark.parametrize("suffix", ["bmp", "jp2", "jpg", "tif"])
def test_other_kinds_of_image_are_refused_when_cut_off(tmp_path, suffix):
    put(tmp_path / "a.xml", voc_xml(f"a.{suffix}", PAGES["a"]))
    Image.effect_noise((200, 100), 60).save(file := tmp_path / f"a.{suffix}")
    assert len(read_checked([tmp_path])[0].pages) == 1
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert file.name in report(tmp_path)


def test_crowds_alone_are_refused_but_cvats_masks_are_regions(tmp_path):
    data = coco_data({"a": [("text", BOX)]})
    image(tmp_path / "a.png")
    mask = {"size": [100, 200], "counts": [10, 5, 19985]}
    data["annotations"][0].update(iscrowd=1, segmentation=mask)
    assert "class 'text' has iscrowd 1" in report(put(tmp_path / "a.json", data))
    data["annotations"][0]["attributes"] = {"occluded": False}
    assert read_checked([put(tmp_path / "a.json", data)])[0].pages[0].crowd is None


@pytest.mark.parametrize("bug", [AttributeError, KeyError, TypeError, ValueError])
def test_a_bug_in_a_reader_is_not_blamed_on_the_file(tmp_path, monkeypatch, bug):
    monkeypatch.setattr(voc, "make_page", Mock(side_effect=bug))
    with pytest.raises(bug) as raised:
        read_annotations(export("voc", tmp_path))
    assert not isinstance(raised.value, InputError)


@every_format
def test_pages_without_their_images_are_skipped_on_request(tmp_path, caplog, kind):
    path = export(kind, tmp_path)
    (tmp_path / "images/a.png").unlink()
    assert "--skip-missing, fit, eval and convert leave out 1 of the pages" in report(path)
    (collection,) = read_checked([path], skip_missing=True)
    assert (regions_of(collection), collection.classes) == ([PAGES["b"]], ("text",))
    assert caplog.messages == ["Skipped 1 of the pages, whose images are missing."]


def test_a_later_round_adds_pages_and_replaces_labels(tmp_path):
    first = export("coco", tmp_path)
    second = export("voc", tmp_path, {"b": [("Title", BOX)], "c": [("stamp", BOX)]})
    (collection,) = read_checked([[first, second]])
    assert regions_of(collection) == [PAGES["a"], [("title", BOX)], [("stamp", BOX)]]
    assert [page.page_id for page in collection.pages] == [1, 2, 3]
