"""Where a model runs. Inference needs this without the rest of the training setup."""

import torch

from read_d2.pages.errors import InputError


def pick_device(wanted: str) -> str:
    """Detectron2's default, "cuda", means the CPU on a machine without a GPU."""
    if not wanted.startswith("cuda") or torch.cuda.is_available():
        return wanted
    if wanted != "cuda":
        raise InputError(f"MODEL.DEVICE is {wanted}, but torch sees no GPU")
    return "cpu"
