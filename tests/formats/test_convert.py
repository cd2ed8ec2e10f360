"""``graphkd convert``."""

import json
import shutil
from pathlib import Path

import pytest
from exports import PAGES, alto_xml, coco_data, export, image, page_xml, put, regions_of

from graphkd_d2.cli import main
from read_d2.formats import read_annotations, read_checked


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(command):
    return main(["convert", *command.split()])


def written(file="out.json"):
    return json.loads(Path(file).read_text())["images"]


def test_paths_lead_to_the_images_and_classes_change(capsys):
    export("page", Path("set"))
    assert convert("set --out new/out.json --rename text=body --drop title") == 0
    assert "2 pages with 2 regions" in capsys.readouterr().out
    assert written("new/out.json")[0] == {
        "id": 1, "file_name": "../set/images/a.png", "width": 200, "height": 100
    }  # fmt: skip
    assert read_checked([Path("new/out.json")])[0].classes == ("body",)


def test_without_images_pages_keep_their_names_and_documents(capsys):
    for book in ("one", "two"):
        put(Path(f"set/{book}/page/a.xml"), page_xml("a.png", PAGES["a"]))
    assert convert("set --out out.json") == 0
    assert "images of 2 pages were not found" in capsys.readouterr().out
    assert [(page["file_name"], page["doc"]) for page in written()] == [
        ("one/a.png", "one"),
        ("two/a.png", "two"),
    ]
    assert [page.document for page in read_annotations("out.json").pages] == ["one", "two"]


def test_doclaynets_documents_are_kept():
    data = coco_data()
    data["images"][0]["doc_name"] = "report.pdf"
    put(Path("in.json"), data)
    assert convert("in.json --out out.json") == 0
    assert [page.get("doc") for page in written()] == ["report.pdf", None]


def test_lengths_become_pixels_where_the_image_is_there():
    put(
        Path("a.xml"),
        alto_xml("a.png", [("text", (50, 50, 100, 100))], unit="mm10", size=(1000, 500)),
    )
    image(Path("a.png"))
    assert convert("a.xml --out out.json") == 0
    assert regions_of(read_annotations("out.json")) == [[("text", (10, 10, 20, 20))]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("voc --out coco/pages.json", "already exists"),
        ("coco --out coco/pages.json --overwrite", "among the files to convert"),
        ("voc --out voc/xml/a.xml --overwrite", "a .json file"),
        ("voc --out out.json --drop nope", "no classes ['nope']"),
        ("voc --out out.json --rename text=a --rename text=b", "two names"),
        ("yolo --out out.json", "the image 'a' is not in"),
        ("nowhere --out out.json", "nowhere: No such file"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(command, message, capsys):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    for kind in ("coco", "voc", "yolo"):
        export(kind, Path(kind))
    shutil.rmtree("yolo/images")
    before = files()
    assert convert(command) == 1
    assert message in capsys.readouterr().err
    assert files() == before


def test_overwrite_replaces_the_file():
    put(Path("out.json"), "old")
    assert convert(f"{export('voc', Path('set'))} --out out.json --overwrite") == 0
    assert len(written()) == 2


@pytest.mark.parametrize("kind", ["page", "yolo"])
def test_pages_without_their_images_can_be_left_out(kind):
    path = export(kind, Path("set"))
    Path("set/images/a.png").unlink()
    assert convert(f"{path} --out out.json --skip-missing") == 0
    assert [page["file_name"] for page in written()] == ["set/images/b.png"]
