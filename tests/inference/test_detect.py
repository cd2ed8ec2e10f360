"""The zoo's student on pages as they come, from Python and from the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import layoutparser
import numpy as np
import pypdfium2
import pytest
from lxml import etree
from PIL import Image

import graphkd_d2
from graphkd_d2.cli import main
from graphkd_d2.inference import outputs
from graphkd_d2.inference.detector import Detector
from read_d2.formats.coco import read_coco
from read_d2.formats.finder import ImageFinder
from read_d2.formats.page_xml import NAMESPACE
from read_d2.pages import images
from read_d2.pages.boxes import overlaps
from read_d2.pages.errors import InputError
from read_d2.pages.images import resized
from read_d2.pages.layout import Layout
from read_d2.render.renderer import Renderer
from read_d2.render.settings import RenderSettings

TINY = "doclaynet_tiny_v1"
BOXES = [[80, 100, 380, 400], [410, 100, 710, 400], [80, 450, 710, 650], [80, 700, 710, 900]]
TYPES = ["Text", "Text", "Table", "Text"]


@pytest.fixture(scope="module")
def model():
    return graphkd_d2.load(TINY)


@pytest.fixture(scope="module")
def page():
    """In black and white alone, which every kind of file holds exactly."""
    layout = Layout(np.array(BOXES, float), np.array([0, 0, 1, 0]), 793, 1025)
    image, _ = Renderer(["Text", "Table"], RenderSettings(2050, scan_share=0)).render(layout, 9)
    return image.convert("L").point(lambda value: 255 * (value > 150)).convert("RGB")


def detect(*arguments):
    return main(["detect", "--model", TINY, *map(str, arguments)])


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def same(found, expected):
    return all(np.array_equal(a, b) for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_a_folder_of_the_first_release_opens_whole_and_finds_the_blocks(page, backend, tmp_path):
    folder = shutil.copytree(graphkd_d2.find_model(TINY).path, tmp_path / "model")
    # The manifest, and so the weights whose checksums it holds, are as that release wrote them.
    assert graphkd_d2.find_model(folder).identity == "80462f3070a2"
    model, manifest = (
        graphkd_d2.load(folder, backend),
        json.loads((folder / "model.json").read_text()),
    )
    for key in ("classes", "size", "score_threshold", "nms", "max_blocks", "nested"):
        assert json.dumps(getattr(model.settings, key)) == json.dumps(manifest[key])
    layout = model.detect(page)
    assert isinstance(layout, layoutparser.Layout)
    assert [block.type for block in layout] == TYPES
    found = np.array([block.coordinates for block in layout]) / 2
    assert overlaps(found, np.array(BOXES, float)).diagonal().min() > 0.8


@pytest.mark.parametrize("name", graphkd_d2.zoo.names())
def test_lp_names(page, name):
    graphkd_d2.register()
    names = graphkd_d2.label_map(name)
    # A model for other documents, such as old books, is less sure of this page.
    lenient = [] if name == TINY else ["MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.02]
    plain = layoutparser.Detectron2LayoutModel(f"lp://GraphKD/{name}/config", None, names, lenient)
    assert Path(plain.cfg.MODEL.WEIGHTS).parent.name == name
    layout = plain.detect(page)
    found = np.array([block.coordinates for block in layout]) / 2
    assert overlaps(found, np.array(BOXES, float)).max() > 0.5
    assert lenient or sorted(block.type for block in layout) == sorted(TYPES)


def test_every_kind_of_file_and_array_gives_the_same_blocks(model, page, tmp_path):
    expected, grey = model.find(page), np.asarray(page.convert("L"))
    for mode in ("L", "1", "P", "CMYK"):
        page.convert(mode).save(tmp_path / f"{mode}.tif")
    deep = grey.astype(np.uint16) * 257
    Image.fromarray(deep).save(tmp_path / "deep.png")
    Image.fromarray(~deep).save(tmp_path / "white-is-zero.tif", tiffinfo={262: 0})
    Image.fromarray(np.dstack([grey * 0, ~grey])).save(tmp_path / "clear.png")
    Image.fromarray(deep >> 4).save(tmp_path / "twelve-bits.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("turned.png", "turned.tif"):
        page.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
    for source in [
        *tmp_path.iterdir(),
        grey,
        grey[:, :, None],
        deep >> 4,
        grey > 0,
        np.asarray(page),
    ]:
        assert same(model.find(source), expected), source
    page.convert("L").transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.tif", exif=exif)
    with Image.open(tmp_path / "a.tif") as opened:
        assert same(model.find(opened), expected)
    with pytest.raises(InputError, match="float64"):
        model.find(grey / 255)


def test_a_fax_is_seen_in_the_proportions_of_its_paper(model, page, tmp_path):
    fax = page.convert("L").resize((page.width, page.height // 2), Image.Resampling.BILINEAR)
    paper = fax.resize((fax.width // 2, fax.height), Image.Resampling.BILINEAR)
    expected = model.find(paper)
    exif, sideways = Image.Exif(), fax.transpose(Image.Transpose.ROTATE_90)
    exif[0x0112] = 6
    fax.save(tmp_path / "two.tif", dpi=(200, 100), save_all=True, append_images=[fax])
    fax.convert("LA").save(tmp_path / "clear.png", dpi=(200, 100))
    for name in ("turned.png", "turned.tif"):
        sideways.convert("RGB").save(tmp_path / name, dpi=(100, 200), exif=exif)
    with Image.open(tmp_path / "turned.tif") as opened:
        found = [model.find(opened), *(result.blocks for result in model.detect_all(tmp_path))]
    assert len(found) == 6
    for blocks in found:
        assert np.array_equal(blocks.scores, expected.scores)
        assert np.allclose(blocks.boxes, expected.boxes * [2, 1, 2, 1])


@pytest.mark.parametrize("dpi", [(204, 98), (204, 196), (0, 72), (1, 9000), (float("nan"), 72)])
def test_a_stale_or_senseless_resolution_is_ignored(model, page, dpi):
    tagged = page.copy()
    tagged.info["dpi"] = dpi
    assert same(model.find(tagged), model.find(page))


@pytest.mark.parametrize("colour", ["white", "black", "wheat"])
@pytest.mark.parametrize("size", [(1, 1), (800, 1000), (9000, 3)])
def test_a_blank_page_has_no_blocks(model, colour, size):
    assert len(model.detect(Image.new("RGB", size, colour))) == 0


def test_a_page_past_the_limit_is_refused_undecoded(model, page, tmp_path, monkeypatch):
    page.save(tmp_path / "huge.png")
    header = (tmp_path / "huge.png").read_bytes()[:100]
    (tmp_path / "huge.png").write_bytes(header)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match=r"huge\.png: a page has 1 to 1,000 pixels"):
        model.detect(tmp_path / "huge.png")


@pytest.fixture
def folder(page, tmp_path):
    """Six pages in four files, two of which share a stem."""
    folder, small = tmp_path / "in", page.reduce(2)
    (folder / "deeper").mkdir(parents=True)
    small.save(folder / "p2.png")
    small.save(folder / "deeper/p2.JPG")
    small.save(folder / "p10.tif", save_all=True, append_images=[Image.new("RGB", (90, 90))])
    small.save(folder / "report.pdf", save_all=True, append_images=[small], resolution=144)
    (folder / "notes.txt").write_text("not a page")
    return folder


def test_bad_files_are_named_and_the_rest_is_kept(folder, tmp_path, capsys):
    (folder / "cut.png").write_bytes((folder / "p2.png").read_bytes()[:900])
    (folder / "empty.jpg").touch()
    (folder / "fake.pdf").write_text("<html>")
    assert detect(folder, "--out", tmp_path / "out.jsonl") == 1
    errors = capsys.readouterr().err
    assert all(name in errors for name in ("cut.png", "empty.jpg", "fake.pdf", "3 of 9"))
    found = [
        (os.path.basename(r["file"]), r["page"], len(r["blocks"]))
        for r in lines(tmp_path / "out.jsonl")
    ]
    assert found == [
        ("p2.JPG", None, 4),
        ("p2.png", None, 4),
        ("p10.tif", 1, 4),
        ("p10.tif", 2, 0),
        ("report.pdf", 1, 4),
        ("report.pdf", 2, 4),
    ]


def test_pdf_boxes_are_in_the_pages_own_points(model, page, tmp_path):
    """The second page is stored on its side, and shown upright and cropped."""
    turned = page.transpose(Image.Transpose.ROTATE_90)
    page.save(tmp_path / "a.pdf", save_all=True, append_images=[turned], resolution=144)
    with pypdfium2.PdfDocument(tmp_path / "a.pdf") as document:
        document[1].set_rotation(90)
        document[1].set_cropbox(20, 10, 1000, 780)
        document.save(tmp_path / "b.pdf")
    upright, sideways = model.detect_all(tmp_path / "b.pdf")
    x0, y0, x1, y1 = np.array(BOXES, float).T
    for result, expected in (upright, (x0, 1025 - y1, x1, 1025 - y0)), (sideways, (y0, x0, y1, x1)):
        assert overlaps(result.pdf_boxes, np.stack(expected, 1)).diagonal().min() > 0.8
    with pytest.raises(InputError, match="2 pages: use detect_all"):
        model.detect(tmp_path / "b.pdf")


def test_coco_output_can_be_trained_on_and_is_not_overwritten(folder, tmp_path, capsys):
    out = tmp_path / "results/found.json"
    assert detect(folder, "--out", out, "--draw", tmp_path / "drawn") == 0
    pages = read_coco(out).pages
    assert list(map(len, pages)) == [4, 4, 4, 0, 4, 4]
    for page in pages:
        assert Image.open(ImageFinder().find(out, page.file_name)).size == (page.width, page.height)
    assert {"score", "pdf_box"} <= set(json.loads(out.read_text())["annotations"][-1])
    assert len(list((tmp_path / "drawn").rglob("*.png"))) == 6
    documents = [Path(page.document).name for page in pages]
    assert documents == ["deeper", "in", "p10.tif", "p10.tif", "report.pdf", "report.pdf"]
    assert detect(folder, "--out", out) == 1
    assert "already exists" in capsys.readouterr().err
    assert detect(folder, "--out", out, "--overwrite") == 0
    assert detect(folder / "p2.png", "--draw", folder, "--overwrite") == 1
    assert "both an input and an output" in capsys.readouterr().err


def test_page_xml_output(folder, tmp_path):
    assert detect(folder, "--out", tmp_path / "xml") == 0
    names = sorted(f.relative_to(tmp_path / "xml").as_posix() for f in tmp_path.rglob("*.xml"))
    assert names[:3] == ["deeper/p2.xml", "p10-p0001.xml", "p10-p0002.xml"] and len(names) == 6
    page = etree.parse(tmp_path / "xml/report-p0002.xml").find(f"{{{NAMESPACE}}}Page")
    assert page.get("imageFilename") == "report-p0002.jpg"
    page = etree.parse(tmp_path / "xml/deeper/p2.xml").find(f"{{{NAMESPACE}}}Page")
    assert page.get("imageFilename") == "p2.JPG"  # eScriptorium matches it with no folder
    tags = [etree.QName(child).localname for child in page]
    assert tags == ["ReadingOrder", *["TextRegion"] * 4]


def test_a_rerun_skips_the_finished_pages(folder, tmp_path, monkeypatch):
    find, calls = Detector.find, []

    def counted(self, image, threads):
        calls.append(image)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return find(self, image, threads)

    assert detect(folder, "--out", tmp_path / "whole.jsonl", "--threads", 1) == 0
    monkeypatch.setattr(Detector, "find", counted)
    out = tmp_path / "out.jsonl"
    assert detect(folder, "--out", out, "--threads", 1) == 130
    with (tmp_path / ".out.jsonl.progress").open("ab") as journal:
        journal.write(b'["half a li')
    before = len(calls)
    assert detect(folder, "--out", out, "--threads", 1) == 0
    assert len(calls) - before == 3
    assert lines(out) == lines(tmp_path / "whole.jsonl")
    assert not list(tmp_path.glob(".*"))


def test_a_rank_without_torchrun_takes_all_pages(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "0")
    assert detect(folder / "p10.tif", "--out", tmp_path / "out.jsonl") == 0
    assert [record["page"] for record in lines(tmp_path / "out.jsonl")] == [1, 2]


def test_the_command_needs_no_torch_detectron2_layoutparser_or_opencv(folder):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'detectron2', 'layoutparser', "
        "'cv2', 'scipy'])); from graphkd_d2.cli import main; sys.exit(main())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program, "detect", folder / "report.pdf", "--model", TINY]
    )
    assert [len(json.loads(line)["blocks"]) for line in output.splitlines()] == [4, 4]


def test_an_interrupted_job_does_not_unlock_other_results(folder, tmp_path, monkeypatch, capsys):
    out = tmp_path / "xml"
    assert detect(folder / "p2.png", "--out", out) == 0
    (out / "p2.xml").write_text("corrected")
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "find", Mock(side_effect=KeyboardInterrupt))
        assert detect(folder / "report.pdf", "--out", out) == 130
    assert detect(folder / "p2.png", folder / "report.pdf", "--out", out) == 1
    assert "p2.xml already exists" in capsys.readouterr().err
    assert (out / "p2.xml").read_text() == "corrected"


def test_torchrun_keeps_every_ranks_pages_beside_a_bad_file(folder, tmp_path):
    (folder / "a.png").touch()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    graphkd = os.path.join(os.path.dirname(sys.executable), "graphkd")
    command = [*torchrun, graphkd, "detect", folder, "--out", tmp_path / "out.jsonl"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "a.png" in result.stderr
    first, second = (lines(tmp_path / f"out.rank{rank}.jsonl") for rank in "01")
    assert len(first) == len(second) == 3
    assert len({(record["file"], record["page"]) for record in first + second}) == 6


def test_threads_share_the_torch_backend_without_mixing_pages(page, tmp_path):
    for number in range(8):
        page.crop((0, 0, 1586, 900 + 140 * number)).reduce(4).save(tmp_path / f"{number}.png")
    model = graphkd_d2.load(TINY, "torch", threads=4)
    for result in list(model.detect_all(tmp_path)):
        np.testing.assert_allclose(result.blocks.boxes, model.find(result.file).boxes, atol=0.01)


def test_resizing_in_halves_leaves_no_seam():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (1025, 793, 3), np.uint8))
    whole = np.asarray(noise.resize((541, 701), Image.Resampling.BILINEAR), int)
    assert np.abs(resized(noise, 541, 701, threads=2) - whole).max() <= 1


def test_corrected_xml_outlives_the_rerun_of_an_interrupted_job(folder, tmp_path, monkeypatch):
    out, write = tmp_path / "xml", outputs.write_one_page

    def once(*arguments):
        if list(out.rglob("*.xml")):
            raise KeyboardInterrupt
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_one_page", once)
        assert detect(folder, "--out", out) == 130
    (first,) = out.rglob("*.xml")
    first.write_text("corrected")
    assert detect(folder, "--out", out, "--score-threshold", 0.9) == 1
    assert detect(folder, "--out", out) == 0
    assert first.read_text() == "corrected" and len(list(out.rglob("*.xml"))) == 6


def test_odd_file_names_cost_no_other_page(page, tmp_path, capsys):
    for name in ("a\x01.png", f"{'頁' * 83}.png", "z.png"):
        page.reduce(4).save(tmp_path / name)
    assert detect(tmp_path, "--out", tmp_path / "xml") == 1
    assert "XML cannot hold" in capsys.readouterr().err
    assert sorted(file.name[0] for file in (tmp_path / "xml").glob("*.xml")) == ["z", "頁"]


def test_an_output_folder_among_the_inputs_hides_only_our_pictures(folder, tmp_path):
    out, scan = folder / "out.json", (folder / "deeper/p2.JPG").read_bytes()
    for _ in range(2):
        assert detect(folder, "--out", out, "--draw", folder / "deeper", "--overwrite") == 0
        assert len(read_coco(out).pages) == 6
    assert (folder / "deeper/p2.JPG").read_bytes() == scan
    for name in ("p2.png", "deeper/p2.JPG", "p10.tif", "report.pdf"):
        (folder / name).unlink()
    assert detect(folder, "--out", out, "--draw", folder / "deeper", "--overwrite") == 1
    assert len(read_coco(out).pages) == 6


def test_a_job_without_one_good_page_keeps_the_old_result(tmp_path):
    (tmp_path / "bad.pdf").touch()
    (tmp_path / "out.jsonl").write_text("old")
    assert detect(tmp_path / "bad.pdf", "--out", tmp_path / "out.jsonl", "--overwrite") == 1
    assert (tmp_path / "out.jsonl").read_text() == "old"
