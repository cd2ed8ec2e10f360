"""A page's blocks as Markdown. Whatever the page says stays text, and never becomes markup."""

import html
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from graphkd_d2.inference.journal import Record
from read_d2.pages.layout import class_key
from read_d2.pages.roles import FIGURES, role

# An underscore inside a word, and an ampersand that starts no entity, mean nothing in Markdown.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
# Word processors draw their bullets with the private characters of symbol fonts.
_BULLET = re.compile(r"^(?:[•◦▪▫■□●○‣⁃·➢►▶\ue000-\uf8ff]\s*|[-*\u2013\u2014]\s+)")  # noqa: RUF001


def page_markdown(record: Record, address: Callable[[Path], str]) -> str:
    """One page's blocks in order, without running heads and feet.

    Args:
        record: The page's line of JSON Lines.
        address: Gives the path by which the Markdown file refers to a crop.
    """
    name = Path(record["file"]).name + (f", page {record['page']}" if record["page"] else "")
    parts = [f"<!-- {html.escape(' '.join(name.split()))} -->"]
    if record["blocks"] and not any(block.get("text") for block in record["blocks"]):
        parts.append(f"*{_escaped(name)} has no text layer.*")
    for block in record["blocks"]:
        if "crop" in block:
            path = quote(address(Path(block["crop"])), errors="surrogateescape")
            parts.append(f"![{_escaped(block['type'])}]({path})")
        if block.get("text", "").strip() and role(block["type"]) not in ("header", "footer"):
            parts.append(_text(block["type"], block["text"]))
    return "\n\n".join(parts) + "\n\n"


def _text(class_name: str, text: str) -> str:
    kind = role(class_name)
    if kind in (*FIGURES, "formula"):  # their lines are kept
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}\n{text}\n{fence}"
    if kind == "heading":
        return ("# " if class_key(class_name) == "title" else "## ") + _inline(text)
    if kind != "list":
        return _escaped(text)
    if numbered := re.match(r"\d{1,9}[.)] ", text):
        return numbered[0] + _escaped(text[numbered.end() :])
    # A block may hold several items.
    items = re.split(f" (?={text[0]} )", text) if text[0] in "•●▪■" else [text]
    return "\n\n".join("- " + _escaped(_BULLET.sub("", item)) for item in items)


def _inline(text: str) -> str:
    return _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _escaped(text: str) -> str:
    """One line, in which nothing starts a quote, a list or a rule."""
    return re.sub(r"^(?=[-+>])|^\d+(?=[.)](?: |$))", r"\g<0>\\", _inline(text))
