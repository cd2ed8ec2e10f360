"""From a dataset record to the model's input."""

import copy
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import detection_utils
from detectron2.data import transforms as T
from detectron2.structures import BoxMode
from PIL import Image
from torch import Tensor

from graphkd_d2.data.augment import Placement, resize, retone
from graphkd_d2.distill.teacher import Teacher, distils
from read_d2.pages.errors import InputError
from read_d2.pages.images import input_size, with_square_pixels
from read_d2.pages.records import Record, record_image


class EvaluationMapper:
    """Resizes a page exactly as ``DefaultPredictor``, and so LayoutParser, does."""

    def __init__(self, cfg: CfgNode) -> None:
        self.resize = T.ResizeShortestEdge(cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)
        self.image_format = cfg.INPUT.FORMAT

    def __call__(self, record: Record) -> Record:
        unlabelled = {key: value for key, value in record.items() if key != "annotations"}
        return {**unlabelled, **self.model_input(record_image(record))}

    def model_input(self, page: Image.Image) -> Record:
        """One entry of a batch."""
        pixels = _pixels(page, self.image_format)
        image = torch.tensor(self.resize.get_transform(pixels).apply_image(pixels)).permute(2, 0, 1)
        return {"height": page.height, "width": page.width, "image": image}


class TrainingMapper:
    """Augments a page. Pages are never flipped, and no block is cut."""

    @configurable
    def __init__(
        self,
        *,
        sizes: list[tuple[int, int]],
        teacher_sizes: tuple[tuple[int, int], tuple[int, int]] | None,
        image_format: str,
        mask_format: str | None,
        jitter: tuple[float, float],
        tone_probability: float,
        cache_bytes: int,
    ) -> None:
        """
        Args:
            sizes: One of these is drawn for each page.
            teacher_sizes: The student's and the teacher's test sizes, if they differ. The same view
                is then also painted larger or smaller by their ratio, as ``"teacher_image"``.
            mask_format: "polygon" or "bitmask"; None for boxes alone.
            jitter: The limits of the scale and of the stretch.
        """
        self.sizes, self.teacher_sizes = sizes, teacher_sizes
        self.image_format, self.mask_format = image_format, mask_format
        self.jitter, self.tone_probability = jitter, tone_probability
        self._cache: dict[str, tuple[Tensor, tuple[int, int]]] = {}
        self._free_bytes = cache_bytes

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        stock, node = cfg.INPUT, cfg.GRAPHKD.INPUT
        if stock.CROP.ENABLED or stock.RANDOM_FLIP != "none" or cfg.MODEL.KEYPOINT_ON:
            raise InputError(
                "pages are trained on whole, unflipped and without keypoints: set "
                "INPUT.RANDOM_FLIP none INPUT.CROP.ENABLED False MODEL.KEYPOINT_ON False"
            )
        shorts = stock.MIN_SIZE_TRAIN
        if stock.MIN_SIZE_TRAIN_SAMPLING == "range":
            shorts = range(shorts[0], shorts[1] + 1)
        other = Teacher.from_config(cfg).cfg.INPUT if distils(cfg) else stock
        rules = tuple((node.MIN_SIZE_TEST, node.MAX_SIZE_TEST) for node in (stock, other))
        return {
            "sizes": [(short, stock.MAX_SIZE_TRAIN) for short in shorts],
            "teacher_sizes": rules if rules[0] != rules[1] else None,
            "image_format": stock.FORMAT,
            "mask_format": stock.MASK_FORMAT if cfg.MODEL.MASK_ON else None,
            "jitter": (node.SCALE_JITTER, node.STRETCH_JITTER),
            "tone_probability": node.TONE_PROBABILITY,
            "cache_bytes": node.CACHE_MB << 20,
        }

    def __call__(self, record: Record) -> Record:
        return self.augment(*self._page(record), record)

    def augment(self, image: Tensor, size: tuple[int, int], record: Record) -> Record:
        """The model's input from (3, h, w) bytes, whose record is for a page of ``size``."""
        height, width = size
        blocks = [block for block in record.get("annotations", []) if not block.get("iscrowd")]
        corners = [BoxMode.convert(b["bbox"], b["bbox_mode"], BoxMode.XYXY_ABS) for b in blocks]
        unit_boxes = (np.reshape(corners, (-1, 4)) / (width, height, width, height)).clip(0, 1)
        placement = Placement.draw(unit_boxes, *self.jitter)
        shape = image.shape[1], image.shape[2]
        canvas = input_size(*shape, self.sizes[np.random.randint(len(self.sizes))])

        # The part of the page's plane that the canvas shows, in the pixels of the labels.
        page_size, corner = placement.pixels(*canvas)
        shown = np.array([-corner, canvas[::-1] - corner]) / page_size * (width, height)
        moves = [T.ExtentTransform(tuple(shown.ravel()), canvas)]
        blocks = [self._with_usable_mask(block, record["file_name"]) for block in blocks]
        for block in blocks:
            detection_utils.transform_instance_annotations(block, moves, canvas)
        instances = detection_utils.annotations_to_instances(blocks, canvas, self.mask_format)
        instances = detection_utils.filter_empty_instances(instances)
        result = {key: value for key, value in record.items() if key != "annotations"}
        result.update(height=height, width=width, instances=instances)

        if np.random.uniform() < self.tone_probability:
            image = retone(image)
        result["image"] = placement.paint(image, *canvas)
        if self.teacher_sizes:
            student, teacher = (max(input_size(*shape, rule)) for rule in self.teacher_sizes)
            scaled = (max(round(side * teacher / student), 1) for side in canvas)
            # From the student's whole pixels, so that both views show the page in one place.
            exact = Placement(*(x / canvas[::-1] for x in placement.pixels(*canvas)))
            result["teacher_image"] = exact.paint(image, *scaled)
        return result

    def _with_usable_mask(self, block: Record, file: str) -> Record:
        """A copy of an annotation, which keeps its mask only if masks are trained."""
        mask = block.get("segmentation")
        if self.mask_format is None:
            return {key: value for key, value in block.items() if key != "segmentation"}
        if not mask:
            raise InputError(f"{file}: MODEL.MASK_ON needs a mask for every box")
        if self.mask_format == "polygon" and not isinstance(mask, list):
            raise InputError(f"{file}: RLE masks need INPUT.MASK_FORMAT bitmask")
        return copy.deepcopy(block)

    def _page(self, record: Record) -> tuple[Tensor, tuple[int, int]]:
        """The page, with no more pixels than training can use, and its size on disk."""
        if (cached := self._cache.get(record["file_name"])) is not None:
            return cached
        page = record_image(record)
        image = torch.from_numpy(_pixels(page, self.image_format)).permute(2, 0, 1)
        _, height, width = image.shape
        rules = [*self.sizes, *(self.teacher_sizes or ())]
        useful = [2 * side for side in max(input_size(height, width, rule) for rule in rules)]
        if height > useful[0]:
            image = resize(image, *useful)
        result = image, (page.height, page.width)
        if image.numel() <= self._free_bytes:
            self._free_bytes -= image.numel()
            self._cache[record["file_name"]] = result
        return result


def _pixels(page: Image.Image, image_format: str) -> np.ndarray:
    """(H, W, 3) bytes in that channel order."""
    pixels = np.array(with_square_pixels(page))
    return pixels if image_format == "RGB" else pixels[:, :, ::-1].copy()
