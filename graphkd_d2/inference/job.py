"""A run of ``graphkd detect`` that can be interrupted and continued, and overwrites nothing."""

import json
import os
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing

from tqdm import tqdm

from graphkd_d2.inference.batch import detect_page, map_pages
from graphkd_d2.inference.detector import Detector
from graphkd_d2.inference.journal import Journal, Record
from graphkd_d2.inference.outputs import Outputs, page_record
from graphkd_d2.inference.results import PageResult
from read_d2.pages.documents import StoredPage
from read_d2.pages.errors import InputError

# Keys in the journal: the files that a run may replace, and a mark that XML is written.
_CLAIM, _WRITTEN = b"claimed", b" written"


class DetectionJob:
    """Detects on some pages and writes their results. Bad pages are named, and counted."""

    def __init__(self, pages: Sequence[StoredPage], outputs: Outputs, overwrite: bool) -> None:
        self.pages, self.outputs, self.overwrite, self.failures = pages, outputs, overwrite, 0

    def run(self, detector: Detector, model_id: str, wait: Callable[[], None]) -> None:
        """
        Args:
            model_id: Pages that an interrupted run gave to another model are detected again.
            wait: Returns when the processes that share the inputs have all written their results.
        """
        outputs = self.outputs
        if outputs.journal is None:
            self._require_new(())
            for _, record in self._detect(detector, self.pages):
                print(json.dumps(record), flush=True)
            return wait()
        settings = [model_id, detector.score_threshold, detector.tidy, str(outputs.draw)]
        with closing(Journal(outputs.journal, settings)) as journal:
            keys = {page: journal.key(page.file, page.number) for page in self.pages}
            self._claim(journal, keys)
            for page, record in self._detect(detector, [p for p in keys if keys[p] not in journal]):
                journal[keys[page]] = record
            done = {page: key for page, key in keys.items() if key in journal}
            if outputs.format == "page":
                self._write_each(journal, done, detector.classes)
            elif done or not self.failures:
                outputs.write_all((journal[key] for key in done.values()), detector.classes)
        wait()
        outputs.journal.unlink()

    def _claim(self, journal: Journal, keys: dict[StoredPage, bytes]) -> None:
        """Only an interrupted run's own files may exist. Its PAGE-XML may have been corrected."""
        ours = set(journal[_CLAIM]["paths"] if _CLAIM in journal else ())
        written = (page for page, key in keys.items() if key + _WRITTEN in journal)
        self._require_new(ours.union(str(self.outputs.xml(page).absolute()) for page in written))
        paths = self.outputs.paths(self.pages)
        ours.update(str(path.absolute()) for path in paths if path.suffix != ".xml")
        journal[_CLAIM] = {"paths": sorted(ours)}

    def _require_new(self, allowed: Container[str]) -> None:
        inputs = {file.resolve() for file in self.outputs.inputs}
        for path in filter(os.path.exists, self.outputs.paths(self.pages)):
            if path.resolve() in inputs:
                raise InputError(f"{path} is both an input and an output")
            if not self.overwrite and str(path.absolute()) not in allowed:
                raise InputError(f"{path} already exists: give another place, or --overwrite")

    def _detect(
        self, detector: Detector, pages: Sequence[StoredPage]
    ) -> Iterator[tuple[StoredPage, Record]]:
        def work(page: StoredPage, threads: int) -> PageResult:
            result = detect_page(detector, page, threads)
            if not result.error:
                self.outputs.save_pictures(result)
            return result

        results, total = map_pages(work, pages, detector.threads), len(self.pages)
        bar = tqdm(
            results, total=total, initial=total - len(pages), unit="page", delay=1, disable=None
        )
        for page, result in zip(pages, bar, strict=True):
            if result.error:
                self._fail(result.error)
            else:
                yield page, page_record(result)

    def _write_each(
        self, journal: Journal, keys: dict[StoredPage, bytes], classes: Sequence[str]
    ) -> None:
        for page, key in keys.items():
            is_written = key + _WRITTEN in journal and self.outputs.xml(page).exists()
            if self.overwrite or not is_written:
                journal[key + _WRITTEN] = {}
                try:
                    self.outputs.write_xml(page, journal[key], classes)
                except InputError as error:
                    self._fail(error)

    def _fail(self, error: object) -> None:
        self.failures += 1
        tqdm.write(f"graphkd: {error}", sys.stderr)
