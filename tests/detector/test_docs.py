"""The examples and links in the docs.

Examples run as they are written, but on a few pages. Those that train for long or time something
are parsed instead, with their configs and keys.
"""

import re
import shlex
import shutil
from dataclasses import replace
from importlib.util import find_spec

import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.engine import default_argument_parser
from PIL import Image
from support import CLASSES, ROOT, assert_fits_its_starting_weights
from train_net import command_config

import graphkd_d2
from graphkd_d2 import cli
from read_d2 import generator
from read_d2.formats.coco import read_coco, write_coco
from read_d2.formats.page_xml import write_page
from read_d2.generator import training
from read_d2.pages.layout import Collection

DOCS = [ROOT / "README.md", ROOT / "model_zoo.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{doc.name}-{number}": block
    for doc in DOCS
    for number, block in enumerate(re.findall(r"```(\w+)\n(.*?)```", doc.read_text(), re.S))
}
# Those that need Ray or Tesseract are run by tests/inference/test_recipes.py.
PYTHON_EXAMPLES = [
    name
    for name, (kind, code) in BLOCKS.items()
    if kind == "python" and not re.search(r"ray\.data|TesseractAgent", code)
]
FILES = ["pages", "mine", "real", "generated", "held_out", "train"]
RUN_ELSEWHERE = ("pip", "make", "conda", "export")


@pytest.fixture
def desk(pages, tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = read_coco(pages)
    for folder in ("images", "scans", "export", "train"):
        shutil.copytree(pages.parent / "images", tmp_path / folder)
    for name in FILES:
        shutil.copy(pages, f"{name}.json")
    shutil.copy("images/0.png", "page.png")
    Image.open("page.png").save("report.pdf")
    write_coco(Collection(source.pages[3:], CLASSES), "val.json")
    write_coco(Collection(source.pages[:3], (*CLASSES, "noise")), "train/labels.json")
    classes = ["heading", "header", "SeparatorRegion", *CLASSES[3:]]
    page = source.pages[0]
    write_page(replace(page, labels=page.labels % 3), classes, tmp_path / "export/0.xml")
    shutil.copytree(graphkd_d2.find_model("doclaynet_tiny_v1").path, "my_fit/model")

    short = generator.Config(training=generator.TrainingConfig(max_steps=60))
    monkeypatch.setattr(training, "Config", lambda: short)
    yield tmp_path
    for name in ("painted", "my_pages"):
        DatasetCatalog.pop(name, None)
        MetadataCatalog.pop(name, None)


def fewer(text):
    return re.sub(r"(--count |count=|sample\()\d{3,}", r"\g<1>6", text)


def commands(script):
    """Each command's words, with the script's variables filled in."""
    lines = script.replace("\\\n", " ").splitlines()
    variables = dict(
        word.split("=", 1) for x in lines if x.startswith("DATA=") for word in shlex.split(x)
    )
    for line in lines:
        for name, value in variables.items():
            line = line.replace(f"${name}", " ".join(map(shlex.quote, value.split())))
        words = shlex.split(re.sub(r"\[(--[^]]*)]", r"\1", line), comments=True)
        while words and re.match(r"[A-Z_0-9]+=", words[0]):
            words.pop(0)
        if words:
            yield [words[0].removeprefix(".venv/bin/"), *words[1:]]


@pytest.mark.parametrize("name", PYTHON_EXAMPLES)
def test_python_examples(name, desk):
    if "generator" in BLOCKS[name][1] and "register" in BLOCKS[name][1]:
        generator.save(generator.load(), "generator")
    if "Tesseract" in BLOCKS[name][1] and not (
        find_spec("pytesseract") and shutil.which("tesseract")
    ):
        pytest.skip("needs Tesseract and pytesseract")
    exec(fewer(BLOCKS[name][1]), {})


@pytest.mark.parametrize("name", [name for name, (kind, _) in BLOCKS.items() if kind == "bash"])
def test_shell_examples(name, desk):
    for program, *words in commands(fewer(BLOCKS[name][1])):
        if program == "graphkd":
            args = cli.build_parser().parse_args(words)
            if words[0] not in ("fit", "export") and "doclaynet/" not in " ".join(words):
                args.run(args)
        elif program == "python" and words[0].endswith("train_net.py"):
            args = default_argument_parser().parse_args(words[1:])
            args.config_file = str(ROOT / args.config_file.replace("my_fit/configs", "configs/fit"))
            assert_fits_its_starting_weights(command_config(args))
        elif program == "python":
            assert (ROOT / words[0]).is_file()
        else:
            assert program in RUN_ELSEWHERE


@pytest.mark.parametrize("doc", DOCS, ids=lambda doc: doc.name)
def test_links_lead_somewhere(doc):
    for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", doc.read_text()):
        target = doc.parent / (path or doc.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
