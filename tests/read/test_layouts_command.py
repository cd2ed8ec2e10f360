import json
from pathlib import Path

import pytest
from PIL import Image
from read_pages import CLASSES, articles

from graphkd_d2.cli import main
from read_d2.formats import coco
from read_d2.formats.coco import read_coco, write_coco
from read_d2.formats.page_xml import write_page
from read_d2.formats.reading import read_parts
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_coco(articles(12), "real.json")


def layouts(command):
    return main(["layouts", *command.split()])


def test_train_sample_score(capsys):
    Path("quick.yaml").write_text("model: {code_size: 16}\ntraining: {max_steps: 3}")
    assert layouts("train real.json --out model --config quick.yaml") == 0
    assert Image.open("model/samples.png").format == "PNG"
    assert layouts("sample --count 9 --out new.json --model model --with-class figure=1") == 0
    samples = read_coco("new.json")
    assert samples.classes == CLASSES
    assert [2 in page.labels for page in samples.pages] == [True] * 9
    assert layouts("sample --count 2 --out like.json --model model --real real.json --like 3") == 0
    assert len(read_coco("like.json").pages) == 2
    capsys.readouterr()
    assert layouts("score real.json new.json --json --train real.json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["docsim"] > 0
    assert 0 < report["docsim_normalised"] < 1
    assert report["near_copies"] == 0


def test_the_shipped_generator_is_the_default_and_a_seed_repeats():
    assert layouts("sample --count 3 --out a.json --sheet a.png --real real.json") == 0
    first = Path("a.json").read_bytes()
    assert layouts("sample --count 3 --out a.json --overwrite") == 0
    assert Path("a.json").read_bytes() == first
    assert Image.open("a.png").format == "PNG"


def test_a_folder_of_another_format_serves_as_well(capsys):
    for number, page in enumerate(read_coco("real.json").pages):
        write_page(page, CLASSES, Path(f"page/{number}.xml"))
    assert layouts("score real.json page --json --train page") == 0
    assert json.loads(capsys.readouterr().out)["docsim_normalised"] > 0.95
    Path("quick.yaml").write_text("model: {code_size: 16}\ntraining: {max_steps: 1}")
    assert layouts("train page --out model --config quick.yaml --rename figure=plate") == 0
    assert layouts("sample --count 1 --out new.json --model model") == 0
    assert {"plate", "figure"} & set(read_coco("new.json").classes) == {"plate"}


def test_score_prints_a_table(capsys):
    assert layouts("score real.json real.json") == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["docsim_normalised", "1"] in rows
    assert ["pages", "12", "12"] in rows


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train empty.json --out model", "empty.json: no page has a box"),
        ("train real.json --out .", "already exists"),
        ("sample --count 1 --out real.json", "real.json: already exists"),
        ("sample --count 1 --out real.json --real real.json --overwrite", "different files"),
        ("sample --count 0 --out new.json", "from 1 to"),
        ("render --count 1 --out pages --seed -1", "must not be negative"),
        ("sample --count 1 --out new.json --model nope", "read_doclaynet_v1"),
        ("sample --count 1 --out new.json --like 1", "--real"),
        ("sample --count 1 --out new.json --real real.json --like 99", "real.json: 0 pages"),
        ("score real.json empty.json", "empty.json: the generated set has no pages"),
        ("score real.json missing.json", "graphkd: missing.json: No such file"),
    ],
)
def test_mistakes_get_a_message_and_harm_nothing(command, message, capsys):
    write_coco(Collection([], CLASSES), "empty.json")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert layouts(command) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
    assert not list(Path().glob("*/*"))


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(coco, "PART_BYTES", 2000)


@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}])
def test_a_large_file_is_read_in_parts(small_parts, style):
    data = json.loads(Path("real.json").read_text()) | {"licenses": [], "note": "é ]"}
    Path("real.json").write_text(json.dumps(data, ensure_ascii=False, **style), "utf-8-sig")

    def contents(parts):
        pages = [page for part in parts for page in part.pages]
        return sorted((p.page_id, p.boxes.tolist(), p.labels.tolist()) for p in pages)

    parts = list(read_parts("real.json"))
    assert max(len(part.pages) for part in parts) < 12
    assert contents(parts) == contents([read_coco("real.json")])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-1], "not valid JSON: .*premature EOF"),
        (lambda text: text + text, "not valid JSON: .*trailing garbage"),
        (lambda text: text.replace('"image_id": 3,', '"image_id": 77,'), "unlisted image_id 77"),
        (lambda text: text.replace('"images"', '"pages"'), "unlisted image_id"),
    ],
)
def test_a_damaged_large_file_is_refused(small_parts, damage, cause):
    Path("real.json").write_text(damage(Path("real.json").read_text()))
    with pytest.raises(InputError, match=rf"real\.json: .*{cause}"):
        list(read_parts("real.json"))
