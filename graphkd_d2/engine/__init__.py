"""Training, evaluation and export."""

# Under DETECTRON2_ENV_MODULE this import loads our modules, so none may be half imported yet.
import detectron2  # noqa: F401
