"""The error that stands for a user's mistake, as opposed to a bug."""


class InputError(ValueError):
    """A file, name or setting cannot be used. The message names it and the cause.

    Commands print the message without a traceback.
    """
