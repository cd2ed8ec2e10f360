"""The numbers beside the lines of a manuscript, a bill or a patent."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from read_d2.pages.boxes import enclosing
from read_d2.pages.characters import Words


def counting_column(words: Words, chosen: NDArray, steps: tuple[int, ...]) -> NDArray[np.int64]:
    """Those of the chosen words, if five or more, that count down a column in such steps."""
    texts = words.texts
    pairs = zip(chosen, texts[chosen].tolist(), strict=True)
    numbers = np.array([n for n, text in pairs if text.isdecimal() and len(text) < 6], np.int64)
    if len(numbers) >= 5:
        centres = words.boxes[numbers][:, ::2].mean(axis=1)
        column = numbers[abs(centres - np.median(centres)) < words.sizes[numbers]]
        column = column[np.argsort(words.boxes[column, 1])]
        rises = np.diff([int(text) for text in texts[column]])
        if len(column) >= 5 and any((rises == step).mean() > 0.7 for step in steps):
            return column
    return numbers[:0]


def without_line_numbers(page: Image.Image, words: Words) -> Image.Image:
    """The page with a number beside every line rubbed out: a network takes those for a list."""
    left, top, _, bottom = words.boxes.T
    in_margin = np.flatnonzero(left < np.percentile(left, 1) + 1.5 * words.sizes)
    numbers = counting_column(words, in_margin, steps=(1,))
    if len(numbers) < 10:
        return page
    # Unlike the items of a list or the rows of a table, such lines often start in mid-sentence.
    strip = enclosing(words.boxes[numbers])
    others, middles = np.flatnonzero(left > strip[2]), (top + bottom) / 2
    lines = (others[(middles[others] > top[at]) & (middles[others] < bottom[at])] for at in numbers)
    firsts = [words.texts[line[left[line].argmin()]] for line in lines if len(line) > 4]
    if sum(word[0].islower() for word in firsts) < len(numbers) / 3:
        return page
    page, corners = page.copy(), np.clip(strip + np.array([-1, -1, 2, 2]), 0, page.size * 2)
    paper = np.median(np.asarray(page.crop(tuple(corners))), axis=(0, 1))
    page.paste(tuple(paper.astype(int)), tuple(corners.astype(int)))
    return page
