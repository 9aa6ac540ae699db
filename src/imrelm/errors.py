"""The error that the user can mend."""


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message says what, where and how to mend it."""
