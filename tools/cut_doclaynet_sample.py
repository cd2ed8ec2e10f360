#!/usr/bin/env python
"""Make $DETECTRON2_DATASETS/doclaynet, the zoo's sample, from the official DocLayNet_core."""

import argparse
import shutil
import sys
from pathlib import Path

from graphkd_d2.data.builtin import datasets_root
from read_d2.formats.coco import read_coco, write_coco
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Collection

# The official splits that each split of the sample comes from.
# "pictures" holds further training pages, chosen for their pictures.
SOURCES = {"train": ("train", "val"), "pictures": ("train", "val"), "dev": ("test",)}


def page_hashes(split: str) -> set[str]:
    """DocLayNet's names for the pages of one split of the sample."""
    file = Path(__file__).with_name("zoo_data") / f"doclaynet_sample_{split}.txt"
    return set(file.read_text().split())


def cut_sample(official: Path, out: Path, split: str, hashes: set[str]) -> Path:
    """Copy the pages into ``out/images``, and their labels into ``out/<split>.json``."""
    file = out / f"{split}.json"
    if file.exists():
        raise InputError(f"{file} already exists")
    parts = [read_coco(official / "COCO" / f"{name}.json") for name in SOURCES[split]]
    if any(part.classes != parts[0].classes for part in parts):
        raise InputError(f"the splits in {official / 'COCO'} list different classes")
    pages = {Path(page.file_name).stem: page for part in parts for page in part.pages}
    if missing := hashes - set(pages):
        raise InputError(f"{official} lacks {len(missing)} of the pages, such as {min(missing)}")
    chosen = [pages[name] for name in sorted(hashes)]
    (out / "images").mkdir(parents=True, exist_ok=True)
    for page in chosen:
        shutil.copyfile(official / "PNG" / page.file_name, out / "images" / page.file_name)
    write_coco(Collection(chosen, parts[0].classes), file)
    return file


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("official", type=Path, help="the folder that holds COCO/ and PNG/")
    official = parser.parse_args().official
    try:
        for split in SOURCES:
            print(cut_sample(official, datasets_root() / "doclaynet", split, page_hashes(split)))
    except (InputError, OSError) as error:
        sys.exit(str(error))
