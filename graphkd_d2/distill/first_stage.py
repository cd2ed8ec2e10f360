"""The first box stage of any R-CNN: what it pools, and how it classifies that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from detectron2.modeling.roi_heads import Res5ROIHeads, ROIHeads, StandardROIHeads
from detectron2.modeling.roi_heads.cascade_rcnn import CascadeROIHeads
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from read_d2.pages.errors import InputError


@dataclass
class FirstStage:
    """Filled in by :func:`watch_first_stage`."""

    boxes: list[Boxes] = field(init=False)
    pooled: Tensor = field(init=False)  # (R, C, h, w)
    logits: Tensor = field(init=False)  # (R, K + 1)
    deltas: Tensor = field(init=False)


def pooled_level(heads: ROIHeads) -> str:
    """The name of a backbone level as wide as the pooled features."""
    if not isinstance(heads, StandardROIHeads | Res5ROIHeads):
        raise InputError(f"cannot distil with {type(heads).__name__}: use R-CNN box heads")
    return str(heads.in_features[0])


@contextmanager
def watch_first_stage(heads: ROIHeads) -> Iterator[FirstStage]:
    """Keep what the heads compute anyway, so that they need no fork and nothing runs twice."""
    stage = FirstStage()

    def keep_pooled(module: nn.Module, args: tuple, output: Tensor) -> None:
        if not hasattr(stage, "pooled"):
            stage.boxes, stage.pooled = args[1], output

    def keep_outputs(module: nn.Module, args: tuple, output: tuple[Tensor, Tensor]) -> None:
        stage.logits, stage.deltas = output

    pooler = heads.pooler if isinstance(heads, Res5ROIHeads) else heads.box_pooler
    cascade = isinstance(heads, CascadeROIHeads)
    predictor = heads.box_predictor[0] if cascade else heads.box_predictor
    with pooler.register_forward_hook(keep_pooled), predictor.register_forward_hook(keep_outputs):
        yield stage


@torch.no_grad()
def run_first_stage(
    heads: ROIHeads, features: dict[str, Tensor], proposals: list[Instances]
) -> FirstStage:
    """Pool and classify given proposals, without the later stages or NMS."""
    maps = [features[name] for name in heads.in_features]
    boxes = [page.proposal_boxes for page in proposals]
    with watch_first_stage(heads) as stage:
        if isinstance(heads, CascadeROIHeads):
            heads._run_stage(maps, proposals, 0)
        elif isinstance(heads, Res5ROIHeads):
            heads.box_predictor(heads._shared_roi_transform(maps, boxes).mean(dim=(2, 3)))
        else:
            heads.box_predictor(heads.box_head(heads.box_pooler(maps, boxes)))
    return stage
