"""Telling a copy of a page from a page like it."""

import io

import pytest
from PIL import Image, ImageDraw

from graphkd_d2.data.lookalikes import Lookalikes


def form(name):
    page = Image.new("L", (850, 1100), 255)
    draw = ImageDraw.Draw(page)
    draw.rectangle((60, 40, 790, 100), fill=40)
    for top in range(130, 1000, 60):
        draw.rectangle((60, top, 790, top + 60), outline=0, width=2)
        draw.text((70, top + 5), "Name of the applicant", fill=0, font_size=14)
    draw.text((300, 215), name, fill=0, font_size=16)
    return page


@pytest.fixture
def known(tmp_path):
    form("Ash").save(tmp_path / "form.png")
    return Lookalikes([tmp_path / "form.png"])


def test_a_small_jpeg_is_a_copy(known):
    form("Ash").resize((425, 550)).save(file := io.BytesIO(), "JPEG", quality=60)
    assert Image.open(file) in known


@pytest.mark.parametrize("tone", [lambda v: 30 + v * 0.7, lambda v: 255 * (v > 160)])
def test_another_tone_is_a_copy(known, tone):
    assert form("Ash").point([int(tone(v)) for v in range(256)]) in known


def test_another_filling_of_a_form_is_not(known):
    assert form("Hornbeam and Rowan") not in known


def test_nothing_is_a_copy_of_no_pages():
    assert form("Ash") not in Lookalikes([])
