"""Errors that the user can mend, and words for their messages."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message says what, where and how to mend it."""


class DataWarning(UserWarning):
    """The data could be used, but something in it is probably not what was meant."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def warn(message: str) -> None:
    """Raise a `DataWarning` at the user's own line. The commands print it as a note."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("imrelm."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import a module that one of the package's extras brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, from imrelm's {extra} extra. In imrelm's "
            f'source folder, run: pip install ".[{extra}]"'
        ) from error


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def too_old(to: str) -> InputError:
    return InputError(
        f"This model is from format 1, and lacks what it needs to {to}. Fit it again."
    )
