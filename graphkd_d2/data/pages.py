"""A record's image, held to the size that its labels assume."""

import numpy as np
from PIL import ExifTags, Image

from read_d2.errors import InputError
from read_d2.images import open_page, read_page
from read_d2.records import Record


def record_pixels(record: Record, image_format: str) -> np.ndarray:
    """A record's page as (H, W, 3), checked against the size that its labels assume."""
    pixels = read_page(record["file_name"])
    height, width = pixels.shape[:2]
    stated = record.get("width", width), record.get("height", height)
    if stated != (width, height):
        raise InputError(
            f"{record['file_name']} is {width} x {height}, but its labels are for "
            f"{stated[0]} x {stated[1]}"
        )
    return pixels if image_format == "RGB" else pixels[:, :, ::-1].copy()


def check_page(record: Record) -> None:
    """Raise if a record's image is unreadable or of another size; mostly from its header alone."""
    with open_page(record["file_name"]) as image:
        # Asking a PNG for its EXIF decodes it.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        plain = exif.get(ExifTags.Base.Orientation, 1) == 1
        fits = image.size == (record.get("width"), record.get("height"))
    if not (plain and fits):
        record_pixels(record, "RGB")
