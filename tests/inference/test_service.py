"""``detect_all`` inside other people's programs: bytes, pools, pickles, signals and bad PDFs."""

import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import graphkd_d2
from read_d2.pages import pdfs
from read_d2.pages.documents import PageRanges, pages_of
from read_d2.pages.errors import InputError

FAULTS = Path(__file__).with_name("faults")
DAMAGED, SLOW = FAULTS / "damaged_pages.pdf", FAULTS / "slow_to_draw.pdf"


@pytest.fixture(scope="module")
def model():
    return graphkd_d2.load("doclaynet_tiny_v1", threads=2)


def error_of(page):
    try:
        page.load()
    except InputError as error:
        return str(error)


def busy_workers(parent, count=1):
    """Waits until so many of a process's workers are deep in a page."""
    for _ in range(3000):
        workers = [child for child in parent.children() if sum(child.cpu_times()[:2]) > 0.3]
        if len(workers) >= count:
            return workers
        time.sleep(0.02)
    raise AssertionError("no worker became busy")


def has_ended(process):
    for _ in range(500):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_bytes_file_objects_and_paths_give_the_same_pages(model):
    read_to_its_end = io.BytesIO(DAMAGED.read_bytes())
    read_to_its_end.read()
    with DAMAGED.open("rb") as file:
        inputs = [DAMAGED, DAMAGED.read_bytes(), read_to_its_end, file]
        results = list(model.detect_all(inputs, pages="3"))
    names = [DAMAGED, Path("<input 2>"), Path("<input 3>"), DAMAGED]
    assert [(result.file, result.page) for result in results] == [(name, 3) for name in names]
    assert len(results[0].layout) > 0
    assert all(result.layout == results[0].layout for result in results)
    with DAMAGED.open() as text, pytest.raises(InputError, match="binary mode"):
        model.detect_all(text)


def test_images_come_as_bytes_too_and_an_iterator_is_read_lazily(model):
    blank, tiff = Image.new("L", (9, 9)), io.BytesIO()
    blank.save(tiff, "TIFF", save_all=True, append_images=[blank.resize((7, 7))])
    inputs = iter([tiff.getvalue(), b"junk", *[tiff.getvalue()] * 99])
    results = model.detect_all(inputs)
    assert [next(results).image.size for _ in range(2)] == [(9, 9), (7, 7)]
    assert next(results).error.startswith("<input 2>: not an image")
    assert len(list(inputs)) > 90


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ("3-5", [3, 4, 5]),
        (" 9 , 2-3,3", [2, 3, 9]),
        ("8-", [8, 9]),
        ("9-99999999999", [9]),
        (4, [4]),
        (range(2, 4), [2, 3]),
    ],
)
def test_page_ranges(pages, expected):
    assert PageRanges(pages).among(9, Path("a.pdf")) == expected


@pytest.mark.parametrize("pages", ["0", "5-3", "", "-2", "1,,2", "one", [], 1.5, "10"])
def test_senseless_page_ranges_are_refused(pages):
    with pytest.raises(InputError, match=r"pages count from 1|a\.pdf: it ends at page 9"):
        PageRanges(pages).among(9, Path("a.pdf"))


def test_damaged_and_endless_pages_are_named_and_the_rest_kept():
    (slow,) = pages_of([SLOW], PageRanges(2), timeout=0.1)
    assert "slow_to_draw.pdf, page 2: not drawn after 0.1 seconds" in error_of(slow)
    (off_page,) = pages_of([FAULTS / "crop_box_off_page.pdf"])
    assert "crop_box_off_page.pdf, page 1: it has no area" in error_of(off_page)
    errors = {page.number: error_of(page) for page in pages_of([DAMAGED], PageRanges("10-16"))}
    assert [number for number, error in errors.items() if error] == [11, 12, 13, 14, 15]
    assert "page 15: it is empty and next to a damaged page" in errors[15]


def test_a_page_that_crashes_its_worker_is_named():
    (slow,) = pages_of([SLOW], PageRanges(2))
    errors = []
    thread = threading.Thread(target=lambda: errors.append(error_of(slow)))
    thread.start()
    while thread.is_alive():
        slow.interrupt()
        thread.join(0.01)
    assert "page 2: the process that renders it crashed" in errors[0]


def test_a_worker_that_died_while_idle_costs_no_page():
    first, second = pages_of([DAMAGED], PageRanges("1-2"))
    first.load()
    for worker in pdfs._idle:
        worker.process.kill()
    assert second.load().image.size == (793, 1025)


def test_a_replaced_file_is_read_anew_and_no_file_stays_open(tmp_path):
    for size in (20, 10), (10, 20):
        Image.new("L", size).save(tmp_path / "a.pdf")
        assert np.argmax(next(pages_of([tmp_path / "a.pdf"])).load().image.size) == np.argmax(size)
    held = [file.path for child in psutil.Process().children() for file in child.open_files()]
    assert str(tmp_path / "a.pdf") not in held


def test_a_region_is_drawn_anew_in_the_same_place():
    page = next(pages_of([DAMAGED])).load()
    box = 80, 60, 400, 300
    large, small = page.region(box, 3), page.region(box)
    assert large.size == (960, 720)
    pair = [np.asarray(image.convert("L"), float).ravel() for image in (large.reduce(3), small)]
    assert np.corrcoef(*pair)[0, 1] > 0.85


def test_the_model_and_its_results_pickle(model, tmp_path):
    (result,) = model.detect_all(DAMAGED, pages=2)
    (again,) = pickle.loads(pickle.dumps(model)).detect_all(DAMAGED, pages=2)
    again = pickle.loads(pickle.dumps(again))
    assert again.layout == result.layout and again.crop(0) == result.crop(0)
    folder = shutil.copytree(graphkd_d2.find_model("doclaynet_tiny_v1").path, tmp_path / "model")
    pickled = pickle.dumps(graphkd_d2.load(folder))
    shutil.copy(graphkd_d2.find_model("doclaynet_small_v1").path / "model.json", folder)
    with pytest.raises(InputError, match="no longer the model that was pickled"):
        pickle.loads(pickled)


def test_a_script_without_a_guard_works_in_a_pools_daemonic_workers(tmp_path):
    """The parent has used its own workers, and goes on using them after the fork."""
    (tmp_path / "script.py").write_text(
        "import multiprocessing, os, sys, graphkd_d2\n"
        "def count(model, number):\n"
        "    return [len(page.blocks) for page in model.detect_all(sys.argv[1], number)]\n"
        "model = graphkd_d2.load(threads=2)\n"
        "first = count(model, 1)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    assert pool.apply(count, (model, 1)) == first == count(model, 1) != [0]\n"
        "assert 'pypdfium2' not in sys.modules  # so the caller's own cannot clash with ours\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "print('once')\n"
    )
    command = [sys.executable, "script.py", DAMAGED]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("once\n", "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_endless_page_neither_delays_a_stop_nor_outlives_it(stop):
    command = [sys.executable, "-m", "graphkd_d2", "detect", SLOW, "--threads", "1"]
    # A shell's background jobs ignore Ctrl-C, and the command would inherit that from the tests.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = psutil.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
    signal.signal(signal.SIGINT, previous)
    with process:
        (worker,) = busy_workers(process)
        # Ctrl-C goes to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert has_ended(worker) and process.stderr.read() == b""
        assert process.wait() == (130 if stop == signal.SIGINT else -stop)
