"""The files under a folder, and what the names of its subfolders mean."""

import os
import re
from pathlib import Path

from read_d2.pages.errors import InputError

FIT_STATE = "fit.json"
"""Marks the folder of a fit, whose copies of the annotations are not read with the originals."""
YAML_SUFFIXES = (".yaml", ".yml")
_SUFFIXES = (".json", ".txt", ".xml", ".names", *YAML_SUFFIXES)
LABEL_FOLDER = re.compile(
    r"(?:(?:page|alto|xml|labels?|annotations?|coco|voc|yolo|gt|ground|truth|ocr)[-_ ]?)+", re.I
)
"""A folder that holds annotations apart from their images."""
IMAGE_FOLDERS = ("images", "image", "img", "imgs", "jpegimages", "jpg", "png", "tif", "scans")
_SPLIT_FOLDER = re.compile(
    r"(?:obj_)?(?:train(?:ing|val)?|val(?:id|idation)?|dev|eval|test(?:ing)?|default|data)"
    r"(?:\d{4}|[-_ ]?(?:set|data))?",
    re.I,
)
# eScriptorium's pages of a PDF, and Roboflow's augmented copies of one image.
_DERIVED = re.compile(r"(?:(.+\.pdf)_page_\d+|(.+)\.rf\.\w+)(?:\.\w+)?", re.I)


def dataset_path(path: Path) -> Path:
    """The path itself, but for Ultralytics' data.yaml, which stands for its folder."""
    return path.parent if path.suffix.lower() in YAML_SUFFIXES and path.is_file() else path


def annotation_files(folder: Path) -> list[Path]:
    """What may be an annotation file, in order. Hidden files and macOS's leavings are not."""
    files, seen = [], set[str]()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(parent)) in seen or (seen and FIT_STATE in names):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "__MACOSX")
        base = Path(parent)
        files += [base / n for n in sorted(names) if n[0] != "." and n.lower().endswith(_SUFFIXES)]
    return files


def fingerprint(path: Path) -> int | None:
    """A number that changes when an annotation file, or one under a folder, does."""
    try:
        path = dataset_path(path)
        files = annotation_files(path) if path.is_dir() else [path]
        stats = ((file, file.stat()) for file in files)
        return hash(tuple((f, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for f, s in stats))
    except (OSError, ValueError):
        return None  # Reading it will say why.


def is_structural(name: str) -> bool:
    """Whether a folder is named for a split or a kind of file, and so not for a document."""
    is_kind = LABEL_FOLDER.fullmatch(name) or name.lower() in IMAGE_FOLDERS
    return bool(is_kind or _SPLIT_FOLDER.fullmatch(name))


def folder_document(folder: Path, root: Path) -> str:
    return "/".join(part for part in folder.relative_to(root).parts if not is_structural(part))


def name_document(image: str) -> str:
    match = _DERIVED.fullmatch(image.rpartition("/")[2][-255:])
    return match[1] or match[2] if match else ""


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")
