"""Reading a file or a folder of any format."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from read_d2.formats.classes import NO_CHANGES, ClassChanges, collect
from read_d2.formats.decoding import without_collector
from read_d2.formats.finder import ImageFinder, MissingImageError
from read_d2.formats.folders import dataset_path, folder_document, name_document
from read_d2.formats.pages import Page
from read_d2.formats.problems import Problems
from read_d2.formats.recognition import Found, read_pages
from read_d2.pages.errors import InputError
from read_d2.pages.images import upright_size
from read_d2.pages.layout import Collection


@dataclass(frozen=True, eq=False)
class Split:
    """The sound pages of a file or a folder.

    Attributes:
        classes: Those that the files list, in their order; then the rest, sorted.
        whole: Whether nothing had to be left out as unreadable.
    """

    path: Path
    pages: list[Page]
    classes: tuple[str, ...]
    whole: bool


def read_annotations(path: str | Path, changes: ClassChanges = NO_CHANGES) -> Collection:
    """Read a file or a folder of any format. Images are opened only where it states no size.

    Raises:
        InputError: With all that is unreadable, or means more than one thing.
    """
    problems, finder, pages = Problems(), ImageFinder(), []
    with without_collector():
        split = read_split(path, finder, problems)
        for page in split.pages:
            with problems.noting(page.source, page.name):
                pages.append(located(page, finder) if page.needs_image else page)
        return finish(split, pages, changes, problems)


def read_split(path: str | Path, finder: ImageFinder, problems: Problems) -> Split:
    """Read without opening an image, and give each page an id and its document."""
    path, found, known = Path(path), Found(), len(problems)
    with problems.noting(path):
        path = dataset_path(path)
        found = read_pages(path, finder, problems)
    is_folder = bool(found.pages) and path.is_dir()
    document_of = cache(lambda folder: folder_document(folder, path) if is_folder else "")
    pages = []
    for number, page in enumerate(found.pages, 1):
        layout = page.layout
        page_id = number if layout.page_id is None or len(found.files) > 1 else layout.page_id
        document = (
            layout.document or name_document(layout.file_name) or document_of(page.source.parent)
        )
        if (page_id, document) != (layout.page_id, layout.document):
            page = replace(page, layout=replace(layout, page_id=page_id, document=document))
        pages.append(page)
    lists = {id(page.classes): page.classes for page in pages}
    met = {name for names in lists.values() for name in names}
    classes = tuple(dict.fromkeys([*found.classes, *sorted(met, key=_in_order)]))
    return Split(path, pages, classes, whole=len(problems) == known)


def located(page: Page, finder: ImageFinder) -> Page:
    """A page that states no size in pixels, in the pixels of its image."""
    try:
        image = finder.find(page.source, page.layout.file_name)
    except MissingImageError as error:
        raise InputError(f"it states no size, and {error}") from error
    page = page.on_image(*upright_size(image))
    if page.source.suffix.lower() == ".txt":  # A YOLO file knows only the stem.
        return replace(page, layout=replace(page.layout, file_name=Path(image).name))
    return page


def finish(
    split: Split, pages: list[Page], changes: ClassChanges, problems: Problems
) -> Collection:
    """Raise the problems, or else make the changes."""
    if split.whole:
        with problems.noting(split.path):
            changes.require_known(split.classes)
    problems.raise_any()
    return collect(pages, changes, changes.new_names(split.classes))


def _in_order(name: str) -> tuple[int, str]:
    """Classes that YOLO gives only numbers keep the order of those."""
    return len(name) if name.isdecimal() else 0, name
