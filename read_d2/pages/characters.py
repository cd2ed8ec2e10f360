"""Reading a PDF page's characters from PDFium, and gathering them into words."""

import ctypes
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from read_d2.pages.boxes import turned

SOFT_HYPHEN, UNKNOWN = "\xad", "\ufffd"
_LINE_END_HYPHEN = 2  # PDFium's code for a hyphen that ends a line
_SPACES = np.array([9, 10, 13, 32, 0xA0, *range(0x2000, 0x200C), 0x202F, 0x3000, 0xFEFF])
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")  # ligatures and Arabic shapes
_NO_LETTERS = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ue000-\uf8ff\ufffe\uffff]")
_SYMBOL_BULLETS = "\uf06c\uf06e\uf076\uf0a7\uf0b7\uf0d8\uf0fc"  # in Symbol and Wingdings
_ACCENTS = {  # from each accent that stands alone to the one that combines with a letter
    0x60: "\u0300",
    0x2C6: "\u0302",
    0x2C7: "\u030c",
    **{ord(c): unicodedata.normalize("NFKD", c)[1] for c in "\xa8\xaf\xb4\xb8\u02d8\u02da\u02dc"},
}
_LAST_LATIN, _FIRST_CJK = 0x24F, 0x2E80
_FEW_WORDS = 40  # a page with more is not searched for text that PDFium passes over
_OVERSIZED = 1.5, 2.2  # in font sizes: the lower limit, or up to the higher on a page of tall fonts
_STANDARD_HEIGHT = 0.93  # in font sizes


@dataclass(frozen=True, eq=False)
class Words:
    """The words of a page's text layer, in the order in which the PDF stores them.

    Attributes:
        boxes: (n, 4) in pixels, as high as the font's ascent and descent.
        texts: (n,) strings. A hyphen at the end of a line is a ``SOFT_HYPHEN``.
        spaced: (n,) whether a space comes before the word. None follows a drop capital.
        angles: (n,) the direction of writing, in whole degrees clockwise from rightwards.
        painted: (n,) false for invisible text, such as an OCR layer.
        greys: (n,) the grey level with which the letters are filled; NaN if they are not.
        undrawable: (n,) whether its font may be missing here, so that it is not drawn.
    """

    boxes: NDArray[np.float64]
    texts: NDArray[np.object_]
    spaced: NDArray[np.bool_]
    angles: NDArray[np.int64]
    painted: NDArray[np.bool_]
    greys: NDArray[np.float64]
    undrawable: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def sizes(self) -> NDArray[np.float64]:
        """(n,) each word's extent across its line, which is about the size of its type."""
        width, height = (self.boxes[:, 2:] - self.boxes[:, :2]).T
        return np.where(self.angles % 180 == 90, width, height)

    def on_one_line(self) -> NDArray[np.bool_]:
        """(n - 1,): whether each word is followed closely, on its line, by the next."""
        low, high, sizes = self.boxes[:, :2], self.boxes[:, 2:], self.sizes
        gaps = np.maximum(low[1:] - high[:-1], low[:-1] - high[1:])
        along, across = np.where(self.angles[1:] % 180 == 90, gaps.T[::-1], gaps.T)
        size = np.minimum(sizes[1:], sizes[:-1])
        return (self.angles[1:] == self.angles[:-1]) & (along < 1.2 * size) & (across < -size / 3)

    def turned(self, turns: int, size: tuple[int, int]) -> "Words":
        """The words once their page, of this width and height, has been turned anticlockwise."""
        angles = (self.angles - 90 * turns) % 360
        return replace(self, boxes=turned(self.boxes, turns, size), angles=angles)

    def take(self, chosen: NDArray) -> "Words":
        """Some of the words, given as indices or as a mask."""
        return Words(*(getattr(self, field.name)[chosen] for field in fields(self)))


def read_characters(page: Any, to_pixels: NDArray[np.float64]) -> Words | None:
    """The text layer of a ``pypdfium2.PdfPage``, hidden text too; None if it has no text.

    Args:
        to_pixels: (3, 2), from x, y, 1 in the PDF's own points to x, y in pixels.
    """
    words = _read(page, to_pixels)
    if len(words or ()) < _FEW_WORDS and _widen_undrawn_text(page):
        words = _read(page, to_pixels)
    if words and (angle := int(np.bincount(words.angles).argmax())) in (90, 180, 270):
        # PDFium puts words and lines in order on the page as it is shown, so show it upright.
        rotation = page.get_rotation()
        page.set_rotation((rotation - angle) % 360)
        try:
            return _read(page, to_pixels)
        finally:
            page.set_rotation(rotation)
    return words


def _widen_undrawn_text(page: Any) -> bool:
    """Give a width to text that has none for want of its font, since PDFium passes over such text.

    Returns:
        Whether there was any.
    """
    from pypdfium2 import raw

    found = False
    for text in islice(page.get_objects([raw.FPDF_PAGEOBJ_TEXT]), 10_000):
        left, _, right, _ = text.get_bounds()
        if right - left < 0.01 and not raw.FPDFFont_GetIsEmbedded(raw.FPDFTextObj_GetFont(text)):
            # The bounds of stroked text include the pen, and a transform measures them anew.
            mode, found = raw.FPDFTextObj_GetTextRenderMode(text), True
            raw.FPDFTextObj_SetTextRenderMode(text, raw.FPDF_TEXTRENDERMODE_STROKE)
            raw.FPDFPageObj_Transform(text, 1, 0, 0, 1, 0, 0)
            raw.FPDFTextObj_SetTextRenderMode(text, mode)
    return found


def _read(page: Any, to_pixels: NDArray[np.float64]) -> Words | None:
    text_page = page.get_textpage()
    try:
        return _read_words(_TextPage(text_page), to_pixels)
    finally:
        text_page.close()


class _TextPage:
    """Asks PDFium about many characters at once, with no Python code between the calls."""

    def __init__(self, text_page: Any) -> None:
        from pypdfium2 import raw

        self.raw, self._page, self.count = raw, text_page, text_page.count_chars()
        self._handle = ctypes.cast(text_page.raw, ctypes.c_void_p).value
        self._colour = [ctypes.c_uint() for _ in range(4)]

    def ask(self, name: str, indices: Iterable[int], result: Any = ctypes.c_int) -> list[Any]:
        """What ``FPDFText_<name>`` returns for each character."""
        return list(map(self._function(name, result), repeat(self._handle), indices))

    def fill(self, name: str, indices: list[int], width: int) -> NDArray[np.float64]:
        """(n, width): the floats that ``FPDFText_<name>`` writes for each character."""
        rows = np.zeros((len(indices), width), np.float32)
        addresses = range(rows.ctypes.data, rows.ctypes.data + rows.nbytes, 4 * width)
        function = self._function(name, ctypes.c_int, ctypes.c_void_p)
        list(map(function, repeat(self._handle), indices, addresses))
        return np.nan_to_num(rows, posinf=0, neginf=0).astype(float)

    def outlines(self, indices: Iterable[int]) -> NDArray[np.float64]:
        """(n, 4): the boxes around the characters' ink."""
        return np.reshape([self._page.get_charbox(int(index)) for index in indices], (-1, 4))

    def _function(self, name: str, result: Any, *outputs: Any) -> Callable[..., Any]:
        # With plain addresses for pointers, a call takes a third of the time of pypdfium2's own.
        prototype = ctypes.CFUNCTYPE(result, ctypes.c_void_p, ctypes.c_int, *outputs)
        return ctypes.cast(getattr(self.raw, f"FPDFText_{name}"), prototype)

    def style(self, index: int) -> tuple[float, bool, float, bool, bool]:
        """A character's font size in points, and the last four fields of ``_Styles``."""
        raw, handle = self.raw, self._page.raw
        text_object = raw.FPDFText_GetTextObject(handle, index)
        red, green, blue, alpha = colour = self._colour
        mode = raw.FPDFTextObj_GetTextRenderMode(text_object)
        filled = mode == raw.FPDF_TEXTRENDERMODE_FILL
        filled = filled and raw.FPDFText_GetFillColor(handle, index, *colour)
        painted = alpha.value > 0 if filled else mode != raw.FPDF_TEXTRENDERMODE_INVISIBLE
        grey = 0.3 * red.value + 0.59 * green.value + 0.11 * blue.value if filled else np.nan
        font, standard = raw.FPDFTextObj_GetFont(text_object), False
        if not (embedded := raw.FPDFFont_GetIsEmbedded(font)):
            name = ctypes.create_string_buffer(64)
            raw.FPDFFont_GetBaseFontName(font, name, len(name))
            standard = name.value.startswith((b"Times-", b"Helvetica"))
        return raw.FPDFText_GetFontSize(handle, index), painted, grey, embedded, standard


class _Styles(NamedTuple):
    """How each word is printed: see ``Words``."""

    font_sizes: NDArray[np.float64]  # in pixels
    angles: NDArray[np.int64]
    painted: NDArray[np.bool_]
    greys: NDArray[np.float64]
    embedded: NDArray[np.bool_]
    standard: NDArray[np.bool_]  # Times or Helvetica, and not embedded


def _read_words(page: _TextPage, to_pixels: NDArray[np.float64]) -> Words | None:
    every_code = np.array(page.ask("GetUnicode", range(page.count), ctypes.c_uint), np.int64)
    indices = np.flatnonzero(~np.isin(every_code, _SPACES, kind="table"))
    if not len(indices):
        return None
    codes = every_code[indices]
    low, high = _corners(page.fill("GetLooseCharBox", indices.tolist(), 4), to_pixels)
    spaced = np.diff(indices, prepend=-2) > 1
    if not (left := _place_accents(codes, spaced, low, high)).all():
        indices, codes, spaced, low, high = (x[left] for x in (indices, codes, spaced, low, high))
    starts, spaced, stacked = _word_starts(codes, spaced, low, high)
    lengths, leaders = np.diff(starts, append=len(codes)), indices[starts].tolist()
    style = _styles(page, leaders, to_pixels)

    # Maths fonts claim a height that only their largest glyphs need, so measure the glyph itself.
    heights = np.maximum(*(high - low).T) / np.repeat(style.font_sizes, lengths).clip(1e-6)
    oversized = heights > np.clip(1.2 * np.median(heights), *_OVERSIZED)
    low[oversized], high[oversized] = _corners(page.outlines(indices[oversized]), to_pixels)
    boxes = np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)])
    # PDFium's stand-ins for the standard fonts claim more room above the line than those do.
    tops = np.maximum(boxes[:, 1], boxes[:, 3] - _STANDARD_HEIGHT * style.font_sizes)
    boxes[:, 1] = np.where(style.standard & (style.angles == 0), tops, boxes[:, 1])
    # A space that is set at the end of a line is part of it, as in DocLayNet's labels.
    after, padded = indices[starts + lengths - 1] + 1, np.append(every_code, [13, 13])
    ends = np.flatnonzero(
        (padded[after] == 32) & np.isin(padded[after + 1], (13, 32)) & (style.angles == 0)
    )
    reach = _corners(page.fill("GetLooseCharBox", after[ends].tolist(), 4), to_pixels)[1][:, 0]
    boxes[ends, 2] += (reach - boxes[ends, 2]).clip(0, style.font_sizes[ends] / 2)

    unmapped = np.repeat(np.array(page.ask("HasUnicodeMapError", leaders)) == 1, lengths)
    unmapped[unmapped] = page.ask("HasUnicodeMapError", indices[unmapped].tolist())
    texts = _decode(codes, starts, unmapped)
    angles = np.where(stacked & (style.angles == 0), 90, style.angles)
    # PDFium carries stand-ins for Latin fonts only.
    undrawable = (np.maximum.reduceat(codes, starts) > _LAST_LATIN) & ~style.embedded
    return Words(boxes, texts, spaced, angles, style.painted, style.greys, undrawable)


def _place_accents(codes: NDArray, spaced: NDArray, low: NDArray, high: NDArray) -> NDArray:
    """Put TeX's loose accents on the letters under them, in ``codes``; flag what else is left."""
    left = np.ones(len(codes), bool)
    for at in np.flatnonzero(np.isin(codes, list(_ACCENTS))).tolist():
        start = max(at - 200, 0)  # an accent may be stored as late as the end of its line
        near, centre = slice(start, at + 2), (low[at] + high[at]) / 2
        under = ((low[near] < centre) & (centre < high[near] + (0, 1))).all(axis=1)
        for host in start + np.flatnonzero(under & (codes[near] < _LAST_LATIN)):
            letter = chr(codes[host]).replace("\u0131", "i")  # which has lost its dot to the accent
            letter = unicodedata.normalize("NFC", letter + _ACCENTS[codes[at]])
            if len(letter) == 1 and letter.isalpha():
                codes[host], left[at] = ord(letter), False
                spaced[host] |= spaced[at] and host == at + 1
                break
    return left


def _word_starts(
    codes: NDArray, spaced: NDArray[np.bool_], low: NDArray, high: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Split characters into words at spaces, gaps and changes of size.

    Args:
        spaced: Whether a space is stored before each character.
        low, high: (n, 2), the characters' upper left and lower right corners.

    Returns:
        Each word's first character; whether a space comes before it; and whether its characters
        stand one below the other, as in vertical Chinese and Japanese.
    """
    width, height = (high - low).T
    size = np.maximum(width, height)
    # Each of these compares a character with the one before it.
    smaller, larger = np.minimum(size[1:], size[:-1]), np.maximum(size[1:], size[:-1])
    gap = np.maximum(*np.maximum(low[1:] - high[:-1], low[:-1] - high[1:]).T)
    right, down = (low[1:] - low[:-1]).T
    is_cjk = (codes >= _FIRST_CJK) & (codes < 0xFFF0)
    below = is_cjk[1:] & is_cjk[:-1] & (abs(right) < down / 4) & (gap < smaller / 2)
    # PDFium runs a column of single letters together. A letter is narrowest along its line.
    tall, wide = height > 1.2 * width, width > 1.2 * height
    step = np.where(tall[1:] & tall[:-1], abs(down), wide[1:] * wide[:-1] * abs(right))
    spaced = np.append(True, (spaced[1:] | (gap > larger / 2) | (step > 0.8 * larger)) & ~below)
    # PDFium puts a space after every superscript, even where a full stop touches it.
    spaced[1:] &= ~(
        np.isin(codes[1:], list(b".,;:)")) & (gap < smaller / 6) & (down > smaller / 10)
    )
    apart = spaced[1:] | (larger > 1.8 * smaller) | (codes[:-1] == _LINE_END_HYPHEN)
    starts = np.flatnonzero(np.append(True, apart))
    return starts, spaced[starts], np.append(below, False)[starts]


def _corners(boxes: NDArray, to_pixels: NDArray) -> tuple[NDArray, NDArray]:
    """The upper left and lower right corners, in pixels, of (n, 4) boxes in the PDF's points."""
    corners = to_pixels[:2].T @ boxes.T.reshape(2, 2, -1) + to_pixels[2, :, None]
    return corners.min(axis=0).T, corners.max(axis=0).T  # stored by columns, which is quicker


def _styles(page: _TextPage, leaders: list[int], to_pixels: NDArray) -> _Styles:
    """The styles of the words that begin with these characters, asked once for each text object."""
    objects = page.ask("GetTextObject", leaders, ctypes.c_size_t)
    _, firsts, owners = np.unique(objects, return_index=True, return_inverse=True)
    asked = [leaders[word] for word in firsts]
    font_sizes, painted, greys, embedded, standard = np.array(list(map(page.style, asked))).T
    axes = page.fill("GetMatrix", asked, 6)[:, :4].reshape(-1, 2, 2) @ to_pixels[:2]
    along, upwards = axes.swapaxes(0, 1) * font_sizes[:, None]
    degrees = np.degrees(np.arctan2(along[:, 1], along[:, 0]))
    # The OCR layer of a skewed scan is a few degrees off.
    square = np.round(degrees / 90) * 90
    angles = np.where(abs(degrees - square) < 10, square, degrees.round()).astype(np.int64) % 360
    columns = np.hypot(*upwards.T), angles, painted > 0, greys, embedded > 0, standard > 0
    return _Styles(*(column[owners] for column in columns))


def _decode(codes: NDArray, starts: NDArray, unmapped: NDArray[np.bool_]) -> NDArray[np.object_]:
    """The words' strings, with ``UNKNOWN`` for each character that cannot be decoded.

    Args:
        unmapped: For each character, whether its font fails to say what it is.
    """
    # PDFium then gives the glyphs' numbers. In many old fonts those are ASCII, and so are right.
    if unmapped.any() and np.isin(codes[unmapped], list(b"aeiou")).mean() < 0.12:
        codes = np.where(unmapped, ord(UNKNOWN), codes)
    codes = np.where(codes == _LINE_END_HYPHEN, ord(SOFT_HYPHEN), codes)
    codes = np.where(codes > 0x10FFFF, ord(UNKNOWN), codes)
    spaced_out = np.insert(codes, starts[1:], ord(" ")).astype("<u4").tobytes()
    text = spaced_out.decode("utf-32-le", "surrogatepass")
    # Characters beyond 16 bits may come as two halves.
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    text = _NO_LETTERS.sub(lambda match: "•" if match[0] in _SYMBOL_BULLETS else UNKNOWN, text)
    return np.array(_PRESENTATION_FORMS.sub(_plain, text).split(" "), object)


def _plain(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0]).replace(" ", "")
