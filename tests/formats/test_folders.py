"""Folders as tools export them and people keep them."""

import os
import unicodedata

import pytest
from exports import (
    PAGES,
    alto_xml,
    coco_data,
    every_format,
    export,
    image,
    page_xml,
    put,
    regions_of,
    studio_result,
    studio_task,
    studio_value,
    voc_xml,
    yolo_text,
)

from read_d2.formats import read_annotations, read_checked
from read_d2.pages.errors import InputError

A = PAGES["a"]
YOLO, COCO = yolo_text(A, ["text", "title"]), coco_data({"a": A})


def studio(url):
    return [studio_task(url, [studio_result(studio_value(*region)) for region in A])]


LAYOUTS = {
    "Transkribus": (
        "job/book/a.jpg",
        {
            "job/book/page/a.xml": page_xml("a.jpg", A),
            "job/book/alto/a.xml": alto_xml("a.jpg", A[:1]),
            "job/book/txt/a.txt": "1871 12 13 14 15",
            "job/book/mets.xml": "<mets/>",
        },
    ),
    "eScriptorium": ("a.png", {"a.xml": alto_xml("a.png", A), "METS.xml": "<mets/>"}),
    "OCR-D": ("IMG/i_1.png", {"SEG/s_1.xml": page_xml("../IMG/i_1.png", A)}),
    "OCR-D workspace": ("IMG/i_1.png", {"SEG/s_1.xml": page_xml("IMG/i_1.png", A)}),
    "VOC": (
        "JPEGImages/a.jpg",
        {"Annotations/a.xml": voc_xml("a.jpg", A), "ImageSets/Main/train.txt": "a\n"},
    ),
    "renamed": ("7.png", {"7.xml": voc_xml("IMG_0001.jpg", A)}),
    "Windows": ("Images/A.JPG", {"XML/A.XML": page_xml("C:\\scans\\a.jpg", A)}),
    "recompressed": ("a.jpg", {"a.xml": page_xml("a.tif", A)}),
    "macOS": (unicodedata.normalize("NFD", "é.png"), {"x.xml": page_xml("é.png", A)}),
    "CVAT COCO": ("images/default/a.png", {"annotations/instances_default.json": COCO}),
    "CVAT YOLO": (
        "obj_train_data/a.png",
        {"obj_train_data/a.txt": YOLO, "obj.names": "text\ntitle", "train.txt": "data/a.png"},
    ),
    "Ultralytics": (
        "images/train/a.png",
        {"labels/train/a.txt": YOLO, "data.yaml": "names: [text, title]"},
    ),
    "Roboflow YOLO": (
        "valid/images/a.v2.png",
        {"valid/labels/a.v2.txt": YOLO, "data.yaml": "names: [text, title]", "README.txt": "Hi"},
    ),
    "Roboflow COCO": ("train/a.png", {"train/_annotations.coco.json": COCO}),
    "Label Studio YOLO": (
        "images/a.png",
        {"labels/0a1b2c3d-a.txt": YOLO, "classes.txt": "text\ntitle", "notes.json": {"info": {}}},
    ),
    "upload": ("images/é 1.png", {"t.json": studio("/data/upload/3/0a1b2c3d-%C3%A9_1.png")}),
    "upload of a copy": ("a (1).png", {"t.json": studio("/data/upload/3/0a1b2c3d-a_1.png")}),
    "Darknet": ("data/obj/a.png", {"data/obj/a.txt": YOLO, "data/obj.names": "text\ntitle"}),
    "YOLO splits of books": (
        "train/Faust/a.png",
        {"train/Faust/a.txt": YOLO, "data.yaml": "names: [text, title]"},
    ),
    "YOLO books": (
        "images/train/Faust/a.png",
        {"labels/train/Faust/a.txt": YOLO, "data.yaml": "names: [text, title]"},
    ),
    "local files": ("b/a 1.png", {"t.json": studio("/data/local-files/?d=home/b/a%201.png")}),
    "bucket": ("a.png", {"t.json": studio("s3://bucket/scans/a.png?signature=1")}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_export_layouts(tmp_path, layout):
    picture, files = LAYOUTS[layout]
    image(tmp_path / picture)
    for name, content in files.items():
        put(tmp_path / name, content)
    for path in (tmp_path, (tmp_path / next(iter(files))).parent):
        (collection,) = read_checked([path])
        assert regions_of(collection) == [A]
        assert collection.pages[0].file_name == str(tmp_path / picture)


@every_format
def test_what_windows_and_macos_add_changes_nothing(tmp_path, kind):
    export(kind, tmp_path)
    for file in [f for f in tmp_path.rglob("*") if f.is_file()]:
        if file.suffix != ".png":
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        put(file.with_name(f"._{file.name}"), b"\0\5\26\7")
        put(file.with_name(".DS_Store"), b"\0")
        put(tmp_path / "__MACOSX" / file.name, b"\0")
        file.rename(file.with_suffix(file.suffix.upper()))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert regions_of(read_checked([tmp_path])[0]) == list(PAGES.values())


@pytest.mark.parametrize(
    ("file", "name", "document"),
    [
        ("a.xml", "a.png", ""),
        ("train/page/a.xml", "a.png", ""),
        ("val2017/PAGE-XML/a.xml", "a.png", ""),
        ("train/Faust/page/a.xml", "a.png", "Faust"),
        ("alto/1871/03/a.xml", "a.png", "1871/03"),
        ("a.xml", "Faust.pdf_page_12.png", "Faust.pdf"),
        ("a.xml", "scan_jpg.rf.0a1b.jpg", "scan_jpg"),
    ],
)
def test_documents(tmp_path, file, name, document):
    put(tmp_path / file, page_xml(name, A))
    assert read_annotations(tmp_path).pages[0].document == document


def test_books_with_the_same_file_names_keep_their_own_images(tmp_path):
    for book in ("one", "two"):
        put(tmp_path / book / "pages.json", COCO)
        image(tmp_path / book / "a.png")
    pages = read_checked([tmp_path])[0].pages
    assert [(p.page_id, p.document, p.file_name) for p in pages] == [
        (1, "one", str(tmp_path / "one/a.png")),
        (2, "two", str(tmp_path / "two/a.png")),
    ]


@pytest.mark.parametrize(
    ("files", "pictures", "cause"),
    [
        ({"mets.xml": "<mets/>"}, [], "holds no file of COCO, PAGE-XML"),
        ({"a.xml": page_xml("a.png", A), "b.json": COCO}, [], "PAGE-XML .* and COCO"),
        ({"a.xml": page_xml("a.png", A), "x.xml": alto_xml("a.png", A)}, ["a.png"], "twice"),
        ({"a.xml": page_xml("a.png", A), "b.xml": "<PcGts"}, ["a.png"], "b.xml: not valid XML"),
        ({"a.xml": page_xml("a.tif", A)}, ["a.png", "a.jpg"], r"any of \['a.jpg', 'a.png'\]"),
        ({"a.xml": voc_xml("b.png", A)}, ["a.png", "b.png"], "names the image .* named after"),
    ],
)
def test_ambiguous_folders_are_refused(tmp_path, files, pictures, cause):
    for name, content in files.items():
        put(tmp_path / name, content)
    for name in pictures:
        image(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_checked([tmp_path])


def test_a_broken_file_of_another_kind_is_passed_over(tmp_path):
    export("page", tmp_path)
    put(tmp_path / "metrics.json", "{}\n{}\n")
    assert regions_of(read_annotations(tmp_path)) == list(PAGES.values())


@every_format
def test_folders_are_not_listed_for_each_page(tmp_path, monkeypatch, kind):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    counts = []
    for pages in (2, 20):
        path = export(kind, tmp_path / str(pages), {f"p{i}": A for i in range(pages)})
        listed.clear()
        read_checked([path])
        counts.append(len(listed))
    assert counts[0] == counts[1] > 0


def test_roboflows_copies_share_a_document_in_yolo_too(tmp_path):
    for name in ("scan_jpg.rf.0a1b", "scan_jpg.rf.2c3d"):
        put(tmp_path / f"labels/{name}.txt", YOLO)
        image(tmp_path / f"images/{name}.jpg")
    assert [page.document for page in read_annotations(tmp_path).pages] == ["scan_jpg"] * 2


def test_yolo_takes_no_names_from_outside_its_dataset(tmp_path):
    put(tmp_path / "coco.names", "person\nbicycle")
    put(tmp_path / "data/mine/labels/a.txt", YOLO)
    image(tmp_path / "data/mine/images/a.png")
    assert read_annotations(tmp_path / "data/mine").classes == ("0", "1")


def test_yolos_names_are_read_once_for_all_books(tmp_path):
    put(tmp_path / "data.yaml", "names: [")
    for book in "abc":
        put(tmp_path / f"labels/{book}/a.txt", YOLO)
        image(tmp_path / f"images/{book}/a.png")
    with pytest.raises(InputError) as raised:
        read_annotations(tmp_path)
    assert str(raised.value).count("not valid YAML") == 1


def test_books_in_alto_and_in_page_are_one_set(tmp_path):
    put(tmp_path / "one/a.xml", alto_xml("a.png", A))
    put(tmp_path / "two/alto/a.xml", alto_xml("a.png", A[:1]))
    put(tmp_path / "two/page/a.xml", page_xml("a.png", PAGES["b"]))
    for book in ("one", "two"):
        image(tmp_path / book / "a.png")
    (collection,) = read_checked([tmp_path])
    assert regions_of(collection) == list(PAGES.values())
    assert [page.document for page in collection.pages] == ["one", "two"]


@pytest.mark.parametrize("name", ["book2/a.jpg", "book2/a.png", "../all/book2/images/a.png"])
def test_the_image_of_another_book_is_not_taken(tmp_path, name):
    data = coco_data({"a": A})
    data["images"][0]["file_name"] = name
    image(tmp_path / "images/a.png")
    for content in (data, studio(f"/data/local-files/?d={name}")):
        with pytest.raises(InputError, match=f"the image '{name}' is not in"):
            read_checked([put(tmp_path / "pages.json", content)])


@pytest.mark.parametrize("name", ["train/a.png", "../media/upload/1/0a1b2c3d-a.png", "D:/b/a.png"])
def test_folders_that_name_no_book_may_be_absent(tmp_path, name):
    data = coco_data({"a": A})
    data["images"][0]["file_name"] = name
    picture = image(tmp_path / "images/a.png")
    assert read_checked([put(tmp_path / "pages.json", data)])[0].pages[0].file_name == str(picture)


def test_an_image_is_not_its_own_document(tmp_path):
    data = coco_data()
    data["images"][0]["doc"], data["images"][1]["doc"] = "books/one/a.png", "books/b.pdf"
    pages = read_annotations(put(tmp_path / "pages.json", data)).pages
    assert [page.document for page in pages] == ["", "books/b.pdf"]
