"""The frozen teacher, which the distiller, the mapper and the labeller share."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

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
from graphkd_d2.modeling.pooler import pool_in_float32
from graphkd_d2.modeling.regions import box_predictors, run_stage
from graphkd_d2.modeling.weights import load_whole, read_checkpoint, stored_classes
from graphkd_d2.zoo.folder import MANIFEST, ModelFolder
from read_d2.pages.errors import InputError
from read_d2.pages.layout import find_class


class Outputs(NamedTuple):
    """What one network makes of a batch of N pages and the R proposals that both share."""

    features: dict[str, Tensor]  # (N, C, H, W) for each pyramid level
    proposals: list[Instances]  # in this network's pixels
    logits: Tensor  # (R, K + 1), the background last


def has_teacher(cfg: CfgNode) -> bool:
    """Whether the config names a teacher."""
    node = cfg.GRAPHKD.TEACHER
    return bool(node.MODEL or node.CONFIG or node.WEIGHTS)


def distils(cfg: CfgNode) -> bool:
    """Whether a teacher runs at each step. With all loss weights at 0, it only labels pages."""
    return has_teacher(cfg) and any(cfg.GRAPHKD.LOSS[f"{name}_WEIGHT"] for name in LOSSES)


def remove_teacher(cfg: CfgNode) -> None:
    """Clear the config's teacher, in place."""
    cfg.GRAPHKD.TEACHER.update(MODEL="", CONFIG="", WEIGHTS="")


class Teacher:
    """Not an ``nn.Module``, so that it stays out of the student's mode, checkpoint and optimiser.

    Its weights are read only when first needed, which at inference is never.
    """

    def __init__(
        self,
        config: Path,
        weights: str,
        label_map: Sequence[str] = (),
        device: str = "cpu",
        allow_pickle: bool = False,
    ) -> None:
        """
        Args:
            weights: A weights file, or an exported folder.
            label_map: The data's name for each of the teacher's classes; "" for the background.
        """
        self.config, self.weights, self.label_map = config, weights, list(label_map)
        self.device, self.allow_pickle = device, allow_pickle
        self.cfg = read_config(config, skip_unknown=True)
        self.cfg.GRAPHKD.BACKBONE.PRETRAINED = False
        remove_teacher(self.cfg)
        self.folder = ModelFolder.open(Path(weights)) if Path(weights).is_dir() else None
        self.model: GeneralizedRCNN | None = None

    @staticmethod
    def from_config(cfg: CfgNode) -> "Teacher":
        """The teacher that a config names: the same object each time, until its files change."""
        node = cfg.GRAPHKD.TEACHER
        if bool(node.CONFIG) != bool(node.WEIGHTS):
            raise InputError("GRAPHKD.TEACHER.CONFIG and GRAPHKD.TEACHER.WEIGHTS go together")
        config, weights = Path(node.CONFIG), node.WEIGHTS
        if not node.CONFIG:
            folder = zoo.find_model(node.MODEL)
            config, weights = folder.config, str(folder.path)
        elif not config.exists() and (zoo.CONFIGS.parent / config).is_file():
            config = zoo.CONFIGS.parent / config  # one of our configs/, outside a clone
        files = (file for file in (config, Path(weights), Path(weights, MANIFEST)) if file.exists())
        stamps = tuple((file.resolve(), file.stat().st_ctime_ns) for file in files)
        options = tuple(node.LABEL_MAP), cfg.MODEL.DEVICE, cfg.GRAPHKD.ALLOW_PICKLE
        return _shared_teacher(stamps, config, weights, *options)

    def weights_file(self) -> Path:
        """The weights on disk. An exported folder's are checked against their checksum."""
        if self.folder:
            return self.folder.verified()
        return Path(PathManager.get_local_path(self.weights))

    @cached_property
    def checkpoint(self) -> dict[str, Any]:
        """The stored tensors under ``"model"``, their ``"classes"`` and ``"score_threshold"``."""
        path = self.weights_file()
        stored = read_checkpoint(path, self.allow_pickle)
        return {**stored, "classes": stored_classes(path, stored)}

    @property
    def score_threshold(self) -> float:
        """The threshold that came with the weights, or else 0.5."""
        if self.folder:
            return self.folder.settings.score_threshold
        return float(self.checkpoint.get("score_threshold", 0.5))

    @cached_property
    def levels(self) -> dict[str, ShapeSpec]:
        """The pyramid's channels and strides. Before :meth:`load`, they come from the config."""
        with torch.device("meta"):
            return dict((self.model or self._build()).backbone.output_shape())

    def load(self) -> GeneralizedRCNN:
        """The frozen network, which the first call builds, fills and moves to the device."""
        if self.model is None:
            if names := self.checkpoint["classes"]:
                self.cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(names)
            with torch.random.fork_rng(devices=[]):
                model = self._build()
            load_whole(model, self.checkpoint, self.folder.path if self.folder else self.weights)
            pool_in_float32(model.eval().requires_grad_(False))
            self.model = model.to(self.device, memory_format=torch.channels_last)
        return self.model

    def own_classes(self) -> list[str]:
        """The classes that it can teach where no labels name any."""
        names = self.label_map or self.checkpoint["classes"]
        if not any(names):
            raise InputError(
                f"teacher {self.config}: its weights carry no class names. List them in "
                "GRAPHKD.TEACHER.LABEL_MAP, with '' for a class to leave out."
            )
        return list(dict.fromkeys(filter(None, map(str, names))))

    def labels_in(self, classes: Sequence[str]) -> Tensor:
        """The index in ``classes`` of each of its K + 1 outputs; ``len(classes)`` is background."""
        names = [*map(str, self.label_map or self.checkpoint["classes"])]
        labels = [find_class(name, [*classes, ""]) for name in names]
        count = self.load().roi_heads.num_classes
        if len(names) != count:
            problem = f"it has {count} classes and {len(names)} class names"
        elif unknown := [name for name, label in zip(names, labels, strict=True) if label is None]:
            problem = f"the data has no classes named {unknown}"
        elif untaught := [name for label, name in enumerate(classes) if label not in labels]:
            problem = f"it has no classes named {untaught}"
        else:
            return torch.tensor([*labels, len(classes)])
        raise InputError(
            f"teacher {self.config}: {problem}. Set GRAPHKD.TEACHER.LABEL_MAP to {count} names out "
            f"of {list(classes)}, one for each teacher class in turn, with '' for a class that "
            "counts as background. Or distil features alone, with GRAPHKD.LOSS.LOGIT_WEIGHT 0.0 "
            "GRAPHKD.GRAPH.INDEXING False."
        )

    @torch.no_grad()
    def detect(
        self, page: dict[str, Any], classes: Sequence[str], threshold: float
    ) -> tuple[NDArray, NDArray, NDArray[np.int64]]:
        """Boxes (n, 4), scores (n,) and :meth:`labels_in` ``classes`` (n,), for one model input."""
        model = self.load()
        box_predictors(model.roi_heads)[-1].test_score_thresh = threshold
        found = model([page])[0]["instances"].to("cpu")
        labels = self.labels_in(classes)[found.pred_classes]
        return found.pred_boxes.tensor.numpy(), found.scores.numpy(), labels.numpy()

    @torch.no_grad()
    def teach(
        self,
        batch: list[dict[str, Any]],
        image_format: str,
        boxes: list[Boxes],
        classes: Sequence[str] | None,
    ) -> Outputs:
        """Run the backbone on a batch, and the first box stage on the student's proposals.

        Args:
            batch: The student's inputs, in ``image_format``. A page's ``"teacher_image"``, which
                has the teacher's resolution, is used in place of its ``"image"``.
            boxes: Each page's proposals, in the pixels of its ``"image"``.
            classes: Those that the logits are given in; None for the teacher's own.
        """
        model, pages, proposals = self.load(), [], []
        for page, page_boxes in zip(batch, boxes, strict=True):
            image = page.get("teacher_image", page["image"])
            image = image if image_format == self.cfg.INPUT.FORMAT else image.flip(0)
            (height, width), (old_height, old_width) = image.shape[1:], page["image"].shape[1:]
            scaled = page_boxes.clone()
            scaled.scale(width / old_width, height / old_height)
            pages.append({"image": image})
            proposals.append(Instances((height, width), proposal_boxes=scaled))
        images = model.preprocess_image(pages).tensor
        features = model.backbone(images.contiguous(memory_format=torch.channels_last))
        logits = run_stage(model.roi_heads, features, proposals)[0].float()
        if classes is not None:
            # The probabilities of the teacher's classes that share a label are summed.
            members = self.labels_in(classes) == torch.arange(len(classes) + 1)[:, None]
            logits = (logits[:, None] + members.to(logits).log()).logsumexp(dim=2)
        return Outputs(features, proposals, logits)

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


@lru_cache(maxsize=1)
def _shared_teacher(file_stamps: tuple, *arguments: Any) -> Teacher:
    """Detectron2's builders each get only the config, so this cache is where they meet."""
    return Teacher(*arguments)
