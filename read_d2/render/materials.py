"""Fonts, words and photographs: from installed packages, or from the user's folders."""

import re
from collections import defaultdict
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

from PIL import Image, ImageFont

from read_d2.pages.errors import InputError, install_advice
from read_d2.pages.images import read_page
from read_d2.render.settings import RenderSettings

# Package, the start of the file names, and the ends of the regular, bold and italic ones.
_TIMES = "matplotlib", "mpl-data/fonts/ttf/STIXGeneral", ("", "Bol", "Italic")
_ROBOTO = "font_roboto", "files/Roboto-", ("Regular", "Bold", "Italic")
_SOURCE_SANS = "font_source_sans_pro", "files/SourceSansPro-", ("Regular", "Bold", "It")
_FAMILIES = [
    *[_TIMES, _ROBOTO] * 3,  # the looks that are commonest in real documents
    *[_SOURCE_SANS] * 2,
    ("matplotlib", "mpl-data/fonts/ttf/cm", ("r10", "b10", "r10")),
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSans", ("", "-Bold", "-Oblique")),
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSerif", ("", "-Bold", "-Italic")),
    ("matplotlib", "mpl-data/fonts/ttf/DejaVuSansMono", ("", "-Bold", "-Oblique")),
    ("font_roboto", "files/Roboto-", ("Light", "Medium", "LightItalic")),
    ("font_caladea", "files/Caladea-", ("Regular", "Bold", "Italic")),
    ("font_source_serif_pro", "files/SourceSerifPro-", ("Regular", "Bold", "It")),
]
_PHOTOS = [
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
]
_PHOTO_SIDE, _MAX_WORDS = 768, 200_000


class Family(NamedTuple):
    regular: Path
    bold: Path
    italic: Path


class Materials:
    """Finds its files at once, and reads them when they are first needed."""

    def __init__(self, settings: RenderSettings) -> None:
        if settings.fonts:
            self.families = _families(_files(settings.fonts, (".ttf", ".otf")))
        else:
            self.families = [
                Family(*(_package(package) / f"{start}{end}.ttf" for end in ends))
                for package, start, ends in _FAMILIES
            ]
        self.text_files = _files(settings.texts, (".txt",)) if settings.texts else []
        if settings.photos:
            self.photo_files = _files(settings.photos, (".jpg", ".jpeg", ".png", ".webp", ".tif"))
        else:
            self.photo_files = [_package(package) / file for package, file in _PHOTOS]
        self._photos: dict[Path, Image.Image] = {}

    @property
    def files(self) -> list[Path]:
        fonts = {file for family in self.families for file in family}
        return [*sorted(fonts), *self.text_files, *self.photo_files]

    @cached_property
    def right_to_left_family(self) -> Family:
        """Fonts with Hebrew and Arabic letters."""
        folder = _package("matplotlib") / "mpl-data/fonts/ttf"
        return Family(*(folder / f"DejaVuSans{end}.ttf" for end in ("", "-Bold", "")))

    @cached_property
    def words(self) -> list[str]:
        """Running text; by default, the prose of Python's own reference."""
        if not self.text_files:
            lines = "\n".join(topics[name] for name in sorted(topics)).splitlines()
            prose = " ".join(line for line in lines if line[:1].isalpha())
            return [word for word in prose.split() if re.fullmatch(r"[A-Za-z]{1,14}[.,;]?", word)]
        words = []
        for file in self.text_files:
            try:
                words += re.findall(r"\S{1,16}", file.read_text(encoding="utf-8-sig"))
            except UnicodeDecodeError as error:
                raise InputError(f"{file}: not UTF-8 text: {error}") from error
            if len(words) > _MAX_WORDS:
                break
        if not words:
            raise InputError(f"{self.text_files[0].parent}: the text files hold no words")
        return words

    def photo(self, file: Path) -> Image.Image:
        if file not in self._photos:
            if len(self._photos) >= 128:
                self._photos.popitem()
            self._photos[file] = read_page(file)
            self._photos[file].thumbnail((_PHOTO_SIDE, _PHOTO_SIDE))
        return self._photos[file]


def _package(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise InputError(f"painting pages needs {name}: {install_advice(name)}")
    return Path(spec.origin).parent


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (file for file in Path(folder).rglob("[!.]*") if file.suffix.lower() in suffixes)
    if files := sorted(found):
        return files
    raise InputError(f"{folder}: no {' or '.join(suffixes)} files")


def _families(files: list[Path]) -> list[Family]:
    """Group fonts by the names inside them. A missing bold or italic is the regular."""
    styles: dict[str | None, dict[str, Path]] = defaultdict(dict)
    for file in files:
        try:
            family, style = ImageFont.truetype(file).getname()
        except OSError as error:
            raise InputError(f"{file}: not a font: {error}") from error
        styles[family][str(style).lower().replace("oblique", "italic")] = file
    families = []
    for faces in styles.values():
        regular = faces.get("regular") or faces[min(faces, key=len)]
        families.append(Family(regular, faces.get("bold", regular), faces.get("italic", regular)))
    return families
