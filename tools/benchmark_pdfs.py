#!/usr/bin/env python
"""Time `graphkd detect` from real PDFs to blocks with text, and measure its memory.

Run it on an idle Linux machine with two cores or more. Whole commands are timed, start-up
included. The yardstick, pymupdf4llm, is not under a permissive licence, so it gets an environment
of its own:

    python -m venv peer && peer/bin/pip install pymupdf4llm pymupdf-layout
    python tools/benchmark_pdfs.py PDFS/ --peer peer/bin/python
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from reporting import ROOT, write_result

from graphkd_d2 import zoo
from read_d2.pages.documents import list_files, pages_of

PAGES_A_FILE = 10
PEER = f"""
import sys, pymupdf.layout, pymupdf4llm
for file in sys.argv[1:]:
    pages = list(range({PAGES_A_FILE}))
    assert pymupdf4llm.to_markdown(file, pages=pages, header=False, footer=False, use_ocr=False)
"""


def choose_files(folder: Path, count: int) -> list[Path]:
    """PDFs of enough pages, with text on the last of those, in a fixed random order."""
    files, chosen = list_files([folder]), []
    random.Random(0).shuffle(files)
    for file in files:
        pages = list(pages_of([file]))
        if len(pages) >= PAGES_A_FILE and pages[PAGES_A_FILE - 1].load().characters is not None:
            chosen.append(file)
        if len(chosen) == count:
            return chosen
    raise SystemExit(f"{folder} needs {count} PDFs with {PAGES_A_FILE} pages of text")


def run(command: Sequence[object], cores: list[int], memory: bool = False) -> dict[str, float]:
    """A command's seconds on some cores; and the peak of its processes' summed memory."""
    pinned = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(pinned, stdout=subprocess.DEVNULL) as process:
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed")
    return {"seconds": time.perf_counter() - start} | ({"peak_mb": peak / 2**20} if memory else {})


def detect(
    model: str, files: list[Path], cores: list[int], memory: bool = False
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "blocks.jsonl")
        options = ["--model", model, "--pages", f"1-{PAGES_A_FILE}", "--out", out]
        figures = run(
            [sys.executable, "-m", "graphkd_d2", "detect", *files, *options], cores, memory
        )
        pages = list(map(json.loads, out.read_text().splitlines()))
    characters = sum(len(block["text"]) for page in pages for block in page["blocks"])
    return {"pages": len(pages), "characters": characters, **figures}


def repeated(model: str, files: list[Path], times: int, cores: list[int]) -> dict[str, float]:
    """Memory on copies of the same files, so that only the number of pages differs."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, file in enumerate(files * times):
            shutil.copy(file, Path(scratch, f"{number}.pdf"))
        return detect(model, [Path(scratch)], cores, memory=True)


def measure(folder: Path, peer: Path, model: str) -> dict[str, Any]:
    files, both = choose_files(folder, 25), sorted(os.sched_getaffinity(0))[:2]
    few, one = files[:8], both[:1]
    # Untimed, so that both have their code compiled and their files in the system's cache.
    run([peer, "-c", PEER], one)
    detect(model, files[:1], one)
    theirs, ours = run([peer, "-c", PEER, *few], one), detect(model, few, one)
    alone, together = detect(model, files, one), detect(model, files, both)
    # Two cores may share one's caches and arithmetic units. Two separate commands show how much.
    with ThreadPoolExecutor(2) as pool:
        apart = [r["seconds"] for r in pool.map(lambda c: detect(model, few, [c]), both)]
    return {
        "model": zoo.full_name(model),
        "against_pymupdf4llm": {
            "theirs": theirs,
            "ours": ours,
            "ratio": theirs["seconds"] / ours["seconds"],
        },
        "scaling": {
            "one_core": alone,
            "two_cores": together,
            "ratio": alone["seconds"] / together["seconds"],
            "ratio_of_two_separate_commands": sum(ours["seconds"] / seconds for seconds in apart),
        },
        "memory": [repeated(model, files[:10], times, both) for times in (1, 10)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pdfs", type=Path, help="a folder with 25 PDFs of ten pages or more")
    parser.add_argument("--peer", type=Path, required=True, help="the yardstick's Python")
    parser.add_argument("--model", default=zoo.DEFAULT)
    args = parser.parse_args()
    write_result(ROOT / "results/pdf_speed.json", measure(args.pdfs, args.peer, args.model))
