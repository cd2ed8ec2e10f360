"""Opening a page's image as the eye would see it."""

import io
import math
import os
import re
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from operator import add
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from read_d2.pages.errors import InputError

MAX_PIXELS = 80_000_000
"""A3 at 600 dpi has 70 million."""
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".jpx"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)
_TAG = ExifTags.Base
_SIDEWAYS = (5, 6, 7, 8)
_ENDINGS = {"JPEG": b"\xff\xd9", "JPEG2000": b"\xff\xd9", "PNG": b"IEND"}
# From a file's start to that of its pixels, with its size as the group.
_PNG_HEADER = re.compile(rb"\x89PNG.{8}IHDR(.{8}).*?IDAT", re.DOTALL)
_JPEG_HEADER = re.compile(rb"\xff\xd8.*?\xff[\xc0\xc2]\0.\x08(.{4}).*?\xff\xda", re.DOTALL)


def read_page(path: str | Path, data: bytes | None = None) -> Image.Image:
    """Decode an image file as :func:`visible` shows it, with no metadata but its resolution."""
    with open_page(path, data) as image:
        page = visible(image)
    page.info = {"dpi": page.info["dpi"]} if "dpi" in page.info else {}
    return page


def upright_size(path: str | Path, expected: tuple[float, float] = (0, 0)) -> tuple[int, int]:
    """The size that :func:`read_page` would give, mostly without decoding the image.

    Raises:
        InputError: The file is no image, or its end is cut off.
    """
    if (size := _plain_size(path)) == expected and 0 < size[0] * size[1] <= MAX_PIXELS:
        return size
    with open_page(path) as image:
        # Asking a PNG for its EXIF decodes it. One that is on its side may have that at its end.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        turned = exif.get(_TAG.Orientation, 1) in _SIDEWAYS
        size = (image.height, image.width) if turned else image.size
        unsure = size != expected == size[::-1] or (turned and image.format == "TIFF")
        if unsure or image.mode in ("I", "F") or not _ends_well(path, image):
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
def open_page(path: str | Path, data: bytes | None = None) -> Iterator[Image.Image]:
    """Read an image file's header. Errors, those of decoding inside too, name the file.

    Args:
        data: The file's bytes, if they are in memory. ``path`` is then only its name.
    """
    with (
        naming(path),
        open(path, "rb") if data is None else io.BytesIO(data) as file,
        Image.open(file) as image,
    ):
        _require_size(image)
        yield image


@contextmanager
def naming(where: str | Path) -> Iterator[None]:
    """Turn what Pillow raises, whose kind depends on the format and the damage, into our error."""
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError(f"{where}: not an image, or a damaged one") from error
    except Exception as error:
        raise InputError(f"{where}: {getattr(error, 'strerror', None) or error}") from error


def visible(image: Image.Image) -> Image.Image:
    """The page in RGB: upright, in 8 bits, and with white paper behind any transparency."""
    _require_size(image)
    tags = getattr(image, "tag_v2", {})
    white_is_zero = tags.get(_TAG.PhotometricInterpretation) == 0
    # Pillow keeps only the high bytes of 16-bit colour, and only its decoder's arguments say so.
    is_deep_colour = any("RGB;16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    is_deep_pgm = image.format == "PPM" and image.mode == "I"  # scaled to 16 bits
    turned = tags.get(_TAG.Orientation) in _SIDEWAYS  # Pillow turns a TIFF as it loads it
    _load(image)
    dpi, orientation = image.info.get("dpi"), image.getexif().get(_TAG.Orientation, 1)
    if orientation != 1:  # it copies even an upright page
        image = ImageOps.exif_transpose(image)
    if is_deep_colour:
        image = Image.fromarray(to_8_bits(np.asarray(image).astype(np.uint16) * 257))
    elif image.mode.startswith("I;16") or is_deep_pgm:
        # Pillow turns 8-bit TIFFs that store white as 0 the right way round, but not these.
        grey = to_8_bits(np.asarray(image))
        image = Image.fromarray(~grey if white_is_zero else grey)
    elif image.mode in ("I", "F"):
        raise InputError("32-bit pixels do not say which value is white: use 8 or 16 bits")
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    if dpi:
        image.info["dpi"] = dpi[::-1] if turned or orientation in _SIDEWAYS else dpi
    return image


def to_8_bits(pixels: NDArray[np.integer]) -> NDArray[np.uint8]:
    """Pixels of up to 16 bits. Scanners also store 8, 10, 12 or 14 bits in those, unscaled."""
    bits = max(8, 2 * math.ceil(int(pixels.max(initial=0)).bit_length() / 2))
    return (pixels >> (bits - 8)).astype(np.uint8)


def with_square_pixels(page: Image.Image) -> Image.Image:
    """A visible page in the proportions of its paper, which a fax of 204 by 98 dpi lacks.

    A resolution that would make it over twice as long as wide is taken to be left over from
    before someone stretched it.
    """
    across, down = map(float, page.info.get("dpi", (1, 1)))
    coarser, finer = sorted((across, down))
    if not 0 < 1.1 * coarser < finer < math.inf:
        return page
    size = round(page.width * coarser / across), round(page.height * coarser / down)
    if max(size) > 2 * min(size):
        return page
    page = page.resize(size, Image.Resampling.BILINEAR)
    del page.info["dpi"]
    return page


def input_size(height: int, width: int, rule: tuple[int, int]) -> tuple[int, int]:
    """The height and width at which a model sees a page, by Detectron2's rule.

    Args:
        rule: The short side, or 0 for no resizing; and the limit on the long side.
    """
    if rule[0] == 0:
        return height, width
    scale = min(rule[0] / min(height, width), rule[1] / max(height, width))
    return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)


def resized(page: Image.Image, width: int, height: int, threads: int) -> NDArray[np.uint8]:
    """Pillow's bilinear filter, as in training, on each half of the page.

    One thread does both halves too: they round a few pixels differently from the whole.
    """

    page = _only_channel(page) or page

    def band(top: int, bottom: int) -> NDArray[np.uint8]:
        source = 0, top * page.height / height, page.width, bottom * page.height / height
        part = page.resize((width, bottom - top), Image.Resampling.BILINEAR, source)
        return np.asarray(part.convert("RGB") if part.mode == "L" else part)

    if height < 2:
        return band(0, height)
    if threads < 2:
        return np.concatenate([band(0, height // 2), band(height // 2, height)])
    with ThreadPoolExecutor(1) as helper:
        lower = helper.submit(band, height // 2, height)
        return np.concatenate([band(0, height // 2), lower.result()])


def _only_channel(page: Image.Image) -> Image.Image | None:
    """One channel of an RGB page that is all grey, as half of all pages are. It resizes faster."""
    for image in (page.resize((48, 64), Image.Resampling.NEAREST), page):
        red, green, blue = image.split()
        if not red.tobytes() == green.tobytes() == blue.tobytes():
            return None
    return green


def _load(image: Image.Image) -> None:
    """Given a path, Pillow maps a plain grey TIFF into memory, and scrambles one on its side."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        image.load()
        return
    name, image.filename = image.filename, ""
    try:
        image.load()
    finally:
        image.filename = name


def _require_size(image: Image.Image) -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise InputError(
            f"a page has 1 to {MAX_PIXELS:,} pixels, not {image.width} x {image.height}"
        )


def _plain_size(path: str | Path) -> tuple[int, int]:
    """The size of a whole PNG or JPEG that states no orientation, in a fifth of Pillow's time.

    It is 0 x 0 for any other file.
    """
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        head = file.read(2048)
        file.seek(-16, os.SEEK_END)
        tail = file.read(16)
        png, jpeg = _PNG_HEADER.match(head), _JPEG_HEADER.match(head)
        if png and _ENDINGS["PNG"] in tail and b"exif" not in png[0].lower():
            return struct.unpack(">II", png[1])
        if jpeg and _ENDINGS["JPEG"] in tail and b"\xff\xe1" not in jpeg[0]:  # EXIF's marker
            return struct.unpack(">HH", jpeg[1])[::-1]
    return 0, 0


def _ends_well(path: str | Path, image: Image.Image) -> bool:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        starts = image.tag_v2.get(_TAG.StripOffsets) or image.tag_v2.get(_TAG.TileOffsets, ())
        sizes = image.tag_v2.get(_TAG.StripByteCounts) or image.tag_v2.get(_TAG.TileByteCounts, ())
        return max(map(add, starts, sizes), default=math.inf) <= os.path.getsize(path)
    if image.format == "BMP":
        with open(path, "rb") as file:
            return int.from_bytes(file.read(6)[2:], "little") <= os.path.getsize(path)
    if image.format not in _ENDINGS:
        return True
    with open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 16, 0))
        return _ENDINGS[image.format] in file.read()
