"""The pictures that ``graphkd detect`` saves.

Each holds a signature of the page and the settings that made it. So a rerun can tell its own
pictures from another run's, and no run takes them for input.
"""

from pathlib import Path

from PIL import Image, PngImagePlugin

from read_d2.pages.errors import InputError
from read_d2.pages.files import atomic_write
from read_d2.pages.images import open_page

_MAKER = "GraphKD-D2"


def save_picture(picture: Image.Image, path: Path, signature: str) -> None:
    """Save a ``.jpg`` or ``.png`` file."""
    comment, dpi = f"{_MAKER} {signature}", picture.info.get("dpi", (0, 0))
    with atomic_write(path) as file:
        if path.suffix == ".jpg":
            picture.save(file, "JPEG", quality=90, comment=comment, dpi=dpi)
        else:
            text = PngImagePlugin.PngInfo()
            text.add_text("comment", comment)
            picture.save(file, "PNG", compress_level=1, pnginfo=text, dpi=dpi if all(dpi) else None)


def signature_of(path: Path) -> str | None:
    """The signature of a picture that we saved, or None for any other file."""
    if path.suffix not in (".jpg", ".png"):
        return None
    try:
        with open_page(path) as image:
            comment = image.info.get("comment", "")
    except InputError:
        return None
    text = comment.decode("latin-1") if isinstance(comment, bytes) else comment
    maker, _, signature = text.partition(" ")
    return signature if maker == _MAKER else None
