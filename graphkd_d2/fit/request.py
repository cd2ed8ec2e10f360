"""What the user asks of a fit."""

from dataclasses import dataclass, field
from pathlib import Path

from read_d2.formats import ClassChanges
from read_d2.pages.errors import InputError

MAX_MINUTES = 100_000
SIZE_RANGE = (128, 2048)


@dataclass(frozen=True)
class Request:
    """The arguments of ``graphkd fit``; ``docs/fitting.md`` describes them.

    Attributes:
        synthetic, distil, size: None leaves the choice to the plan.
    """

    annotations: Path
    out: Path
    val: Path | None = None
    unlabelled: tuple[Path, ...] = ()
    minutes: float = 30
    text_classes: tuple[str, ...] = ()
    changes: ClassChanges = field(default_factory=ClassChanges)
    synthetic: bool | None = None
    distil: bool | None = None
    size: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.minutes <= MAX_MINUTES:
            raise InputError(f"--minutes is above 0 and at most {MAX_MINUTES}, not {self.minutes}")
        if self.size is not None and not SIZE_RANGE[0] <= self.size <= SIZE_RANGE[1]:
            raise InputError("--size is from {} to {}, not {}".format(*SIZE_RANGE, self.size))
        if not 0 <= self.seed < 2**31:
            raise InputError(f"--seed is from 0 to {2**31 - 1}, not {self.seed}")
        if self.unlabelled and self.distil is False:
            raise InputError("--unlabelled pages are labelled by the teacher: drop --no-distil")
