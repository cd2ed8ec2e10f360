"""Which painter draws which class."""

from collections.abc import Callable, Mapping, Sequence

from read_d2.pages.errors import InputError
from read_d2.pages.layout import class_key
from read_d2.pages.roles import role
from read_d2.pages.segmonto import zone_type
from read_d2.render import prose
from read_d2.render.formulas import paint_formula
from read_d2.render.pictures import paint_picture
from read_d2.render.tables import paint_table
from read_d2.render.typeset import Brush

Painter = Callable[[Brush], None]

KINDS: dict[str, Painter] = {
    "text": prose.paint_text,
    "list": prose.paint_list_item,
    "caption": prose.paint_caption,
    "footnote": prose.paint_footnote,
    "heading": prose.paint_heading,
    "title": prose.paint_title,
    "running": prose.paint_running_head,
    "table": paint_table,
    "formula": paint_formula,
    "picture": paint_picture,
}


def kinds_of(classes: Sequence[str], chosen: Mapping[str, str]) -> list[str | None]:
    """Each class's kind: the user's choice, else what its name says, else None."""
    for name, kind in chosen.items():
        if name not in classes:
            raise InputError(
                f"a painter is chosen for {name!r}, which is not among {list(classes)}"
            )
        if kind not in KINDS:
            raise InputError(f"there is no painter {kind!r}: use one of {list(KINDS)}")
    return [chosen.get(name) or _kind(name) for name in classes]


def _kind(name: str) -> str | None:
    if (key := class_key(zone_type(name))).endswith("zone"):  # modern type is no old book's
        return None
    return key if key in KINDS else "running" if role(name) in ("header", "footer") else role(name)
