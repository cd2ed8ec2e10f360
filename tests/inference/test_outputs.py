"""What ``graphkd detect`` writes, and what it must never replace. A stand-in finds the blocks."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import unquote

import numpy as np
import pytest
from lxml import html
from markdown_it import MarkdownIt
from PIL import Image

from graphkd_d2.cli import main
from graphkd_d2.inference import outputs
from graphkd_d2.inference.captions import link_captions
from graphkd_d2.inference.destinations import relative_path
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.drawing import draw_blocks
from graphkd_d2.inference.markdown import page_markdown
from read_d2.formats import read_annotations
from read_d2.pages.layout import Layout

# Each block's class, box on a page of 100 x 100, and text.
BLOCKS = [
    ("Page-header", (10, 2, 90, 5), "Running head"),
    ("Title", (10, 8, 90, 14), "On *stars*"),
    ("List-item", (10, 16, 90, 20), "• First"),
    ("Caption", (10, 26, 90, 29), "Table 1: Sums"),
    ("Table", (25, 30, 75, 55), "a b\n1 2"),
    ("Picture", (10, 70, 90, 90), ""),
]


def layout(blocks, classes, size=(100, 100)):
    names, boxes, texts = zip(*blocks, strict=True)
    boxes, labels = np.array(boxes) * (size * 2) / 100, np.array(list(map(classes.index, names)))
    return Layout(boxes, labels, *size, scores=np.ones(len(names)), texts=texts)


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """A working folder with a PDF of two pages of 2 x 2 inches, and two books of scans."""
    monkeypatch.chdir(tmp_path)
    page = Image.new("RGB", (144, 144), "white")
    page.save("a b.pdf", save_all=True, append_images=[page])
    for book in ("one", "two"):
        Path("books", book).mkdir(parents=True)
        Image.new("RGB", (100, 100), len(book) + ord(book[0])).save(f"books/{book}/0001.png")

    def find(self, page, threads):
        found = layout(BLOCKS, self.classes, page.image.size)
        return found if page.to_points is not None else replace(found, texts=None)

    monkeypatch.setattr(Detector, "find", find)


def detect(*arguments):
    return main(["detect", "--model", "doclaynet_tiny_v1", "--threads", "1", *arguments])


def interrupted(monkeypatch, *arguments):
    """Stops when every page is finished, but no file of results is written."""
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_all_pages", Mock(side_effect=KeyboardInterrupt))
        assert detect(*arguments) == 130


def rendered(markdown):
    return html.fragment_fromstring(
        MarkdownIt("gfm-like", {"linkify": False}).render(markdown), True
    )


def test_crops_are_at_print_resolution_and_linked_to_their_captions(capsys):
    assert detect("a b.pdf", "--pages", "2", "--crops", "crops") == 0
    (page,) = map(json.loads, capsys.readouterr().out.splitlines())
    *_, table, picture = page["blocks"]
    assert page["page"] == 2 and [b["text"] for b in page["blocks"]] == [b[2] for b in BLOCKS]
    assert page["blocks"][table["caption"]]["text"] == "Table 1: Sums" and "caption" not in picture
    assert sorted(map(str, Path("crops").iterdir())) == [table["crop"], picture["crop"]]
    with Image.open(table["crop"]) as crop:  # an inch by half an inch, and a margin
        assert crop.size == pytest.approx((304, 154), abs=1)
    assert detect("a b.pdf", "--out", "a.json") == 0
    boxes = json.loads(Path("a.json").read_text())["annotations"]
    assert [(box["id"], box["caption_id"]) for box in boxes if "caption_id" in box] == [
        (5, 4),
        (11, 10),
    ]


@pytest.mark.parametrize(
    ("blocks", "links"),
    [
        # Each caption stands above its table, and the second is nearer to the first table too.
        (
            [
                ("Caption", 0, 3, ""),
                ("Table", 7, 30, ""),
                ("Caption", 33, 36, ""),
                ("Table", 37, 60, ""),
            ],
            {1: 0, 3: 2},
        ),
        ([("Picture", 0, 30, ""), ("Caption", 34, 37, "Fig. 2"), ("Table", 38, 60, "")], {0: 1}),
        ([("Picture", 0, 20, ""), ("Picture", 22, 40, ""), ("Caption", 42, 45, "")], {0: 2, 1: 2}),
        ([("Picture", 0, 20, ""), ("Caption", 60, 63, "")], {}),
    ],
)
def test_captions(blocks, links):
    classes = ["Caption", "Picture", "Table"]
    boxes = [(name, (10, top, 90, bottom), text) for name, top, bottom, text in blocks]
    assert link_captions(layout(boxes, classes), classes) == links


def test_markdown(capsys):
    assert detect("a b.pdf", "books/one/0001.png", "--pages", "1", "--out", "out/a.md") == 0
    page = rendered(Path("out/a.md").read_text())
    found = [(part.tag, part.text_content().strip()) for part in page.iterchildren("*")]
    assert found[:7] == [
        *[("h1", "On *stars*"), ("ul", "First"), ("p", "Table 1: Sums")],
        *[("p", ""), ("pre", "a b\n1 2"), ("p", ""), ("p", "0001.png has no text layer.")],
    ]
    crops = [Path("out", unquote(image.get("src"))) for image in page.iter("img")]
    assert len(crops) == 4 and all(crop.is_file() for crop in crops)
    assert "1 of 2 pages have no text layer" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["Text", "Section-header", "List-item", "Table"])
def test_text_stays_text_in_markdown(kind):
    texts = [
        "<script>a</script>",
        "![a](b) [c]: d",
        "# a #",
        "> a",
        "+ a",
        "---",
        "```",
        "~~a~~ \\*",
    ]
    texts += ["_a_ __b__ snake_case", "&amp; &#35; R&D", "a | b", "`a`", "<!--", "-5", "1.5 m"]
    texts += ["1999. A year", "2)"] if kind != "List-item" else []
    for text in texts:
        record = {"file": "--><b>.pdf", "page": 1, "blocks": [{"type": kind, "text": text}]}
        page = rendered(page_markdown(record, str))
        assert page.text_content().strip() == text
        assert len(list(page.iter("*"))) == (3 if kind in ("List-item", "Table") else 2), text


@pytest.mark.parametrize("kind", ["page", "alto", "label-studio"])
@pytest.mark.parametrize("out", ["out", "books/out"])
def test_a_folder_of_results_reads_back_with_its_books_and_images(kind, out):
    for _ in range(2):  # the second run takes none of the first one's files for input
        assert detect("books", "a b.pdf", "--out", out, "--format", kind, "--overwrite") == 0
    images = sorted(
        str(f.relative_to(out)) for f in Path(out).rglob("*") if f.suffix in (".png", ".jpg")
    )
    assert images == ["a b-p0001.jpg", "a b-p0002.jpg", "books/one/0001.png", "books/two/0001.png"]
    assert Path(out, images[-1]).read_bytes() == Path("books/two/0001.png").read_bytes()
    if kind == "label-studio":
        assert len(json.loads(Path(out, "tasks.json").read_text())) == 4
    else:
        pages = read_annotations(out).pages
        assert list(map(len, pages)) == [6] * 4 and len({page.document for page in pages}) == 3


def test_a_link_never_replaces_a_scan(capsys):
    assert detect("books/one", "--out", "books/two", "--overwrite") == 1
    assert "0001.png is not the same image" in capsys.readouterr().err
    assert not Path("books/two/0001.png").is_symlink()


def test_results_can_lie_beside_the_scans():
    shutil.copy("books/one/0001.png", "books/one/0001.tif")
    assert detect("books", "--out", "books") == 0
    assert len(list(Path("books").rglob("*.xml"))) == 3
    assert not any(file.is_symlink() for file in Path("books").rglob("*"))


@pytest.mark.parametrize(
    "arguments", [["--format", "alto"], ["--format", "page", "--out", "a.json"], ["--out", "a.csv"]]
)
def test_a_format_needs_a_place_that_suits_it(arguments, capsys):
    assert detect("books", *arguments) == 1
    assert "--out DIR" in (error := capsys.readouterr().err) or "or a folder" in error


@pytest.mark.parametrize("again", ["a b.pdf", "books"])
def test_an_interrupted_run_gives_no_right_to_replace_a_file(monkeypatch, capsys, again):
    interrupted(monkeypatch, "a b.pdf", "--out", "a.json")
    Path("a.json").write_text("mine")
    assert detect(again, "--out", "a.json") == 1
    assert "a.json already exists" in capsys.readouterr().err
    assert Path("a.json").read_text() == "mine"


def test_the_crops_of_another_file_of_the_same_name_are_not_replaced(capsys):
    assert detect("books/one", "--crops", "crops") == 0
    assert detect("books/one", "--crops", "crops") == 0
    before = Path("crops/0001-block004.png").read_bytes()
    assert detect("books/two", "--crops", "crops") == 1
    assert "0001-block004.png already exists" in capsys.readouterr().err
    assert Path("crops/0001-block004.png").read_bytes() == before


def test_deleted_pictures_are_made_again(monkeypatch):
    arguments = "a b.pdf", "--out", "a.json", "--crops", "crops"
    interrupted(monkeypatch, *arguments)
    deleted = [Path("a_pages/a b-p0001.jpg"), Path("crops/a b-p0002-block005.png")]
    for file in deleted:
        file.unlink()
    assert detect(*arguments) == 0 and all(file.exists() for file in deleted)


def test_a_second_run_on_one_place_is_refused(monkeypatch, capsys):
    write, statuses = outputs.write_all_pages, []

    def meanwhile(*arguments):
        statuses.append(detect("a b.pdf", "--out", "a.jsonl", "--overwrite"))
        write(*arguments)

    monkeypatch.setattr(outputs, "write_all_pages", meanwhile)
    assert detect("books", "--out", "a.jsonl") == 0 and statuses == [1]
    assert "a.jsonl: another run is writing it" in capsys.readouterr().err
    assert len(Path("a.jsonl").read_text().splitlines()) == 2 and not list(Path().glob(".*"))


def test_a_file_on_another_drive_has_an_absolute_path(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", Mock(side_effect=ValueError))
    assert relative_path(Path("a b.pdf"), Path("books")) == Path("a b.pdf").resolve().as_posix()


@pytest.mark.parametrize("names", ["éè", "Жя", "表図"])
def test_letters_beyond_ascii_are_drawn(names):
    page = Image.new("RGB", (900, 900))
    drawn = [
        draw_blocks(page, layout([(n, (9, 9, 50, 50), "")], [n], page.size), [n]) for n in names
    ]
    assert drawn[0] != drawn[1]  # as two empty boxes would be


def test_markdown_parts_the_items_of_one_block_and_leaves_numbered_headings_plain():
    blocks = [{"type": "Title", "text": "1. Aims"}, {"type": "List-item", "text": "• a • b"}]
    text = page_markdown({"file": "a.pdf", "page": 1, "blocks": blocks}, str)
    assert text.endswith("# 1. Aims\n\n- a\n\n- b\n\n")
