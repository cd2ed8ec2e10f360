"""Finding a page's image, and opening it as the eye would see it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from read_d2.errors import InputError

MAX_PIXELS = 80_000_000
"""A3 at 600 dpi has 70 million."""
_PHOTOMETRIC = 262


def find_image(annotations: Path, file_name: str, root: Path | None = None) -> Path:
    """A page's image: under ``root``, or else beside its annotation file or in ``images/``."""
    roots = [root] if root else [annotations.parent, annotations.parent / "images"]
    for folder in roots:
        if (folder / file_name).is_file():
            return folder / file_name
    where = " or ".join(map(str, roots))
    raise InputError(f"{annotations}: the image {file_name!r} is not in {where}")


def read_page(path: str | Path) -> NDArray[np.uint8]:
    """Decode an image file into (H, W, 3) RGB."""
    with open_page(path) as image:
        return np.array(visible(image))


@contextmanager
def open_page(path: str | Path) -> Iterator[Image.Image]:
    """Read an image file's header. Errors, those of decoding inside too, name the file."""
    try:
        with Image.open(path) as image:
            _require_size(image)
            yield image
    except Exception as error:  # the kind that Pillow raises depends on the format and the damage
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def visible(image: Image.Image) -> Image.Image:
    """The page in RGB: upright, in 8 bits, and with white paper behind any transparency."""
    _require_size(image)
    white_is_zero = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == 0
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # it copies even an upright page
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow turns 8-bit TIFFs that store white as 0 the right way round, but not these.
        grey = (np.asarray(image) >> 8).astype(np.uint8)
        image = Image.fromarray(~grey if white_is_zero else grey)
    elif image.mode in ("I", "F"):
        raise InputError("32-bit pixels do not say which value is white: use 8 or 16 bits")
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _require_size(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(
            f"a page has 1 to {MAX_PIXELS:,} pixels, not {image.width} x {image.height}"
        )
