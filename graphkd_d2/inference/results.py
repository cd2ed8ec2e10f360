"""What ``detect_all`` gives for each page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from graphkd_d2.inference.captions import link_captions
from graphkd_d2.inference.drawing import draw_blocks
from graphkd_d2.inference.text import upright_turns
from graphkd_d2.inference.text_layer import find_owners
from graphkd_d2.inference.views import turned_image
from read_d2.pages.documents import PageImage
from read_d2.pages.errors import InputError
from read_d2.pages.layout import Layout
from read_d2.pages.roles import role

if TYPE_CHECKING:
    import layoutparser

PRINT_DPI = 300
_LONGEST_CROP = 6000  # pixels, which only a poster reaches at print resolution
_MARGIN = 0.003  # around a crop, as a share of the page's long side


@dataclass(frozen=True, eq=False)
class PageResult:
    """One page's blocks, in the pixels of ``image``; or the reason why it has none.

    Attributes:
        page: The number, from 1, in a PDF or a TIFF of several pages.
        blocks: The boxes, scores, labels and texts as arrays. The labels index ``classes``.
        error: If it is set, then ``image``, ``blocks``, ``layout`` and ``pdf_boxes`` are None.
    """

    file: Path
    page: int | None
    classes: tuple[str, ...]
    source: PageImage | None = None
    blocks: Layout | None = None
    error: str | None = None

    @property
    def image(self) -> Image.Image | None:
        return self.source.image if self.source else None

    @cached_property
    def layout(self) -> "layoutparser.Layout | None":
        """The blocks for LayoutParser. Those of a PDF have ``text``, unless it is a scan."""
        return None if self.blocks is None else self.blocks.to_layoutparser(self.classes)

    @property
    def pdf_boxes(self) -> NDArray[np.float64] | None:
        """(n, 4) left, bottom, right and top in the PDF page's own points."""
        if self.blocks is None or self.source is None or self.source.to_points is None:
            return None
        to_points = self.source.to_points
        corners = self.blocks.boxes.reshape(-1, 2, 2) @ to_points[:2] + to_points[2]
        return np.sort(corners, axis=1).reshape(-1, 4)

    def to_dict(self, text: bool = True) -> dict[str, Any]:
        """The page as a line of JSON Lines has it; or its ``file``, ``page`` and ``error``.

        Args:
            text: Whether the blocks of a PDF get ``text``, which is empty on a scan.
        """
        found, points = self.blocks, self.pdf_boxes
        page = {"file": str(self.file), "page": self.page}
        if found is None:
            return {**page, "error": self.error}
        columns: dict[str, Any] = {
            "type": [self.classes[label] for label in found.labels],
            "score": np.asarray(found.scores, float).round(4).tolist(),
            "box": found.boxes.astype(float).round(2).tolist(),
        }
        if points is not None:
            columns["pdf_box"] = points.round(2).tolist()
            if text:
                columns["text"] = found.texts or [""] * len(found)
        blocks = [{name: column[i] for name, column in columns.items()} for i in range(len(found))]
        for index, caption in link_captions(found, self.classes).items():
            blocks[index]["caption"] = caption
        return {
            **page,
            "width": round(found.width),
            "height": round(found.height),
            "blocks": blocks,
        }

    def crop(self, index: int, dpi: float = PRINT_DPI) -> Image.Image:
        """A block, upright and with a thin margin: drawn anew from a PDF, or in its own pixels."""
        source, blocks = self._require_page()
        size = source.image.size
        box = (blocks.boxes[index] + _MARGIN * max(size) * np.array([-1, -1, 1, 1])).clip(
            0, size * 2
        )
        turns, words = blocks.turns, source.characters
        # A table may lie on its side on an upright page. A chart's labels run in all directions.
        if words and role(self.classes[blocks.labels[index]]) != "picture":
            own = words.take(find_owners(box[None], words) == 0)
            turns = upright_turns(own) if own else turns
        if source.to_points is None:
            return turned_image(source.region(box), turns)
        pixels_an_inch = 72 / np.hypot(*source.to_points[0])
        scale = min(dpi / pixels_an_inch, _LONGEST_CROP / max(box[2:] - box[:2]))
        crop = turned_image(source.region(box, scale), turns)
        crop.info["dpi"] = (round(scale * pixels_an_inch),) * 2
        return crop

    def draw(self) -> Image.Image:
        """A copy of the page with each block outlined, numbered and named."""
        source, blocks = self._require_page()
        return draw_blocks(source.image, blocks, self.classes)

    def _require_page(self) -> tuple[PageImage, Layout]:
        if self.source is None or self.blocks is None:
            raise InputError(self.error)
        return self.source, self.blocks
