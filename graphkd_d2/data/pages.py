"""A record's image, held to the size that its labels assume."""

from collections.abc import Mapping

from PIL import Image

from read_d2.metrics.pairs import MAX_BOXES
from read_d2.pages.errors import InputError
from read_d2.pages.images import read_page, require_labelled_size, upright_size
from read_d2.pages.records import Record


def record_page(record: Record) -> Image.Image:
    """A record's page, checked against the size that its labels assume."""
    page = read_page(record["file_name"])
    _require_size(record, page.size)
    return page


def check_page(record: Record) -> None:
    """Raise if a record's image is unreadable or of another size; mostly from its header alone."""
    stated = record.get("width", 0), record.get("height", 0)
    _require_size(record, upright_size(record["file_name"], stated))


def _require_size(record: Record, size: tuple[int, int]) -> None:
    stated = record.get("width", size[0]), record.get("height", size[1])
    require_labelled_size(record["file_name"], size, stated)


def require_scorable(where: str, boxes: Mapping[str, int]) -> None:
    """Refuse what would stop a run at its first evaluation, given each page's number of boxes."""
    for page, count in boxes.items():
        if count > MAX_BOXES:
            raise InputError(
                f"{where}: page {page} has {count} boxes, and one of more than {MAX_BOXES} cannot "
                "be scored. Drop its finest classes."
            )
