"""The text layer, on PDFs that are written here and with blocks that are given."""

import numpy as np
import pypdfium2
import pytest

from graphkd_d2.inference.text import is_right_to_left
from graphkd_d2.inference.text_layer import fit_to_words, visible_words, with_texts
from read_d2.pages.characters import read_characters
from read_d2.pages.layout import Layout
from read_d2.pages.roles import class_roles

CLASSES = ["Text", "Table", "Page-header", "Page-footer"]
SIDE, WHOLE = 400, [30, 60, 370, 340]
# Font M shows Latin letters, which stand for these characters.
MAPPED = {"L": "FB01", "a": "05D0", "b": "05D1", "c": "05D2", "X": "D835DC65", "P": "E123"}
JAPANESE = (
    "<</Type/Font/Subtype/Type0/BaseFont/Absent/Encoding/UniJIS-UCS2-%s/DescendantFonts[%s]>>"
)
CID_FONT = (
    "<</Type/Font/Subtype/CIDFontType2/BaseFont/Absent/CIDSystemInfo<</Registry(Adobe)"
    "/Ordering(%s)/Supplement 2>>/FontDescriptor<</Type/FontDescriptor/FontName/Absent/Flags 4"
    "/Ascent 880/Descent -120/FontBBox[0 -120 1000 880]>>>>"
)


def pdf(content):
    def stream(text):
        return f"<</Length {len(text)}>>stream\n{text}\nendstream"

    pairs = " ".join(f"<{ord(letter):02X}> <{code}>" for letter, code in MAPPED.items())
    helvetica = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica%s>>"
    fonts = {
        "F": helvetica % "/Encoding/WinAnsiEncoding",
        "M": helvetica % "/ToUnicode 5 0 R",
        "T": "<</Type/Font/Subtype/Type1/BaseFont/Tall/FontDescriptor<</Type/FontDescriptor"
        "/Flags 32/Ascent 800/Descent -900/FontBBox[0 -900 1000 800]>>>>",
        "J": JAPANESE % ("H", CID_FONT % "Japan1"),
        "V": JAPANESE % ("V", CID_FONT % "Japan1"),
        "U": (JAPANESE % ("H", CID_FONT % "Identity")).replace("UniJIS-UCS2", "Identity"),
    }
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {SIDE} {SIDE}]/Contents 4 0 R/Resources<</Font<<"
        + "".join(f"/{name}{font}" for name, font in fonts.items())
        + ">>>>>>",
        stream(content),
        stream(f"begincmap {len(MAPPED)} beginbfchar {pairs} endbfchar endcmap"),
    ]
    body = "".join(f"{number} 0 obj {text} endobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>".encode("cp1252")


def text(string, x=50, y=100, size=10, font="F", style="", axes="1 0 0 1"):
    """A line whose baseline starts at x, y from the page's top left."""
    string = string if string[0] in "<[" else f"({string})"
    show = "TJ" if string[0] == "[" else "Tj"
    return f"q BT {style} /{font} {size} Tf {axes} {x} {SIDE - y} Tm {string} {show} ET Q "


def lines(*strings, x=50, y=100, **style):
    return "".join(text(string, x, y + 12 * row, **style) for row, string in enumerate(strings))


def read(content, boxes=(), labels=None, classes=CLASSES):
    with pypdfium2.PdfDocument(pdf(content)) as document:
        page = document[0]
        words = read_characters(page, np.array([[1.0, 0], [0, -1], [0, SIDE]]))
        words = visible_words(words, page.render().to_pil())
    labels, roles = np.array(labels or [0] * len(boxes), int), class_roles(classes)
    given = Layout(np.reshape(boxes, (-1, 4)) * 1.0, labels, SIDE, SIDE, scores=np.ones(len(boxes)))
    blocks, owners = fit_to_words(given, words, roles, 0.1)
    return with_texts(blocks, words, owners, roles)


def test_a_text_block_takes_the_edges_of_its_words_even_those_that_it_fell_short_of():
    found = read(lines("one two three", "four five six"), [[45, 88, 85, 119]])
    assert found.texts == ("one two three four five six",)
    assert found.boxes[0] == pytest.approx([50, 93, 111, 114], abs=1)


def test_an_oversized_glyph_does_not_stretch_its_block_but_a_tall_font_keeps_its_height():
    assert read(text("the sum") + text("E", 90, font="T"), [[45, 88, 99, 104]]).boxes[0, 3] < 103
    assert read(text("the sum", font="T"), [[45, 88, 99, 110]]).boxes[0, 3] > 107


def test_uncovered_text_becomes_blocks_and_no_word_is_in_two():
    content = lines("first block") + lines("missed by", "the network", y=200) + text("7", 200, 390)
    found = read(content, [[45, 88, 120, 104], [60, 90, 130, 106]])
    assert sorted(filter(None, found.texts)) == ["7", "first block", "missed by the network"]
    assert [CLASSES[label] for label in found.labels[-2:]] == ["Text", "Page-footer"]


def test_a_model_without_a_text_class_keeps_its_blocks():
    found = read(lines("a cell") + lines("prose", y=200), [[40, 80, 99, 120]], classes=["Stamp"])
    assert found.texts == ("a cell",) and found.boxes.tolist() == [[40, 80, 99, 120]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lines("a hyphen-", "ated word"), "a hyphenated word"),
        (lines("Anglo-", "Saxon, 1990-", "1995"), "Anglo-Saxon, 1990-1995"),
        (lines("well-known or well-", "known"), "well-known or well-known"),
        (lines("the end of the col-"), "the end of the col-"),
        (text("Lnd X P", font="M"), "find \U0001d465 \ufffd"),
        (
            lines("he river rose", "all night", x=72) + text("T", 50, 112, 30),
            "The river rose all night",
        ),
        (
            text("T", 50, 112, 30) + lines("he river rose", "all night", x=72),
            "The river rose all night",
        ),
        (lines("first", "second", x=62) + text("•"), "• first second"),
        (text("cba", font="M"), "\u05d0\u05d1\u05d2"),
        (text("cc bb aa", font="M"), "\u05d0\u05d0 \u05d1\u05d1 \u05d2\u05d2"),
        (text("[(G) 60 (\xb4) 500 (alvez)]"), "Gálvez"),
        (text("[(Galvez) 2450 (\xb4) -2500 (wrote)]"), "Gálvez wrote"),
        (lines("<65E5672C8A9E>", "<65875B57>", font="J"), "日本語文字"),
        (
            lines("<65E5>", "<672C>", x=99, font="J") + lines("<6587>", "<5B57>", x=85, font="J"),
            "日本文字",
        ),
        (text("<65E5672C>", 99, font="V") + text("<65875B57>", 85, font="V"), "日本文字"),
        (text("<002400250026>", font="U"), "\ufffd" * 3),
    ],
)
def test_the_text_of_a_block(content, expected):
    assert read(content, [WHOLE]).texts == (expected,)


def test_a_table_that_is_stored_by_columns_is_given_in_rows():
    content = lines(*"abcd") + lines(*"1234", x=150)
    assert read(content, [WHOLE], [1]).texts == ("a 1\nb 2\nc 3\nd 4",)


@pytest.mark.parametrize(
    "hidden",
    [
        text("white", y=200, style="1 g"),
        text("unpainted", y=200, style="3 Tr"),
        text("over", 52, 100.5, style="3 Tr"),
        text("over", 52, 100.5, style="1 g"),
        text("outside", x=450),
        text("covered", y=200) + "40 190 99 30 re f ",
        text("<65E5672C>", y=200, font="J", style="1 g"),
    ],
)
def test_hidden_text_is_left_out(hidden):
    assert read(hidden + text("plain to see")).texts == ("plain to see",)


def test_an_ocr_layer_counts_where_the_scan_has_ink():
    ink = "".join(f"{x} 300 1 7 re f " for x in range(50, 90, 3))
    assert read(ink + text("scanned", style="3 Tr")).texts == ("scanned",)


def test_text_whose_font_is_missing_becomes_a_block():
    assert read(text("<65E5672C8A9E>", font="J")).texts == ("日本語",)


def test_a_watermark_and_line_numbers_stay_out_of_the_paragraph():
    body = lines(*["words of the paragraph"] * 5, x=90)
    mark = text("DRAFT", 100, 150, 20, axes=".8 .6 -.6 .8")
    found = read(body + lines(*"12345") + mark, [[85, 88, 200, 152]])
    assert found.texts == (" ".join(["words of the paragraph"] * 5), "DRAFT", "1 2 3 4 5")
    assert [CLASSES[label] for label in found.labels] == ["Text", "Page-footer", "Page-footer"]


def test_a_block_found_for_a_watermark_alone_is_dropped():
    content = text("prose") + text("DRAFT", 100, 250, 40, axes=".8 .6 -.6 .8")
    assert read(content, [[45, 88, 85, 104], [110, 200, 140, 230]]).texts == ("prose", "DRAFT")


def test_a_text_block_that_starts_with_a_bullet_is_a_list_item():
    assert read(text("• an item"), [WHOLE], classes=["Text", "List-item"]).labels.tolist() == [1]


def test_the_direction_is_that_of_most_letters():
    assert is_right_to_left("שלום עולם PDF 2024")
    assert not is_right_to_left("The word שלום means peace") and not is_right_to_left("2024")


def test_cells_of_many_lines_stay_whole_in_a_table_of_few_rows():
    content = lines("head") + lines(*"abcdef", y=115) + lines(*"ghijkl", x=150, y=115)
    found = read(content + lines("foot", y=190) + lines("late", x=150), [WHOLE], [1])
    assert all("\n".join(cell) in found.texts[0] for cell in ("abcdef", "ghijkl"))


def test_a_full_stop_stays_close_to_a_footnote_mark():
    content = text("Ready") + text("1", 78.9, 95, size=6) + text(". Next", 82.2)
    assert "1. Next" in read(content, [WHOLE]).texts[0]


def test_a_page_number_amid_the_page_stays_a_running_foot():
    found = read(text("17", y=200), [[45, 188, 120, 204]], [3])
    assert [CLASSES[label] for label in found.labels] == ["Page-footer"]


def test_a_running_head_amid_the_page_is_text():
    boxes = [[45, 8, 120, 24], [45, 188, 120, 204]]
    found = read(text("Annual report", y=20) + text("Kept here", y=200), boxes, [2, 2])
    assert [CLASSES[label] for label in found.labels] == ["Page-header", "Text"]
