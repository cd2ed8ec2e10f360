"""What users are told of their mistakes, as opposed to our bugs."""


class InputError(ValueError):
    """A file, name or setting cannot be used. The message names it and the cause.

    Commands print the message without a traceback.
    """


def install_advice(package: str | None) -> str:
    """The command that installs a package that only training needs."""
    extra = 'pip install "graphkd-d2[train]"'
    return (
        f"conda install -c conda-forge detectron2 && {extra}" if package == "detectron2" else extra
    )
