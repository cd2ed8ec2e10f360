"""Annotation files: a reader for each format, the check before training, and the writers."""

from read_d2.formats.check import read_checked
from read_d2.formats.classes import ClassChanges
from read_d2.formats.reading import read_annotations

__all__ = ["ClassChanges", "read_annotations", "read_checked"]
