"""What a fit shows and logs as it goes, and the time that it has left."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from tqdm import tqdm

from graphkd_d2.fit.folder import FitFolder

_SAVE_SECONDS, _LINE_SECONDS = 20, 60


class Progress:
    """A bar in a terminal, and a line a minute elsewhere. The folder remembers the time spent."""

    def __init__(self, folder: FitFolder, budget: float, started: float) -> None:
        """This process ``started`` at that ``time.monotonic()``; ``budget`` is in seconds."""
        self.folder, self.budget, self._stage, self._text = folder, budget, "check", ""
        self._counted, self._saved, self._said = started, started, started
        self._bar = tqdm(total=budget, bar_format="{desc} {bar}", leave=False, disable=None)

    @property
    def left(self) -> float:
        """Seconds of the budget."""
        now, seconds = time.monotonic(), self.folder.state["seconds"]
        seconds[self._stage] = seconds.get(self._stage, 0) + now - self._counted
        self._counted = now
        return max(self.budget - float(sum(seconds.values())), 0)

    @contextmanager
    def stage(self, name: str, text: str) -> Iterator[None]:
        self.say(text)
        self._stage, self._text = name, text
        yield
        self.tick()
        self.folder.save()

    def say(self, text: str) -> None:
        """Print a line that stays."""
        tqdm.write(self._line(text), sys.stderr)
        self._said = time.monotonic()

    def tick(self, text: str = "") -> None:
        """Show the time left, and what is going on now: by default, the stage."""
        self._bar.n = self.budget - self.left
        self._bar.set_description_str(self._line(text or self._text))
        if self._bar.disable and self._counted > self._said + _LINE_SECONDS:
            self.say(text or self._text)
        if self._counted > self._saved + _SAVE_SECONDS:
            self.folder.save()
            self._saved = self._counted

    def close(self) -> None:
        self._bar.close()

    def _line(self, text: str) -> str:
        return f"[{tqdm.format_interval(self.left)} left] {text}"


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Send Detectron2's log, and the tables that pycocotools prints, to a file."""
    file = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler(file)
    handler.setFormatter(logging.Formatter("[%(asctime)s %(name)s] %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # on a full disk
    loggers = [logging.getLogger(name) for name in ("detectron2", "fvcore", "graphkd_d2")]
    before = [(logger.handlers, logger.level, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(file):
            yield
    finally:
        for logger, (handlers, level, propagate) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
        with suppress(OSError):
            file.close()
