"""Whether two datasets hold the same pages."""

import hashlib
import os
from collections.abc import Sequence

from detectron2.data import MetadataCatalog

from read_d2.formats.check import repeated_images
from read_d2.pages.errors import InputError, Problems
from read_d2.pages.layout import Collection
from read_d2.pages.records import dataset_pages


def require_unseen(test_sets: Sequence[str], training_sets: Sequence[str]) -> None:
    """Refuse test pages whose image file, or a copy of it, is also trained on.

    A set that is named on both sides is meant to be, and published splits are taken as they are.
    """
    problems = Problems()
    for test in set(test_sets) - set(training_sets):
        # Blank pages are often equal, and there is nothing on them to learn by heart.
        held_out = Collection([page for page in dataset_pages(test).pages if len(page)], ())
        for train in dict.fromkeys(training_sets):
            if all(MetadataCatalog.get(name).get("published") for name in (test, train)):
                continue
            for _, page, twin in repeated_images([dataset_pages(train), held_out]):
                problems.add(test, f"{twin.file_name} is also in {train}, as {page.file_name}")
    try:
        problems.raise_any()
    except InputError as error:
        advice = "Test pages must not be trained on: take them out of one of the two sets."
        raise InputError(f"{error}\n{advice}") from None


def digest_of(names: Sequence[str]) -> str:
    """A digest of some datasets' labels and image names, which moving them does not change."""
    digest = hashlib.sha256()
    for collection in map(dataset_pages, names):
        digest.update(repr(collection.classes).encode())
        for page in collection.pages:
            digest.update(os.fsencode(os.path.basename(page.file_name)))
            digest.update(page.boxes.tobytes() + page.labels.tobytes())
    return digest.hexdigest()[:16]
