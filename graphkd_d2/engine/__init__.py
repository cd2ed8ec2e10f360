"""The trainer, with its hooks, optimiser and checkpoints, and the stock script's hook."""

# Under DETECTRON2_ENV_MODULE this import loads our modules, so none may be half imported yet.
import detectron2  # noqa: F401
