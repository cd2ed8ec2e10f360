"""What ``graphkd detect`` does: from files of pages to files of results."""

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from tqdm import tqdm

from graphkd_d2.inference import outputs
from graphkd_d2.inference.batch import PageResult, detect_sources
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.drawing import draw_blocks
from graphkd_d2.inference.journal import Journal
from graphkd_d2.inference.sources import Source, list_files, sources_of
from read_d2.errors import InputError

_FORMATS = {".json": "coco", ".jsonl": "jsonl", "": "page"}
_CLAIM = b"claimed"


class Job:
    """This process's share of the pages, and where their results go."""

    def __init__(
        self, inputs: Sequence[Path], out: Path | None, draw: Path | None, overwrite: bool = False
    ) -> None:
        """
        Args:
            out: A ``.json`` or ``.jsonl`` file, a folder for PAGE-XML, or None to print JSON Lines.
        """
        self.format = (
            "jsonl" if out is None else _FORMATS.get("" if out.is_dir() else out.suffix.lower())
        )
        if self.format is None:
            raise InputError(
                f"{out}: give FILE.json for COCO, FILE.jsonl, or a folder for PAGE-XML"
            )
        rank, ranks = (int(os.environ.get(k, v)) for k, v in (("RANK", 0), ("WORLD_SIZE", 1)))
        shard = f".rank{rank}" if ranks > 1 else ""
        self.out, self.draw, self.failures = out, draw, 0
        self.page_images = self.journal_file = None
        if out and self.format == "page":
            self.page_images, self.journal_file = out / "rendered_pages", out / f".progress{shard}"
        elif out:
            self.out = out.with_name(f"{out.stem}{shard}{out.suffix}")
            self.journal_file = out.with_name(f".{self.out.name}.progress")
            self.page_images = out.with_name(f"{out.stem}_pages") if self.format == "coco" else None

        files = list_files(inputs, skip=[folder for folder in (draw, self.page_images) if folder])
        self._stems = _unique_stems(files)
        self.sources = list(sources_of(files))[rank::ranks]
        self._overwrite, self._ranks = overwrite, ranks
        read = {file.resolve() for file in files}
        for path in self._written():
            if path.exists() and path.resolve() in read:
                raise InputError(f"{path} is both an input and an output")

    def run(self, detector: Detector, model_id: str) -> None:
        """Detect and write. Pages that cannot be read are reported, and counted in ``failures``."""
        if self.journal_file is None:
            self._claim([])
            for _, record in self._detect(detector, self.sources):
                print(json.dumps(record), flush=True)
            self._wait_for_other_ranks()
            return
        job = [model_id, detector.score_threshold, detector.tidy, str(self.draw)]
        with closing(Journal(self.journal_file, job)) as journal:
            journal[_CLAIM] = {
                "paths": self._claim(journal[_CLAIM]["paths"] if _CLAIM in journal else [])
            }
            keys = {(s.file, s.number): journal.key(s.file, s.number) for s in self.sources}
            left = [s for s in self.sources if keys[s.file, s.number] not in journal]
            for page, record in self._detect(detector, left):
                journal[keys[page]] = record
            done = (journal[key] for key in keys.values() if key in journal)
            self._write(done, detector.classes)
        self._wait_for_other_ranks()
        self.journal_file.unlink()

    def _claim(self, claimed: list[str]) -> list[str]:
        """Refuse to replace any file but those that an interrupted run had claimed; claim ours."""
        paths, ours = [str(path.absolute()) for path in self._written()], set(claimed)
        for path in paths:
            if not self._overwrite and path not in ours and os.path.exists(path):
                raise InputError(f"{path} already exists: give another place, or --overwrite")
        return sorted(ours.union(paths))

    def _wait_for_other_ranks(self) -> None:
        """torchrun kills every rank as soon as one exits with a failure."""
        if self._ranks > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            from torch import distributed

            distributed.init_process_group("gloo", timeout=timedelta(days=7))
            distributed.barrier()
            distributed.destroy_process_group()

    def _detect(
        self, detector: Detector, sources: list[Source]
    ) -> Iterator[tuple[tuple[Path, int | None], outputs.Record]]:
        def save_pictures(result: PageResult) -> None:
            assert result.image and result.blocks
            if image := self._page_image(result.file, result.page):
                image.parent.mkdir(parents=True, exist_ok=True)
                result.image.save(image, quality=90)
            if overlay := self._overlay(result.file, result.page):
                picture = draw_blocks(result.image, result.blocks, detector.classes)
                overlay.parent.mkdir(parents=True, exist_ok=True)
                picture.save(overlay, compress_level=1)

        total = len(self.sources)
        results = detect_sources(detector.find, sources, detector.threads, save_pictures)
        for result in tqdm(
            results, total=total, initial=total - len(sources), unit="page", delay=1, disable=None
        ):
            if result.error:
                self.failures += 1
                tqdm.write(f"graphkd: {result.error}", sys.stderr)
            else:
                yield (result.file, result.page), outputs.page_record(result, detector.classes)

    def _write(self, records: Iterator[outputs.Record], classes: Sequence[str]) -> None:
        assert self.out
        if self.format == "jsonl":
            outputs.write_jsonl(records, self.out)
        elif self.format == "coco":
            pages = ((record, self._image_name(record, self.out.parent)) for record in records)
            outputs.write_coco_file(pages, classes, self.out)
        else:
            for record in records:
                file = self.out / f"{self._name(Path(record['file']), record['page'])}.xml"
                outputs.write_page_file(record, self._image_name(record, self.out), classes, file)

    def _written(self) -> Iterator[Path]:
        if self.out and self.format != "page":
            yield self.out
        for file, number, _ in self.sources:
            yield from filter(None, (self._page_image(file, number), self._overlay(file, number)))
            if self.out and self.format == "page":
                yield self.out / f"{self._name(file, number)}.xml"

    def _name(self, file: Path, number: int | None) -> str:
        return self._stems[file] + (f"-p{number:04d}" if number else "")

    def _overlay(self, file: Path, number: int | None) -> Path | None:
        return self.draw and self.draw / f"{self._name(file, number)}.png"

    def _page_image(self, file: Path, number: int | None) -> Path | None:
        """Annotation tools need an image file for each page of a PDF or TIFF."""
        if self.page_images and number:
            return self.page_images / f"{self._name(file, number)}.jpg"
        return None

    def _image_name(self, record: outputs.Record, folder: Path) -> str:
        file = Path(record["file"])
        image = self._page_image(file, record["page"]) or file
        return Path(
            os.path.relpath(image.parent.resolve() / image.name, folder.resolve())
        ).as_posix()


def _unique_stems(files: list[Path]) -> dict[Path, str]:
    """Each file's stem, with a digest of its path if another file or its pages have that name."""
    counts, stems = Counter(file.stem.casefold() for file in files), {}
    for file in files:
        own = file.stem.casefold()
        paged = re.fullmatch(r"(.*)-p\d{4,}", own)
        stems[file] = file.stem
        if counts[own] > 1 or (paged and paged[1] in counts):
            stems[file] += "-" + hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:8]
    return stems
