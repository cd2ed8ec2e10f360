"""The frozen teacher: finding it, checking it, and asking it about a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN
from detectron2.structures import Boxes, Instances
from detectron2.utils.file_io import PathManager
from numpy.typing import NDArray
from torch import Tensor

from graphkd_d2 import zoo
from graphkd_d2.config import LOSSES
from graphkd_d2.config_files import read_config
from graphkd_d2.distill.first_stage import pooled_level, run_first_stage
from graphkd_d2.modeling.classes import match_classes
from graphkd_d2.modeling.pooler import pool_in_float32
from graphkd_d2.modeling.weights import load_whole, read_checkpoint, stored_classes
from graphkd_d2.zoo.folder import ModelFolder
from read_d2.pages.errors import InputError


@dataclass
class Lesson:
    """What the teacher makes of a batch and the student's proposals."""

    features: dict[str, Tensor]
    image_sizes: list[tuple[int, int]]
    pooled: Tensor  # (R, C, h, w)
    logits: Tensor  # (R, K + 1), in the data's classes if they were matched


def has_teacher(cfg: CfgNode) -> bool:
    node = cfg.GRAPHKD.TEACHER
    return bool(node.MODEL or node.CONFIG or node.WEIGHTS)


def distils(cfg: CfgNode) -> bool:
    """Whether a teacher runs at each step. With all weights at 0, it gives only its boxes."""
    return has_teacher(cfg) and any(cfg.GRAPHKD.LOSS[f"{name}_WEIGHT"] for name in LOSSES)


def remove_teacher(cfg: CfgNode) -> None:
    cfg.GRAPHKD.TEACHER.update(MODEL="", CONFIG="", WEIGHTS="")


class Teacher:
    """Not an ``nn.Module``, so that it stays out of the student's mode, checkpoint and optimiser.

    Only its config is read until :meth:`load`, which inference never calls.
    """

    def __init__(
        self,
        config: Path,
        weights: str | ModelFolder,
        label_map: Sequence[str] = (),
        allow_pickle: bool = False,
    ) -> None:
        self.config, self.weights = config, weights
        self.label_map, self.allow_pickle = list(label_map), allow_pickle
        self.cfg = read_config(config, skip_unknown=True)
        self.cfg.GRAPHKD.BACKBONE.PRETRAINED = False
        remove_teacher(self.cfg)
        self.model: GeneralizedRCNN | None = None
        self._columns: list[list[int]] | None = None
        # What came with the weights, once they are read.
        self.names: list[str] = []
        self.score_threshold = 0.5

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Teacher":
        node = cfg.GRAPHKD.TEACHER
        if bool(node.CONFIG) != bool(node.WEIGHTS):
            raise InputError("GRAPHKD.TEACHER.CONFIG and GRAPHKD.TEACHER.WEIGHTS go together")
        if node.CONFIG:
            config, shipped = Path(node.CONFIG), zoo.CONFIGS.parent / node.CONFIG
            if not config.exists() and shipped.is_file():  # configs/..., away from a clone
                config = shipped
            return cls(config, node.WEIGHTS, node.LABEL_MAP, cfg.GRAPHKD.ALLOW_PICKLE)
        folder = zoo.find_model(node.MODEL)
        return cls(folder.config, folder, node.LABEL_MAP)

    @cached_property
    def shapes(self) -> tuple[dict[str, ShapeSpec], int]:
        """The backbone's levels and the width of the pooled features; no weights are made."""
        with torch.device("meta"):
            outline = self._build()
        levels = outline.backbone.output_shape()
        return levels, levels[pooled_level(outline.roi_heads)].channels

    def load(self, device: torch.device, classes: Sequence[str] | None) -> None:
        """Get ready to teach, matching the teacher's classes to ``classes`` unless that is None."""
        model = self.read()
        if classes is not None:
            count = self.cfg.MODEL.ROI_HEADS.NUM_CLASSES
            try:
                self._columns = match_classes(self.label_map or self.names, count, classes)
            except InputError as error:
                raise InputError(f"teacher {self.config}: {error}") from None
        pool_in_float32(model)
        self.model = model.eval().requires_grad_(False)
        self.model.to(device, memory_format=torch.channels_last)

    def weights_file(self) -> Path:
        if isinstance(self.weights, ModelFolder):
            return self.weights.verified()
        return Path(PathManager.get_local_path(self.weights))

    def read(self) -> GeneralizedRCNN:
        """The network with every tensor loaded."""
        path = self.weights_file()
        checkpoint = read_checkpoint(path, self.allow_pickle)
        self.names = stored_classes(path, checkpoint)
        if self.names:
            self.cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(self.names)
        self.score_threshold = checkpoint.get("score_threshold", self.score_threshold)
        if isinstance(self.weights, ModelFolder):
            self.score_threshold = self.weights.settings.score_threshold
        with torch.random.fork_rng(devices=[]):
            model = self._build()
        load_whole(model, checkpoint, path)
        return model

    def own_classes(self) -> list[str]:
        """The classes that it can teach where no labels name any. Its weights must be read."""
        classes = list(dict.fromkeys(filter(None, map(str, self.label_map or self.names))))
        if not classes:
            raise InputError(
                f"teacher {self.config}: its weights carry no class names. List them in "
                "GRAPHKD.TEACHER.LABEL_MAP, with '' for a class to leave out."
            )
        return classes

    @torch.no_grad()
    def detect(self, page: dict[str, Any]) -> tuple[NDArray, NDArray, NDArray]:
        """Boxes, scores and labels in the matched classes, the last of which is the background."""
        assert self.model is not None and self._columns is not None
        found = self.model([page])[0]["instances"].to("cpu")
        labels = {output: label for label, group in enumerate(self._columns) for output in group}
        matched = np.array([labels[output] for output in found.pred_classes.tolist()], np.int64)
        return found.pred_boxes.tensor.numpy(), found.scores.numpy(), matched

    @torch.no_grad()
    def teach(self, batch: list[dict[str, Any]], image_format: str, boxes: list[Boxes]) -> Lesson:
        """Look at a batch, at the teacher's own resolution where the mapper supplied it.

        Args:
            boxes: The student's proposals, in the pixels of each page's ``"image"``.
        """
        assert self.model is not None
        pages, proposals = [], []
        for page, page_boxes in zip(batch, boxes, strict=True):
            image = page.get("teacher_image", page["image"])
            pages.append(
                {"image": image if image_format == self.cfg.INPUT.FORMAT else image.flip(0)}
            )
            (height, width), (old_height, old_width) = image.shape[1:], page["image"].shape[1:]
            scaled = page_boxes.clone()
            scaled.scale(width / old_width, height / old_height)
            proposals.append(Instances((height, width), proposal_boxes=scaled))
        images = self.model.preprocess_image(pages)
        features = self.model.backbone(images.tensor.contiguous(memory_format=torch.channels_last))
        stage = run_first_stage(self.model.roi_heads, features, proposals)
        logits = stage.logits.float()
        if self._columns is not None:
            logits = torch.stack([logits[:, group].logsumexp(1) for group in self._columns], 1)
        return Lesson(features, images.image_sizes, stage.pooled, logits)

    def _build(self) -> GeneralizedRCNN:
        try:
            architecture = META_ARCH_REGISTRY.get(self.cfg.MODEL.META_ARCHITECTURE)
            if not issubclass(architecture, GeneralizedRCNN):
                raise InputError(f"a teacher must be an R-CNN, not a {architecture.__name__}")
            if self.cfg.INPUT.FORMAT not in ("RGB", "BGR"):
                raise InputError(f"a teacher must read RGB or BGR, not {self.cfg.INPUT.FORMAT}")
            return architecture(self.cfg)
        except (AssertionError, InputError, KeyError) as error:
            raise InputError(f"{self.config}: {error}") from error
