"""What a user can choose about painted pages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from read_d2.pages.errors import InputError

SIZE_RANGE = (128, 4096)


@dataclass(frozen=True)
class RenderSettings:
    """How pages are painted.

    Attributes:
        size: The long side, in pixels.
        region_share: The share of pages made of real regions, where real pages are given.
        scan_share: The share of pages that look scanned.
        fonts, texts, photos: Folders to use in place of the built-in material.
        painters: For a class name, the kind of region to draw, where the name does not say.
        ornate_share: The share of pages with irregular type, ornaments, logos and looser labels.
        unusual_share: The share of pages of the kinds that annotated sets seldom hold: slides,
            covers, forms, newspapers, other scripts, watermarks and more.
    """

    size: int = 1025
    region_share: float = 0.5
    scan_share: float = 0.2
    fonts: Path | None = None
    texts: Path | None = None
    photos: Path | None = None
    painters: Mapping[str, str] = field(default_factory=dict)
    ornate_share: float = 0.0
    unusual_share: float = 0.0

    def __post_init__(self) -> None:
        low, high = SIZE_RANGE
        if not low <= self.size <= high:
            raise InputError(f"the page size must be from {low} to {high}, not {self.size}")
        for name in ("region_share", "scan_share", "ornate_share", "unusual_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")
