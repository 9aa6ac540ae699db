"""Errors that the user can mend, and words for their messages."""

import errno
import importlib
import re
import shlex
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple


class Remedy(NamedTuple):
    """What the user can do about a problem, in whole sentences for each way of calling imrelm."""

    python: str = ""
    command: str = ""


_NO_REMEDY = Remedy()


@dataclass(frozen=True)
class Finding:
    """Something about the data or the settings that the user should hear."""

    kind: str  # A few words that name the problem, such as "gap code".
    text: str  # What was found and where. It names no flag and no argument.
    columns: tuple[str, ...] = ()
    rows: int = 0  # How many rows it concerns, if they were counted.
    remedy: Remedy = _NO_REMEDY

    def for_python(self) -> str:
        return f"{self.text} {self.remedy.python}".rstrip()

    def for_commands(self) -> str:
        return f"{self.text} {self.remedy.command}".rstrip()


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message says what, where and how to mend it."""

    def __init__(self, text: str, remedy: Remedy = _NO_REMEDY) -> None:
        self._finding = Finding("error", text, remedy=remedy)
        super().__init__(self._finding.for_python())


class DataWarning(UserWarning):
    """The data could be used, but something in it is probably not what was meant."""

    _finding: Finding


class FullDiskError(OSError):
    """There is no room to write. The message names what was being written."""

    def __str__(self) -> str:
        return str(self.strerror)


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Name `what` if the disk fills, as the system's error for a write names no file."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not full or isinstance(error, FullDiskError):
            raise
        text = f"Cannot write {what}: {error.strerror}. Make room there, or write elsewhere."
        raise FullDiskError(error.errno, text) from None


def writing_temporary() -> AbstractContextManager[None]:
    return writing(f"a temporary file in {tempfile.gettempdir()}, which TMPDIR sets")


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


_COLLECTORS = ContextVar[tuple[tuple[list[Finding], bool], ...]]("collectors", default=())


def warn(
    text: str, kind: str, columns: Iterable[str] = (), rows: int = 0, remedy: Remedy = _NO_REMEDY
) -> None:
    """Raise a `Finding` as a `DataWarning` at the user's own line."""
    finding = Finding(kind, text, tuple(columns), int(rows), remedy)
    for found, passed_on in reversed(_COLLECTORS.get()):
        found.append(finding)
        if not passed_on:
            return
    warning = DataWarning(finding.for_python())
    warning._finding = finding
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("imrelm."):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


@contextmanager
def collecting(passed_on: bool = True) -> Iterator[list[Finding]]:
    """Give a list that gathers the findings raised in this thread, which may be `passed_on` too."""
    token = _COLLECTORS.set((*_COLLECTORS.get(), (found := list[Finding](), passed_on)))
    try:
        yield found
    finally:
        _COLLECTORS.reset(token)


def for_commands(problem: object) -> str:
    """Word an error or a warning for the command line, whose remedies are flags."""
    finding = getattr(problem, "_finding", None)
    return finding.for_commands() if finding else str(problem)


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


def some(items: Sequence[str], most: int = 8, count: int = 0) -> str:
    """Join a readable number of items, and count the rest. They may be the first of a `count`."""
    shown, rest = ", ".join(items[:most]), (count or len(items)) - len(items[:most])
    return f"{shown} and {rest:,} more" if rest else shown


def listing(names: Sequence[str], most: int = 12) -> str:
    return some([repr(name[:60]) for name in names[:most]], most, len(names))


def shell_word(text: str) -> str:
    """Quote a text so that it can be pasted into this system's shell as one argument."""
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"\w+|-?\d+", text):
        return text
    # cmd.exe knows only double quotes. Backslashes are escapes only before one.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""') + '"'


def too_old(to: str) -> InputError:
    return InputError(
        f"This model is from format 1, and lacks what it needs to {to}. Fit it again."
    )
