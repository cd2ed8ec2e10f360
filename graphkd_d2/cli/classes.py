"""``--rename``, ``--drop`` and ``--skip-missing``, for the commands that read annotations."""

import argparse
from typing import TYPE_CHECKING

from read_d2.pages.errors import InputError

if TYPE_CHECKING:
    from read_d2.formats import ClassChanges


def add_class_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rename",
        metavar="OLD=NEW",
        type=_renaming,
        action="append",
        default=[],
        help="rename a class; classes that end with one name are merged; may be repeated",
    )
    parser.add_argument(
        "--drop",
        metavar="NAME",
        action="append",
        default=[],
        help="leave out the regions of a class; may be repeated",
    )


def add_skip_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skip-missing",
        action="store_true",
        help="leave out the pages whose images are missing, and say how many",
    )


def class_changes(args: argparse.Namespace) -> "ClassChanges":
    from read_d2.formats import ClassChanges

    rename: dict[str, str] = {}
    for old, new in args.rename:
        if rename.setdefault(old, new) != new:
            raise InputError(f"--rename gives {old!r} two names, {rename[old]!r} and {new!r}")
    return ClassChanges(rename, tuple(args.drop))


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not (old and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW, as in heading=Title")
    return old, new
