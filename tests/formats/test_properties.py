"""Any pages read back from every format, and any damage gives a message."""

import json
import random
import re
import tempfile
from pathlib import Path

from exports import HEIGHT, WIDTH, every_format, export, put, regions_of
from hypothesis import given, settings
from hypothesis import strategies as st

from graphkd_d2.cli import main
from read_d2.formats import read_annotations, read_checked
from read_d2.pages.errors import InputError


def span(side):
    return st.lists(st.integers(2, side), min_size=2, max_size=2, unique=True).map(sorted)


NAMES = st.text("aZ9é表 <&\"'-:", min_size=1, max_size=6).map(str.strip).filter(bool)
BOXES = st.tuples(span(WIDTH), span(HEIGHT)).map(lambda s: (s[0][0], s[1][0], s[0][1], s[1][1]))
PAGES = st.lists(st.lists(st.tuples(NAMES, BOXES), max_size=4), min_size=1, max_size=3).filter(any)
ODD_TEXT = [
    "",
    "-1",
    "0",
    "nan",
    "inf",
    "1e999",
    "1e-320",
    "9" * 400,
    "1,5",
    "x",
    "\0",
    "../..",
    "&",
]
ODD_VALUES = [*ODD_TEXT, None, True, -1, 0, 0.5, 1e308, 10**400, float("nan"), [], {}, [[]], [None]]


@every_format
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(pages=PAGES)
def test_pages_survive_each_format_and_conversion(kind, pages):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path = export(kind, folder / "set", {f"p{i}": page for i, page in enumerate(pages)})
        assert main(["convert", str(path), "--out", f"{folder}/out/pages.json"]) == 0
        for source in (path, folder / "out/pages.json"):
            assert regions_of(read_checked([source])[0]) == pages


def damage_bytes(content, rng):
    start = rng.randrange(len(content))
    end = rng.choice([start, start + 1, start + 20, len(content)])
    filling = rng.choice([b"", rng.randbytes(2), content[start:end] * 2, b"[" * 2000])
    return content[:start] + filling + content[end:]


def damage_word(content, rng):
    word = rng.choice(list(re.finditer(rb"[\w.]+", content)))
    return content[: word.start()] + rng.choice(ODD_TEXT).encode() + content[word.end() :]


def damage_value(content, rng):
    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    data = json.loads(content)
    node, key = rng.choice(list(places(data)))
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)
    return json.dumps(data).encode()


@every_format
def test_damage_gives_a_message_that_names_the_file_or_sound_pages(tmp_path, kind):
    path, rng, refused = export(kind, tmp_path), random.Random(0), 0
    file = path if path.is_file() else min(path.iterdir())
    clean = file.read_bytes()
    damages = [damage_bytes, damage_word, *[damage_value] * 2 * (file.suffix == ".json")]
    for _ in range(300):
        put(file, rng.choice(damages)(clean, rng))
        try:
            read_annotations(file)
            (collection,) = read_checked([file])
        except InputError as error:
            assert str(file) in str(error)
            refused += 1
            continue
        for page in collection.pages:
            assert (page.width, page.height) == (WIDTH, HEIGHT)
            assert (page.boxes[:, :2] <= page.boxes[:, 2:]).all()
            assert (abs(page.unit_boxes) < 2).all()
            assert set(page.labels) <= set(range(len(collection.classes)))
    assert 100 < refused < 300
