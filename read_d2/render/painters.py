"""Which painter draws which class."""

from collections.abc import Callable, Mapping, Sequence

from read_d2.pages.errors import InputError
from read_d2.pages.layout import class_key
from read_d2.render import prose
from read_d2.render.formulas import paint_formula
from read_d2.render.pictures import paint_picture
from read_d2.render.tables import paint_table
from read_d2.render.typeset import Brush

Painter = Callable[[Brush], None]

# For each kind: its painter, and the other class names that mean it, in lower-case letters.
# These are fewer than the names of `pages.roles`: an old book's MainZone is text, but drawn modern
# type would not look like it.
KINDS: dict[str, tuple[Painter, str]] = {
    "text": (prose.paint_text, "paragraph textregion body bodytext plaintext"),
    "list": (prose.paint_list_item, "listitem"),
    "caption": (prose.paint_caption, "figurecaption tablecaption"),
    "footnote": (prose.paint_footnote, "footnotes"),
    "heading": (prose.paint_heading, "sectionheader sectionheading subtitle headline"),
    "title": (prose.paint_title, ""),
    "running": (prose.paint_running_head, "pageheader pagefooter header footer pagenumber"),
    "table": (paint_table, "tableregion"),
    "formula": (paint_formula, "equation math maths mathsregion"),
    "picture": (paint_picture, "figure image imageregion illustration graphic chart photograph"),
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
    known = {name: kind for kind, (_, names) in KINDS.items() for name in (kind, *names.split())}
    return [chosen.get(name) or known.get(class_key(name)) for name in classes]
