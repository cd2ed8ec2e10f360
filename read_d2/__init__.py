"""Page layouts: reading annotations, comparing layouts, and generating and painting new ones."""

from typing import Any

__all__ = ["register_read_dataset"]


def __getattr__(name: str) -> Any:
    # On demand, since it needs Detectron2 and the rest of the package does not.
    if name == "register_read_dataset":
        from read_d2.synthetic.catalog import register_read_dataset

        return register_read_dataset
    raise AttributeError(f"module 'read_d2' has no attribute {name!r}")
