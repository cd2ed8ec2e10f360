"""What ``graphkd detect`` does: from files of pages to files of results."""

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from PIL import PngImagePlugin
from tqdm import tqdm

from graphkd_d2.inference import outputs
from graphkd_d2.inference.batch import PageResult, detect_sources
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.drawing import draw_blocks
from graphkd_d2.inference.journal import Journal
from graphkd_d2.inference.sources import Source, list_files, sources_of
from read_d2.pages.errors import InputError
from read_d2.pages.images import open_page

_FORMATS = {".json": "coco", ".jsonl": "jsonl", "": "page"}
_CLAIM, _WRITTEN = b"claimed", b" written"
_SIGNATURE = "GraphKD-D2"
_LONGEST_STEM = 230  # bytes, which leaves room for a digest, a page number and a suffix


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

        files = _without_own_pictures(inputs, [draw, self.page_images])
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
            self._require_new(())
            for _, record in self._detect(detector, self.sources):
                print(json.dumps(record), flush=True)
            self._wait_for_other_ranks()
            return
        job = [model_id, detector.score_threshold, detector.tidy, str(self.draw)]
        with closing(Journal(self.journal_file, job)) as journal:
            keys = {(s.file, s.number): journal.key(s.file, s.number) for s in self.sources}
            self._claim(journal, keys)
            left = [s for s in self.sources if keys[s.file, s.number] not in journal]
            for page, record in self._detect(detector, left):
                journal[keys[page]] = record
            done = [key for key in keys.values() if key in journal]
            if self.format == "page":
                self._write_pages(journal, done, detector.classes)
            elif done or not self.failures:
                self._write_file((journal[key] for key in done), detector.classes)
        self._wait_for_other_ranks()
        self.journal_file.unlink()

    def _claim(self, journal: Journal, keys: dict[tuple[Path, int | None], bytes]) -> None:
        """Only an interrupted run's own files may exist. Its PAGE-XML may have been corrected."""
        ours = set(journal[_CLAIM]["paths"] if _CLAIM in journal else ())
        kept = (self._xml(*page) for page, key in keys.items() if key + _WRITTEN in journal)
        self._require_new(ours.union(str(file.absolute()) for file in kept))
        ours.update(str(path.absolute()) for path in self._written() if path.suffix != ".xml")
        journal[_CLAIM] = {"paths": sorted(ours)}

    def _require_new(self, allowed: Container[str]) -> None:
        for path in () if self._overwrite else self._written():
            if str(path.absolute()) not in allowed and os.path.exists(path):
                raise InputError(f"{path} already exists: give another place, or --overwrite")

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
            assert result.image and result.blocks is not None
            if image := self._page_image(result.file, result.page):
                image.parent.mkdir(parents=True, exist_ok=True)
                result.image.save(image, quality=90, comment=_SIGNATURE)
            if overlay := self._overlay(result.file, result.page):
                picture = draw_blocks(result.image, result.blocks, detector.classes)
                overlay.parent.mkdir(parents=True, exist_ok=True)
                text = PngImagePlugin.PngInfo()
                text.add_text("comment", _SIGNATURE)
                picture.save(overlay, compress_level=1, pnginfo=text)

        total = len(self.sources)
        results = detect_sources(detector.find, sources, detector.threads, save_pictures)
        for result in tqdm(
            results, total=total, initial=total - len(sources), unit="page", delay=1, disable=None
        ):
            if result.error:
                self._fail(result.error)
            else:
                yield (result.file, result.page), outputs.page_record(result, detector.classes)

    def _fail(self, error: object) -> None:
        self.failures += 1
        tqdm.write(f"graphkd: {error}", sys.stderr)

    def _write_file(self, records: Iterator[outputs.Record], classes: Sequence[str]) -> None:
        assert self.out
        if self.format == "jsonl":
            outputs.write_jsonl(records, self.out)
        else:
            pages = ((record, self._image_name(record, self.out.parent)) for record in records)
            outputs.write_coco_file(pages, classes, self.out)

    def _write_pages(self, journal: Journal, keys: list[bytes], classes: Sequence[str]) -> None:
        for key in keys:
            record = journal[key]
            file = self._xml(Path(record["file"]), record["page"])
            if key + _WRITTEN in journal and file.exists() and not self._overwrite:
                continue
            journal[key + _WRITTEN] = {}
            try:
                outputs.write_page_file(
                    record, self._image_name(record, file.parent), classes, file
                )
            except InputError as error:
                self._fail(error)

    def _written(self) -> Iterator[Path]:
        if self.out and self.format != "page":
            yield self.out
        for file, number, _ in self.sources:
            yield from filter(None, (self._page_image(file, number), self._overlay(file, number)))
            if self.out and self.format == "page":
                yield self._xml(file, number)

    def _name(self, file: Path, number: int | None) -> str:
        return self._stems[file] + (f"-p{number:04d}" if number else "")

    def _xml(self, file: Path, number: int | None) -> Path:
        assert self.out
        return self.out / f"{self._name(file, number)}.xml"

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


def _without_own_pictures(inputs: Sequence[Path], places: list[Path | None]) -> list[Path]:
    """The input files, less the pictures that an earlier run saved in a folder among them."""
    named = {path.resolve() for path in inputs}
    folders = {folder.resolve() for folder in places if folder} - named

    def is_ours(file: Path) -> bool:
        if file.suffix not in (".jpg", ".png") or file.resolve().parent not in folders:
            return False
        try:
            with open_page(file) as image:
                return image.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())
        except InputError:
            return not file.stat().st_size  # as an interruption leaves one

    return list_files(inputs, unwanted=is_ours)


def _unique_stems(files: list[Path]) -> dict[Path, str]:
    """Each file's stem, with a digest of its path if it is cut, or another has that name."""
    counts, stems = Counter(file.stem.casefold() for file in files), {}
    for file in files:
        own = file.stem.casefold()
        paged = re.fullmatch(r"(.*)-p\d{4,}", own)
        is_long = len(os.fsencode(file.stem)) > _LONGEST_STEM
        stems[file] = file.stem[:50] if is_long else file.stem
        if is_long or counts[own] > 1 or (paged and paged[1] in counts):
            stems[file] += "-" + hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:8]
    return stems
