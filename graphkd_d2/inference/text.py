"""From the words of a block to its text."""

import re
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.boxes import turned
from read_d2.pages.characters import SOFT_HYPHEN, Words

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
_LEFT_TO_RIGHT = re.compile(r"[^\W\d_\u0590-\u08ff]")
_CJK = "[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]"  # scripts that put no space between words
_BREAK_IN_CJK = re.compile(f"(?<={_CJK})\n(?={_CJK})")
_BROKEN_WORD = re.compile(rf"(?<!\S)(\S*\w)[{SOFT_HYPHEN}-]\n(\S+)")


def is_right_to_left(text: str) -> bool:
    """Whether most of the letters are of a script such as Arabic or Hebrew."""
    count = len(_RIGHT_TO_LEFT.findall(text))
    return count > 0 and count > len(_LEFT_TO_RIGHT.findall(text))


def block_text(words: Words, numbers: NDArray, in_rows: bool, page_words: Container[str]) -> str:
    """The text of one block.

    Words stay in the order in which they are stored, except where that jumps about: a drop
    capital or a bullet is often stored last, and a table may be stored column by column.

    Args:
        words: The block's words, one or more, in their stored order.
        numbers: Their positions among all the words of the page.
        in_rows: Whether to give a line of text for each row, and not one flowing paragraph.
        page_words: All the page's words, which show whether a hyphen belongs to a compound.
    """
    texts = words.texts.tolist()
    left, top, right, bottom = turned(words.boxes, np.bincount(words.angles // 90).argmax()).T
    if is_right_to_left("".join(texts)):
        left = -right
    line = float(np.median(bottom - top))
    # A drop capital belongs to the line at its top.
    level = top + np.minimum(bottom - top, 1.5 * line) / 2
    step = np.diff(level)
    jumps = (np.diff(numbers) > 1) | (step < -line)
    if in_rows and (step < -np.ptp(level) / 2 - line).any():  # stored by columns, not by cells
        jumps |= abs(step) > 0.6 * line
    jumps |= np.diff(bottom - top > 2 * line)
    starts = np.flatnonzero(np.append(True, jumps))
    run = np.append(0, jumps.cumsum())
    order = np.lexsort((left[starts][run], _rows(level[starts], line / 2)[run]))

    new_line = abs(np.diff(level[order])) > 0.6 * line
    spaced = words.spaced[order][1:] | (np.diff(numbers[order]) != 1)
    if len(order) > 1 and _is_drop_capital(texts[order[0]], (bottom - top)[order[0]] / line):
        following = texts[order[1]]
        is_a_word = texts[order[0]] in "AI" and following in page_words and len(following) > 3
        new_line[0], spaced[0] = False, is_a_word and words.spaced[order[1]]
    separators = np.where(new_line, "\n", np.where(spaced, " ", "")).tolist()
    text = "".join(a + texts[b] for a, b in zip(["", *separators], order.tolist(), strict=True))
    if not in_rows:
        text = _BROKEN_WORD.sub(lambda match: _mended(match[1], match[2], page_words), text)
        text = _BREAK_IN_CJK.sub("", text).replace("\n", " ")
    return re.sub(rf"{SOFT_HYPHEN}(?=\w)", "", text).replace(SOFT_HYPHEN, "-")


def _rows(levels: NDArray, tolerance: float) -> NDArray[np.int64]:
    """A row number for each height on the page, shared by heights that are nearly equal."""
    order = np.argsort(levels)
    rows = np.empty(len(levels), np.int64)
    rows[order] = np.append(0, (np.diff(levels[order]) > tolerance).cumsum())
    return rows


def _is_drop_capital(text: str, lines: float) -> bool:
    return lines > 1.8 and sum(map(str.isalnum, text)) == 1 and text.isupper()


def _mended(head: str, tail: str, page_words: Container[str]) -> str:
    """A word that was broken at a line's end. It keeps its hyphen only if it is a compound."""
    compound = f"{head}-{tail}"
    one_word = head[-1].isalpha() and (tail[0].islower() or (head.isupper() and tail.isupper()))
    if not one_word or "-" in head + tail[:-1] or compound.strip(".,;:()") in page_words:
        return compound
    return head + tail
