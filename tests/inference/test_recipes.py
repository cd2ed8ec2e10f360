"""The examples in docs/detecting.md that need other programs, run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pypdfium2
import pytest

DOC = Path(__file__).parents[2] / "docs/detecting.md"
DAMAGED = Path(__file__).with_name("faults") / "damaged_pages.pdf"


def example(word):
    (code,) = (c for c in re.findall(r"```python\n(.*?)```", DOC.read_text(), re.S) if word in c)
    return code


@pytest.mark.skipif(not find_spec("ray"), reason='needs: pip install "ray[data]"')
def test_ray_data(tmp_path):
    (tmp_path / "pdfs").mkdir()
    (tmp_path / "pdfs/bad.pdf").write_text("no PDF")
    with pypdfium2.PdfDocument.new() as short, pypdfium2.PdfDocument(DAMAGED) as whole:
        short.import_pages(whole, [0, 1])
        short.save(tmp_path / "pdfs/good.pdf")
    # Without this file in its home, Ray asks the clouds' metadata services which cloud it is in.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    local = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to 127.0.0.1
    }
    start = (
        "import ray\n"
        "ray.init('local', num_cpus=1, include_dashboard=False, object_store_memory=10**8)\n"
    )
    command = [sys.executable, "-c", start + example("ray.data")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | local, check=True, timeout=600)
    lines = [line for f in (tmp_path / "blocks").iterdir() for line in f.read_text().splitlines()]
    bad, *good = sorted(map(json.loads, lines), key=lambda row: (row["file"], row["page"]))
    assert bad["file"].endswith("bad.pdf") and bad["error"]
    assert [row["page"] for row in good] == [1, 2]
    assert all(any(block["text"] for block in row["blocks"]) for row in good)


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs the program Tesseract")
def test_tesseract_reads_a_scan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")  # Tesseract's threads spin on a busy machine
    with pypdfium2.PdfDocument(DAMAGED) as document:
        words = document[0].get_textpage().get_text_range().split()[:3]
        scan = document[0].render(2).to_pil()
        scan.crop((0, 0, scan.width, 220)).save("scan.pdf", resolution=144)
    exec(example("TesseractAgent"), {})
    assert " ".join(words) in capsys.readouterr().out
