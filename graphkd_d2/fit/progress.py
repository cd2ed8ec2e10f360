"""Keeping a fit's time, and showing it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from graphkd_d2.fit.folder import FitFolder

_SAVE_SECONDS, _LINE_SECONDS = 20, 60


class Progress:
    """A bar in a terminal, and a line a minute elsewhere. The folder remembers the time spent."""

    def __init__(self, folder: FitFolder, budget: float, started: float) -> None:
        """
        Args:
            started: When this process began its work, by ``time.monotonic``.
        """
        self.folder, self.budget, self._stage = folder, budget, "check"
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
        self._stage = name
        yield
        self.tick("")
        self.folder.save()

    def say(self, text: str) -> None:
        """Print a line that stays."""
        tqdm.write(self._line(text), sys.stderr)
        self._said = time.monotonic()

    def tick(self, text: str) -> None:
        """Show what is going on now."""
        self._bar.n = self.budget - self.left
        self._bar.set_description_str(self._line(text))
        if text and self._bar.disable and self._counted > self._said + _LINE_SECONDS:
            self.say(text)
        if self._counted > self._saved + _SAVE_SECONDS:
            self.folder.save()
            self._saved = self._counted

    def close(self) -> None:
        self._bar.close()

    def _line(self, text: str) -> str:
        return f"[{tqdm.format_interval(self.left)} left] {text}"
