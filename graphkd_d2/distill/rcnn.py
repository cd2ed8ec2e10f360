"""The meta-architecture of teachers, baselines and students."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import MetadataCatalog
from detectron2.modeling import META_ARCH_REGISTRY, GeneralizedRCNN, ResNet
from detectron2.modeling.roi_heads import StandardROIHeads
from detectron2.structures import ImageList, Instances
from torch import Tensor

from graphkd_d2.distill.distiller import Distiller
from graphkd_d2.distill.teacher import Outputs, Teacher, distils, has_teacher
from graphkd_d2.modeling.backbone import body_of, load_timm_resnet, wants_imagenet
from graphkd_d2.modeling.pooler import pool_in_float32
from graphkd_d2.modeling.regions import box_predictors
from graphkd_d2.modeling.roi_heads import PageROIHeads
from graphkd_d2.modeling.weights import CONFIG_KEY
from read_d2.pages.errors import InputError


@META_ARCH_REGISTRY.register()
class GraphKDRCNN(GeneralizedRCNN):
    """An R-CNN that also learns from a teacher, if it has one.

    It sees the mean of red and blue in place of both, so RGB and BGR pages give the same blocks.
    Export folds that mean into the first layer, which leaves a plain ``GeneralizedRCNN``.
    """

    @configurable
    def __init__(
        self,
        *,
        distiller: Distiller | None = None,
        bf16: bool = False,
        unheeded: Sequence[str] = (),
        run_config: CfgNode | None = None,
        **kwargs: Any,
    ):
        """
        Args:
            distiller: Computes the distillation losses; None to train without a teacher.
            bf16: Train in bfloat16 on a device that has it. Inference is always in float32.
            unheeded: Config keys that only our trainer obeys, if another is at work.
            run_config: Is saved with the weights, so that any trainer's checkpoint can be exported.
            kwargs: The arguments of ``GeneralizedRCNN``.
        """
        super().__init__(**kwargs)
        self.distiller = distiller
        self.bf16, self.unheeded = bf16, unheeded
        if run_config is not None:
            self.run_config = run_config
            self.register_state_dict_post_hook(_store_config)
        pool_in_float32(self)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        if cfg.INPUT.FORMAT not in ("RGB", "BGR"):
            raise InputError(f"INPUT.FORMAT must be RGB or BGR, not {cfg.INPUT.FORMAT}")
        donor = _backbone_donor(cfg)
        if donor:
            cfg = cfg.clone()
            cfg.GRAPHKD.BACKBONE["PRETRAINED"] = False
        parts = super().from_config(cfg)
        backbone, heads = parts["backbone"], parts["roi_heads"]
        if cfg.GRAPHKD.HEADS.GCN and not isinstance(heads, PageROIHeads):
            raise InputError("GRAPHKD.HEADS.GCN needs MODEL.ROI_HEADS.NAME PageROIHeads")
        body, timm_name = body_of(backbone), cfg.GRAPHKD.BACKBONE.TIMM_NAME
        if donor:
            body.load_state_dict(body_of(donor.load().backbone).state_dict())
        elif isinstance(body, ResNet) and timm_name and wants_imagenet(cfg):
            load_timm_resnet(body, timm_name)
        if distils(cfg):
            if not isinstance(heads, StandardROIHeads):
                raise InputError("a student needs standard or cascade ROI heads, not C4 heads")
            # With one seed, runs with and without a teacher then draw the same random numbers.
            with torch.random.fork_rng(devices=[]):
                parts["distiller"] = Distiller(cfg, backbone.output_shape())
        parts["pixel_mean"] = symmetric(cfg.MODEL.PIXEL_MEAN)
        parts["pixel_std"] = symmetric(cfg.MODEL.PIXEL_STD)
        parts["run_config"] = cfg.clone()
        return {**parts, "bf16": cfg.GRAPHKD.SOLVER.BF16, "unheeded": _unheeded_keys(cfg)}

    def preprocess_image(self, batched_inputs: list[dict[str, Any]]) -> ImageList:
        """Detectron2's normalising and padding, after red and blue are replaced by their mean."""
        pages = []
        for page in batched_inputs:
            first, green, last = page["image"].to(self.device).float().contiguous()
            mean = (first + last) / 2
            pages.append({"image": torch.stack([mean, green, mean])})
        images = super().preprocess_image(pages)
        images.tensor = images.tensor.contiguous(memory_format=torch.channels_last)
        return images

    def forward(self, batched_inputs: list[dict[str, Any]]) -> Any:
        """Named losses in training; each page's ``"instances"`` otherwise."""
        if not self.training:
            return self.inference(batched_inputs)
        if self.unheeded:
            raise InputError(
                f"this trainer would ignore {', '.join(self.unheeded)}: use graphkd_d2.Trainer "
                "in place of DefaultTrainer, or set DETECTRON2_ENV_MODULE=graphkd_d2"
            )
        if not (self.bf16 and has_native_bf16(self.device)):
            return self._losses(batched_inputs)
        with torch.autocast(self.device.type, torch.bfloat16):
            return self._losses(batched_inputs)

    def _losses(self, batch: list[dict[str, Any]]) -> dict[str, Tensor]:
        if self.distiller is None:
            return super().forward(batch)
        images = self.preprocess_image(batch)
        targets = [page["instances"].to(self.device) for page in batch]
        features = self.backbone(images.tensor)
        proposals, proposal_losses = self.proposal_generator(images, features, targets)
        sampled, logits, head_losses = self._run_heads(images, features, proposals, targets)
        boxes, distiller = [page.proposal_boxes for page in sampled], self.distiller
        teacher = distiller.teacher.teach(batch, self.input_format, boxes, distiller.classes)
        taught = distiller(Outputs(features, sampled, logits), teacher)
        return {**head_losses, **proposal_losses, **taught}

    def _run_heads(self, *inputs: Any) -> tuple[list[Instances], Tensor, dict[str, Tensor]]:
        """The R sampled proposals, the first stage's (R, K + 1) logits, and the heads' losses."""
        if isinstance(self.roi_heads, PageROIHeads):
            sampled, losses = self.roi_heads(*inputs)
            return sampled, torch.cat([page.class_logits for page in sampled]), losses
        # Detectron2's own heads do not return their logits.
        logits, predictor = [], box_predictors(self.roi_heads)[0]
        with predictor.register_forward_hook(lambda _, __, outputs: logits.append(outputs[0])):
            sampled, losses = self.roi_heads(*inputs)
        return sampled, logits[0], losses


def with_class_names(cfg: CfgNode) -> CfgNode:
    """A copy that names each class: as the config or its training set does, or else by number."""
    cfg, count = cfg.clone(), cfg.MODEL.ROI_HEADS.NUM_CLASSES
    cfg.defrost()
    names = cfg.GRAPHKD.CLASS_NAMES
    if not names and cfg.DATASETS.TRAIN:
        names = MetadataCatalog.get(cfg.DATASETS.TRAIN[0]).get("thing_classes", [])
    cfg.GRAPHKD.CLASS_NAMES = list(map(str, [*names[:count], *range(len(names), count)]))
    return cfg


def _store_config(model: GraphKDRCNN, state: dict, prefix: str, metadata: dict[str, Any]) -> None:
    metadata[CONFIG_KEY] = with_class_names(model.run_config).dump()


def _unheeded_keys(cfg: CfgNode) -> list[str]:
    """The keys that are set for our trainer, unless it has filled in the config."""
    keys = (
        "SOLVER.MUON",
        "SOLVER.MINUTES",
        "SYNTHETIC.RATIO",
        "UNLABELLED.PAGES",
        "UNLABELLED.BOXES",
    )
    asked = [f"GRAPHKD.{key}" for key in keys if attrgetter(key)(cfg.GRAPHKD)]
    return [] if cfg.GRAPHKD.CLASS_NAMES else asked


def _backbone_donor(cfg: CfgNode) -> Teacher | None:
    """The teacher, if the student should and can start from its timm network."""
    if not (cfg.GRAPHKD.BACKBONE.FROM_TEACHER and has_teacher(cfg)) or cfg.MODEL.WEIGHTS:
        return None
    teacher = Teacher.from_config(cfg)
    networks = {(c.MODEL.BACKBONE.NAME, c.GRAPHKD.BACKBONE.TIMM_NAME) for c in (cfg, teacher.cfg)}
    return teacher if networks == {("TimmPyramid", cfg.GRAPHKD.BACKBONE.TIMM_NAME)} else None


def symmetric(statistics: list[float]) -> list[float]:
    """Three per-channel pixel statistics, with red and blue replaced by their mean."""
    first, green, last = statistics
    return [(first + last) / 2, green, (first + last) / 2]


def has_native_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is faster than float32 here. Where it is emulated, it is far slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
