"""A run of ``graphkd detect`` that can be interrupted and continued, and overwrites nothing."""

import filecmp
import hashlib
import json
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from graphkd_d2.inference import outputs
from graphkd_d2.inference.batch import detect_page, map_pages
from graphkd_d2.inference.destinations import Destinations
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.journal import Journal, Record, exclusive, page_key
from graphkd_d2.inference.pictures import save_picture, signature_of
from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError
from read_d2.pages.roles import FIGURES, role

_WRITTEN = b" written"  # ends the journal's key for a file of results that this job has written


class DetectionJob:
    """Detects on some pages and writes their results.

    Args:
        model_id: Pages that an interrupted run gave to another model are detected again.

    Attributes:
        failures: The number of pages and files that were named as bad, and left out.
        scans: The number of pages that have blocks but no text, though the output would hold it.
    """

    def __init__(
        self,
        detector: Detector,
        model_id: str,
        pages: Sequence[StoredPage],
        places: Destinations,
        overwrite: bool,
    ) -> None:
        self.detector, self.pages, self.places, self.overwrite = detector, pages, places, overwrite
        self.failures = self.scans = 0
        options = detector.score_threshold, detector.tidy, detector.text_layer, detector.direction
        settings = [model_id, *options, places.format, str(places.draw), str(places.crops)]
        self._keys = {page: page_key(settings, page.file, page.number) for page in pages}
        self._inputs = {file.resolve() for file in places.inputs}

    def run(self, wait: Callable[[], None]) -> None:
        """``wait`` returns when all processes that share the inputs have written their results."""
        if self.places.journal is None:
            self._check_places(None)
            with closing(self._detect(self.pages)) as records:
                for _, record in records:
                    print(json.dumps(record), flush=True)
            return wait()
        with exclusive(self.places.journal, self.places.file or self.places.folder):
            with closing(Journal(self.places.journal)) as journal:
                self._check_places(journal)
                left = [page for page in self.pages if not self._is_done(page, journal)]
                finished = set(self.pages).difference(left)
                with closing(self._detect(left)) as records:
                    for page, record in records:
                        journal[self._keys[page]] = record
                        finished.add(page)
                self._write([page for page in self.pages if page in finished], journal)
            wait()
            self.places.journal.unlink(missing_ok=True)

    def _check_places(self, journal: Journal | None) -> None:
        """Refuse, before any work, to replace what an interrupted run of this job did not write."""
        if self.places.file and journal is not None and self._file_key() not in journal:
            self._require_free(self.places.file)
        for page, key in self._keys.items():
            for picture in filter(None, (self.places.rendering(page), self.places.overlay(page))):
                self._needs_saving(picture, page)
            self._needs_link(page)
            if (xml := self.places.xml(page)) and key + _WRITTEN not in (journal or ()):
                self._require_free(xml)

    def _require_free(self, path: Path) -> None:
        if os.path.lexists(path):
            if path.resolve() in self._inputs:
                raise InputError(f"{path} is both an input and an output")
            if not self.overwrite:
                raise InputError(f"{path} already exists: give another place, or --overwrite")

    def _file_key(self) -> bytes:
        """Names the file of all pages as it is now, and the pages that it is for."""
        assert self.places.file
        pages = hashlib.sha256(b"".join(self._keys.values())).hexdigest()
        return page_key(pages, self.places.file, None) + _WRITTEN

    def _signature(self, page: StoredPage) -> str:
        return hashlib.sha256(self._keys[page]).hexdigest()[:16]

    def _needs_saving(self, picture: Path, page: StoredPage) -> bool:
        """False if this very picture is there already. Raises if another file is in the way."""
        if not self.overwrite and signature_of(picture) == self._signature(page):
            return False
        self._require_free(picture)
        return True

    def _needs_link(self, page: StoredPage) -> Path | None:
        """Where an image file has yet to be linked. Raises if another file is in the way."""
        link = self.places.link(page)
        if not link or not page.file.exists() or (link.exists() and filecmp.cmp(link, page.file)):
            return None
        if link.exists() and not link.is_symlink():  # it may be someone's only copy of a scan
            raise InputError(f"{link} is not the same image as {page.file}: give another place")
        self._require_free(link)
        return link

    def _is_done(self, page: StoredPage, journal: Journal) -> bool:
        """Whether an interrupted run finished the page, and its pictures are still there."""
        if self._keys[page] not in journal:
            return False
        crops = [Path(b["crop"]) for b in journal[self._keys[page]]["blocks"] if "crop" in b]
        pictures = filter(None, (self.places.rendering(page), self.places.overlay(page), *crops))
        return all(signature_of(picture) == self._signature(page) for picture in pictures)

    def _detect(
        self, pages: Sequence[StoredPage]
    ) -> Generator[tuple[StoredPage, Record], None, None]:
        total = len(self.pages)
        bar = tqdm(total=total, initial=total - len(pages), unit="page", delay=1, disable=None)
        with bar, closing(map_pages(self._detect_one, pages, self.detector.threads)) as records:
            for page, record in zip(pages, records, strict=True):
                bar.update()
                if "error" in record:
                    self._fail(record["error"])
                    continue
                texts = [block.get("text") for block in record["blocks"]]
                if texts and not any(texts) and ("" in texts or self.places.format == "markdown"):
                    self.scans += 1
                yield page, record

    def _detect_one(self, page: StoredPage, threads: int) -> Record:
        """A page's record, once its pictures are saved. That of a bad page has an ``error``."""
        result, places = detect_page(self.detector, page, threads), self.places
        if result.blocks is None:
            return result.to_dict()
        # A formula's characters alone can seldom be read.
        cropped = (*FIGURES, "formula") if places.format == "markdown" else FIGURES
        indices = [
            i for i, n in enumerate(result.blocks.labels) if role(result.classes[n]) in cropped
        ]
        crops = {index: path for index in indices if (path := places.crop(page, index))}
        pictures: dict[Path | None, Callable[[], Any]] = {
            places.rendering(page): lambda: result.image,
            places.overlay(page): result.draw,
            **{path: partial(result.crop, index) for index, path in crops.items()},
        }
        for path, make in pictures.items():
            if path and self._needs_saving(path, page):
                try:
                    save_picture(make(), path, self._signature(page))
                except InputError as error:  # a crop is drawn anew, and may run out of time
                    return {"error": str(error)}
        record = result.to_dict(self.detector.text_layer)
        for index, path in crops.items():
            record["blocks"][index]["crop"] = str(path)
        return record

    def _write(self, pages: list[StoredPage], journal: Journal) -> None:
        """Write the files of results. XML that an interrupted run wrote may have been corrected."""
        classes, places = self.detector.classes, self.places
        for page in pages:
            key, xml = self._keys[page], places.xml(page)
            try:
                if xml and (self.overwrite or not xml.exists() or key + _WRITTEN not in journal):
                    self._require_free(xml)
                    journal[key + _WRITTEN] = {}
                    outputs.write_one_page(page, journal[key], classes, places)
                if link := self._needs_link(page):
                    outputs.link_image(page.file, link)
            except InputError as error:
                self._fail(error)
        if places.file and (pages or not self.failures):
            if self._file_key() not in journal:  # again, since the run may have been long
                self._require_free(places.file)
            outputs.write_all_pages(((p, journal[self._keys[p]]) for p in pages), classes, places)
            journal[self._file_key()] = {}

    def _fail(self, error: object) -> None:
        self.failures += 1
        tqdm.write(f"graphkd: {error}", sys.stderr)
