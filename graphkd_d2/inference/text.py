"""From the words of a block to its text."""

import re
from collections import Counter
from operator import add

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


def upright_turns(words: Words) -> int:
    """The quarter turns anticlockwise that stand most of these letters upright."""
    turns = int(np.bincount(words.angles // 90, list(map(len, words.texts))).argmax())
    text = "".join(words.texts)
    return 0 if turns == 1 and 2 * len(re.findall(_CJK, text)) > len(text) else turns


def block_text(words: Words, numbers: NDArray, in_rows: bool, page_words: Counter[str]) -> str:
    """The text of one block.

    Words stay in the order in which they are stored, except where that jumps about: a drop
    capital or a bullet is often stored last, and a table may be stored column by column.

    Args:
        words: All those of the page.
        numbers: The indices of the block's words, one or more, in their stored order.
        in_rows: Whether to give a line of text for each row, and not one flowing paragraph.
        page_words: How often each word occurs on the page. That tells compounds from broken words.
    """
    texts, spaced = words.texts[numbers].tolist(), words.spaced[numbers]
    turns = int(np.bincount(words.angles[numbers] // 90).argmax())
    left, top, right, bottom = turned(words.boxes[numbers], turns).T
    heights = bottom - top
    line = float(np.sort(heights)[(len(heights) - 1) // 2]) or 1
    # A drop capital belongs to the line at its top.
    level, tall = top + np.minimum(heights, 1.5 * line) / 2, heights > 1.8 * line
    step = level[1:] - level[:-1]
    jumps = (numbers[1:] - numbers[:-1] > 1) | (step < -line) | (tall[1:] != tall[:-1])
    if in_rows and _is_stored_by_columns(level, line):
        jumps |= abs(step) > 0.6 * line
    if jumps.any():
        starts, run = np.flatnonzero(np.append(True, jumps)), np.append(0, jumps.cumsum())
        along = -right if is_right_to_left("".join(texts)) else left
        order = np.lexsort((along[starts][run], _rows(level[starts], line / 2)[run]))
        texts, tall, step = [texts[at] for at in order], tall[order], np.diff(level[order])
        spaced = spaced[order] | (np.diff(numbers[order], prepend=0) != 1)

    separators = np.where(abs(step) > 0.6 * line, "\n", np.where(spaced[1:], " ", "")).tolist()
    if separators and tall[0] and texts[0].isupper() and sum(map(str.isalnum, texts[0])) == 1:
        # After a drop capital, "A" + "fter" is one word and "A" + "river" is two.
        is_word = texts[0] in "AI" and page_words[texts[1]] > 1
        separators[0] = " " if is_word else ""
    text = "".join(map(add, ["", *separators], texts))
    if not in_rows:
        if "-\n" in text or SOFT_HYPHEN in text:
            text = _BROKEN_WORD.sub(lambda match: _mended(match[1], match[2], page_words), text)
        text = _BREAK_IN_CJK.sub("", text).replace("\n", " ")
    return re.sub(rf"{SOFT_HYPHEN}(?=\w)", "", text).replace(SOFT_HYPHEN, "-")


def _is_stored_by_columns(levels: NDArray, line: float) -> bool:
    """Whether words at these heights go from the foot back to the top, and then down again.

    Cells of several lines go less far up, and a heading that is stored last does not go down.
    """
    height = np.ptp(levels)
    tops = np.flatnonzero(np.diff(levels) < -max(height / 2 + line, 0.85 * height)) + 1
    return len(tops) > 0 and levels[tops[0] :].max() - levels[tops[0]] > height / 2


def _rows(levels: NDArray, tolerance: float) -> NDArray[np.int64]:
    """A row number for each height on the page, shared by heights that are nearly equal."""
    order = np.argsort(levels)
    rows = np.empty(len(levels), np.int64)
    rows[order] = np.append(0, (np.diff(levels[order]) > tolerance).cumsum())
    return rows


def _mended(head: str, tail: str, page_words: Counter[str]) -> str:
    """A word that was broken at a line's end. It keeps its hyphen only if it is a compound."""
    compound = f"{head}-{tail}"
    one_word = head[-1].isalpha() and (tail[0].islower() or (head.isupper() and tail.isupper()))
    if not one_word or "-" in head + tail[:-1] or compound.strip(".,;:()") in page_words:
        return compound
    return head + tail
