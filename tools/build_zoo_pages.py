#!/usr/bin/env python
"""Build the zoo's model-labelled pages in $DETECTRON2_DATASETS/reviewed, from their sources.

tools/zoo_data holds the labels, and sources.tsv the commit, licence and credit of each repository.
The pages that unlabelled.tsv lists, which the teacher labels, become PDFs in reviewed/unlabelled.
Clone OWNER/NAME into CLONES/OWNER+NAME; with --list, this prints the commands that do so. Pages
that are already built are kept, so the command can be stopped and run again.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import pypdfium2
from tqdm import tqdm

from graphkd_d2.data.builtin import datasets_root
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write

DATA = Path(__file__).with_name("zoo_data")
Coco = dict[str, Any]


def label_files() -> dict[str, Coco]:
    """The COCO files by name, with the patents also in one of their own, to be weighed apart."""
    files = {file.name: json.loads(file.read_bytes()) for file in sorted(DATA.glob("*.json"))}
    whole = files["train.json"]
    images = [image for image in whole["images"] if image.get("doc_category") == "patents"]
    ids = {image["id"] for image in images}
    boxes = [box for box in whole["annotations"] if box["image_id"] in ids]
    return {**files, "patents.json": {**whole, "images": images, "annotations": boxes}}


@cache
def table(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def clone_of(repository: str, clones: Path) -> Path:
    return clones / repository.replace("/", "+")


def committed_file(repository: str, path: str, clones: Path) -> bytes:
    """A file of a repository, as it is at the commit that sources.tsv names."""
    commits = {row["repo"]: row["commit"] for row in table("sources.tsv")}
    clone = clone_of(repository, clones)
    git = ["git", "-C", str(clone), "show", f"{commits[repository]}:{path}"]
    shown = subprocess.run(git, capture_output=True)
    if shown.returncode:
        raise InputError(f"{clone}: cannot read {path}: {shown.stderr.decode().strip()}")
    return shown.stdout


def render_pages(images: list[dict[str, Any]], clones: Path, out: Path) -> None:
    """Render into ``out`` the COCO images that it lacks, from their repo, path and page."""
    documents = defaultdict(list)
    for image in images:
        if not (out / image["file_name"]).exists():
            documents[image["repo"], image["path"]].append(image)
    for (repository, path), pages in tqdm(documents.items(), unit="document", disable=None):
        with pypdfium2.PdfDocument(committed_file(repository, path, clones)) as document:
            for image in pages:
                page = document[image["page"] - 1]
                # PDFium rounds sizes up, so a hair less gives exactly the labelled long side.
                scale = (max(image["width"], image["height"]) - 0.01) / max(page.get_size())
                with atomic_write(out / image["file_name"]) as target:
                    page.render(scale).to_pil().convert("RGB").save(target, "JPEG", quality=92)


def cut_pdfs(rows: list[dict[str, str]], clones: Path, out: Path) -> None:
    """Write into ``out`` a PDF for each row that it lacks, from the row's repo, path and pages."""
    for number, row in enumerate(tqdm(rows, unit="document", disable=None)):
        if (file := out / f"{number:04}.pdf").exists():
            continue
        whole = committed_file(row["repo"], row["path"], clones)
        with pypdfium2.PdfDocument(whole) as document, pypdfium2.PdfDocument.new() as part:
            part.import_pages(document, [int(page) - 1 for page in row["pages"].split()])
            with atomic_write(file) as target:
                part.save(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, metavar="CLONES", help="the folder of the clones")
    parser.add_argument("--list", action="store_true", help="only print how to make the clones")
    args = parser.parse_args()
    files, out = label_files(), datasets_root() / "reviewed"
    images = {image["file_name"]: image for coco in files.values() for image in coco["images"]}
    unlabelled = table("unlabelled.tsv")
    if args.list:
        for name in sorted({row["repo"] for row in (*images.values(), *unlabelled)}):
            clone = str(clone_of(name, args.clones))
            print(shlex.join(["git", "clone", "--bare", f"https://github.com/{name}", clone]))
        return
    render_pages(list(images.values()), args.clones, out / "images")
    cut_pdfs(unlabelled, args.clones, out / "unlabelled")
    for name, coco in files.items():
        with atomic_write(out / name) as file:
            file.write(json.dumps(coco).encode())


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
