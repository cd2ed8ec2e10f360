"""Opening a page's image as the eye would see it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from read_d2.errors import InputError

MAX_PIXELS = 80_000_000
"""A3 at 600 dpi has 70 million."""
IMAGE_SUFFIXES = (".bmp", ".gif", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_PHOTOMETRIC = 262
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}


def read_page(path: str | Path) -> NDArray[np.uint8]:
    """Decode an image file into (H, W, 3) RGB."""
    with open_page(path) as image:
        return np.array(visible(image))


def upright_size(path: str | Path, expected: tuple[float, float] = (0, 0)) -> tuple[int, int]:
    """The size that :func:`read_page` would give, mostly without decoding the image.

    Raises:
        InputError: The file is no image, or its end is cut off.
    """
    with open_page(path) as image:
        # Asking a PNG for its EXIF decodes it. One that is on its side may have that at its end.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        turned = exif.get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        size = (image.height, image.width) if turned else image.size
        unsure = size != expected == size[::-1] or (turned and image.format == "TIFF")
        if unsure or image.mode in ("I", "F") or not _ends_well(path, image.format):
            return visible(image).size
        return size


def require_labelled_size(
    path: str | Path, size: tuple[int, int], labelled: tuple[float, float]
) -> None:
    """Refuse an image of another size than its labels assume."""
    if size != (round(labelled[0]), round(labelled[1])):
        raise InputError(
            f"{path} is {size[0]} x {size[1]}, but its labels are for "
            f"{labelled[0]:g} x {labelled[1]:g}"
        )


@contextmanager
def open_page(path: str | Path) -> Iterator[Image.Image]:
    """Read an image file's header. Errors, those of decoding inside too, name the file."""
    try:
        # Given a path, Pillow maps a plain grey TIFF into memory, and scrambles one on its side.
        with open(path, "rb") as file, Image.open(file) as image:
            _require_size(image)
            yield image
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image, or a damaged one") from error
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


def _ends_well(path: str | Path, image_format: str | None) -> bool:
    if image_format not in _ENDINGS:
        return True
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
        return _ENDINGS[image_format] in file.read()
