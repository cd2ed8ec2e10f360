"""Files that real tools wrote, against their index."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from exports import image, regions_of

from read_d2.formats import read_annotations

FORMATS = Path(__file__).parents[3] / "shared/data/formats"
pytestmark = pytest.mark.skipif(not FORMATS.exists(), reason="the files are not on this machine")
# See docs/formats.md.
LEFT_OUT = {
    "page2017_prima_simple.xml": 9,
    "alto4_escriptorium_dummy.xml": 1,
    "labelstudio_native.json": 2,
}


def index():
    if not FORMATS.exists():
        return [{"file": "absent"}]
    return list(csv.DictReader((FORMATS / "INDEX.tsv").read_text().splitlines(), delimiter="\t"))


def read(name, folder):
    if not name.endswith(".txt"):
        return read_annotations(FORMATS / name)
    for file in FORMATS.glob("yolo_cvat.*"):
        shutil.copy(file, folder)
    image(folder / "yolo_cvat.jpg", (500, 281))
    return read_annotations(folder / name)


@pytest.mark.parametrize("row", index(), ids=lambda row: row["file"])
def test_the_regions_are_those_of_the_index(tmp_path, row):
    collection = read(row["file"], tmp_path)
    first = collection.pages[0]
    counts = Counter(name for page in regions_of(collection) for name, _ in page)
    assert (first.width, first.height) == (int(row["width"]), int(row["height"]))
    assert counts.total() == int(row["regions"]) - LEFT_OUT.get(row["file"], 0)
    # The index counts text by its element, where we go by its type or its tag.
    kinds = dict(entry.split("=") for entry in row["by_kind"].split())
    for name in kinds.keys() & counts.keys() - {"TextRegion", "parasites", "white"}:
        assert counts[name] == int(kinds[name])


@pytest.mark.parametrize(
    "names",
    [("page2019_escriptorium.xml", "alto4_escriptorium.xml"), ("voc_cvat.xml", "yolo_cvat.txt")],
)
def test_one_page_in_two_formats_reads_the_same(tmp_path, names):
    first, second = (sorted(regions_of(read(name, tmp_path))[0]) for name in names)
    assert [name for name, _ in first] == [name for name, _ in second]
    np.testing.assert_allclose([box for _, box in first], [box for _, box in second], atol=0.01)
