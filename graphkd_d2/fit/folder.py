"""The folder of a fit: whose it is, where its parts lie, and how far it has come."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from graphkd_d2.data.datasets import prepare_datasets
from graphkd_d2.data.unlabelled import ANNOTATIONS
from read_d2.formats.folders import FIT_STATE
from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write, discard_partial_files
from read_d2.pages.layout import Collection
from read_d2.pages.records import dataset_pages

FORMAT_VERSION = 2
_SCRATCH = "export", "generator", "discarded"  # the prefixes of what a kill may leave


class FitFolder:
    """Each part appears whole or not at all, so a stage is finished when its part exists.

    Attributes:
        state: What was ``"asked"``; the model at the ``"start"``; the ``"split"``, with the user's
            ``"validation_names"``; the ``"plan"``; and the ``"seconds"`` spent on each stage.
    """

    def __init__(self, path: Path, asked: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but a fit of what is ``asked``. Writes nothing."""
        self.path = path = path.expanduser().resolve()
        self.train, self.val = path / "data/train.json", path / "data/val.json"
        self.generator, self.teacher = path / "generator", path / "teacher"
        self.unlabelled, self.model = path / "unlabelled", path / "model"
        self.teachers_boxes = self.unlabelled / ANNOTATIONS
        self.results, self.report = path / "results.json", path / "report.html"
        self.log, self._asked = path / "log.txt", asked
        self.state = self._read()

    def config(self, role: str) -> Path:
        return self.path / "configs" / f"{role}.yaml"

    def run(self, role: str) -> Path:
        return self.path / "runs" / role

    def datasets(self) -> dict[str, Collection]:
        """The stored pages by their use, each registered under the path of its file."""
        files = {"training": self.train, "validation": self.val, "unlabelled": self.teachers_boxes}
        names = {use: str(file) for use, file in files.items() if file.exists()}
        prepare_datasets(list(names.values()))
        return {use: dataset_pages(name) for use, name in names.items()}

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Inside, no other fit can use the folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path}: another graphkd fit is running there") from None
        with lock:
            self.state = self._read()
            for scratch in (p for name in _SCRATCH for p in self.path.glob(f".{name}-*")):
                shutil.rmtree(scratch)
            for folder in self.path.glob("**/"):
                discard_partial_files(folder)
            self.save()
            yield

    def discard_run(self, role: str) -> None:
        """Remove a run and its config, so that the stage starts anew."""
        with tempfile.TemporaryDirectory(prefix=".discarded-", dir=self.path) as scratch:
            self.run(role).replace(Path(scratch, role))
            self.config(role).unlink()

    def save(self) -> None:
        with atomic_write(self.path / FIT_STATE) as file:
            file.write(json.dumps(self.state, indent=2).encode())

    def _read(self) -> dict[str, Any]:
        file, advice = self.path / FIT_STATE, "give another --out"
        if not file.exists():
            # A hidden file is the lock of a fit that was stopped at once, or the desktop's.
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise InputError(f"{self.path} is not empty and holds no fit: {advice}")
            return {"format_version": FORMAT_VERSION, "asked": self._asked, "seconds": {}}
        try:
            state = _migrated(json.loads(file.read_bytes()))
            is_newer = state["format_version"] > FORMAT_VERSION
            others = [] if is_newer else _differences(state["asked"], self._asked)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from error
        if is_newer:
            raise InputError(f"{file} is from a newer release: upgrade graphkd-d2")
        if others:
            raise InputError(
                f"{self.path} holds another fit ({'; '.join(others)}). Repeat its command to "
                f"continue it, or {advice}."
            )
        return dict(state)


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 took one source, always started from one model, and did not note its split."""
    if state["format_version"] != 1:
        return state
    asked = state["asked"]
    asked["annotations"] = [asked["annotations"]]
    if "plan" in state:
        state["plan"]["long_budget"] = state["plan"].pop("ample")
    split = f"given as {Path(asked['val']).name}" if asked["val"] else "held out"
    return {**state, "format_version": 2, "start": "doclaynet_tiny_v1", "split": split}


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        "the pages or their labels differ" if key == "pages" else f"its {key} is {old.get(key)}"
        for key, value in new.items()
        if old.get(key) != value
    ]
