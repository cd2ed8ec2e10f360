"""What a script with Detectron2's command line does before it trains or evaluates."""

from argparse import Namespace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.engine.defaults import default_setup
from detectron2.utils import comm

from graphkd_d2.distill.teacher import remove_teacher
from graphkd_d2.engine.checkpoint import chosen_checkpoint, claim, last_checkpoint, require_no_run
from graphkd_d2.engine.launch import keep_freed_memory
from graphkd_d2.engine.setup import prepare_run
from graphkd_d2.evaluation.scores import AP_THRESHOLD
from graphkd_d2.zoo.folder import MANIFEST, WEIGHTS
from read_d2.pages.files import atomic_write

_claims: list[object] = []  # kept until the script ends


def set_up_training(cfg: CfgNode, args: Namespace) -> None:
    """Detectron2's ``default_setup``, once it is sure that no other run will be written over."""
    _claims.append(claim(cfg.OUTPUT_DIR))
    if not getattr(args, "resume", True):
        require_no_run(cfg.OUTPUT_DIR)
    keep_freed_memory()
    # An earlier run keeps its config, since the attempt to resume it may yet be refused.
    file = Path(cfg.OUTPUT_DIR, "config.yaml")
    earlier = file.read_bytes() if comm.is_main_process() and file.is_file() else None
    default_setup(cfg, args)
    if earlier and last_checkpoint(cfg.OUTPUT_DIR):
        with atomic_write(file) as stream:
            stream.write(earlier)


def set_up_evaluation(cfg: CfgNode, args: Namespace) -> None:
    """Prepare ``--eval-only``, which needs no teacher, in place."""
    given = getattr(args, "opts", None) or ()
    cfg.MODEL["WEIGHTS"] = str(_weights_to_score(cfg, args, "MODEL.WEIGHTS" in given))
    if exported_folder(args) and "MODEL.ROI_HEADS.SCORE_THRESH_TEST" not in given:
        # Its threshold is for detecting. AP also counts the weaker boxes, as it did in its run.
        cfg.MODEL.ROI_HEADS["SCORE_THRESH_TEST"] = AP_THRESHOLD
    keep_freed_memory()
    prepare_run(cfg, training=False)
    remove_teacher(cfg)
    # The log and the config go beside the results, and leave those of the training as they are.
    logged = cfg.clone()
    logged["OUTPUT_DIR"] = str(Path(cfg.OUTPUT_DIR, "inference"))
    default_setup(logged, args)


def exported_folder(args: Namespace) -> Path | None:
    """The exported folder whose config the script was given, if it was."""
    file = Path(getattr(args, "config_file", None) or "")
    return file.parent if file.is_file() and file.with_name(MANIFEST).is_file() else None


def _weights_to_score(cfg: CfgNode, args: Namespace, on_command_line: bool) -> str | Path:
    last = last_checkpoint(cfg.OUTPUT_DIR)
    if last and getattr(args, "resume", False):
        return last
    if on_command_line and cfg.MODEL.WEIGHTS:
        return cfg.MODEL.WEIGHTS
    if folder := exported_folder(args):
        return folder / WEIGHTS
    return chosen_checkpoint(cfg.OUTPUT_DIR) if last or not cfg.MODEL.WEIGHTS else cfg.MODEL.WEIGHTS
