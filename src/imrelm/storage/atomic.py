"""Files are replaced whole or not at all, and by one writer at a time."""

import glob
import os
import secrets
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from imrelm.errors import InputError, writing

PathLike = str | os.PathLike[str]

_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0)  # Seconds.
_PATIENCE = 1.0  # Seconds. A lock that is held for longer is in use, and not just being tested.
_RESERVED = (
    "imrelm run is using it, and would save over any change. Stop that run first, or write to "
    "another name."
)
_held: set[tuple[int, int, Path]] = set()  # Each lock, with the process and thread that have it.


def check_writable(path: PathLike) -> Path:
    """Return the file that `path` leads to, or say why it could not be written."""

    def refuse(why: str) -> None:
        raise InputError(f"Cannot write {path}: {why}")

    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        refuse("it is not a plain file. Give a file's name.")
    if not target.parent.is_dir():
        refuse(f"the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        refuse(f"the folder {target.parent} is read-only.")
    if (mark := _beside(target, "run")).exists():
        with _holding(mark, lambda: refuse(_RESERVED)):
            pass
    return target


@contextmanager
def replacing(
    path: PathLike, wait: bool = False, like: PathLike | None = None
) -> Iterator[BinaryIO]:
    """Give a new file, which takes the place of `path` only if the block ends well.

    With `wait`, it does so only when nobody else has `path` locked. The new file has the
    permissions of the old one, or of `like`.
    """
    target = check_writable(path)
    _clear_drafts(target)
    with writing(path), ExitStack() as stack:
        draft, stream = _new_draft(target, stack)
        with stream:  # Windows cannot move a file that is open.
            _inherit(Path(like or target), draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if wait and (target.exists() or _beside(target, "lock").exists()):
                stack.enter_context(locked(target))
        _replace(draft, target)
        with suppress(OSError):  # Windows, and some file systems, cannot sync a folder.
            stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            os.fsync(folder)  # Or a power cut could bring the old file back.


@contextmanager
def locked(path: PathLike, if_busy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait for others that are changing `path`. A killed one leaves no lock behind."""
    with _holding(_beside(check_writable(path), "lock"), if_busy):
        check_writable(path)  # It may have been reserved in the meantime.
        yield


@contextmanager
def reserved(path: PathLike, if_busy: Callable[[], None]) -> Iterator[None]:
    """Wait as `locked` does, and then refuse all other writers, who would wait for ever."""
    with ExitStack() as stack:
        with locked(path, if_busy):
            stack.enter_context(_holding(_beside(check_writable(path), "run"), if_busy))
        yield


def previous_of(path: PathLike) -> Path:
    file = Path(path)
    return file.with_name(f"{file.name.removesuffix('.imrelm')}.previous.imrelm")


def keep_previous(path: PathLike) -> Path:
    """Copy a model before it learns, byte for byte, so that its own release can still open it."""
    with Path(path).open("rb") as old, replacing(copy := previous_of(path), like=path) as new:
        shutil.copyfileobj(old, new)
    return copy


@contextmanager
def _holding(file: Path, if_busy: Callable[[], None]) -> Iterator[None]:
    """Take a lock. If another has it, call `if_busy`, and then wait."""
    from filelock import FileLock, Timeout

    if (holder := (os.getpid(), threading.get_ident(), file)) in _held:
        yield
        return
    with ExitStack() as stack:
        # It holds nothing, and whoever may replace the file must be able to take it.
        lock = FileLock(file, mode=0o666)
        try:
            stack.enter_context(lock.acquire(_PATIENCE))
        except Timeout:
            if_busy()
            stack.enter_context(lock)
        except PermissionError:  # It is another user's, and not shared. Reading is enough to lock.
            descriptor = stack.enter_context(file.open("rb")).fileno()
            try:
                _flock(descriptor, wait=False)
            except BlockingIOError:
                if_busy()
                _flock(descriptor, wait=True)
        _held.add(holder)
        stack.callback(_held.remove, holder)
        yield


def _beside(target: Path, ending: str) -> Path:
    """Name a hidden neighbour. File systems limit a name's bytes, not its characters."""
    name = target.name[:100]
    while len(os.fsencode(name)) > 200:
        name = name[:-1]
    return target.with_name(f".{name}.{ending}")


def _flock(descriptor: int, wait: bool) -> None:
    if sys.platform != "win32":  # There, being open is what keeps a draft from being deleted.
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _new_draft(target: Path, stack: ExitStack) -> tuple[Path, BinaryIO]:
    """Open a draft, and mark it as in use until `stack` closes."""
    while True:
        draft = _beside(target, f"{secrets.token_hex(4)}.part")
        stack.callback(draft.unlink, missing_ok=True)
        stream = stack.enter_context(draft.open("xb"))
        if sys.platform != "win32":
            stack.callback(os.close, mark := os.dup(stream.fileno()))
            with suppress(OSError):  # Where files cannot be locked, drafts are never cleared.
                _flock(mark, wait=True)
        if draft.exists():  # Or it was cleared just before it was marked.
            return draft, stream


def _clear_drafts(target: Path) -> None:
    """Delete the drafts of writers that were killed, and so lost their marks."""
    pattern = f"{glob.escape(_beside(target, '').name)}{'[0-9a-f]' * 8}.part"
    for draft in filter(Path.is_file, target.parent.glob(pattern)):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":
                _flock(stack.enter_context(draft.open("rb")).fileno(), wait=False)
            draft.unlink()


def _inherit(target: Path, draft: Path) -> None:
    """Keep the mode, and the group and owner as far as this user may give them."""
    if not target.exists():
        return
    if hasattr(os, "chown"):
        old = target.stat()
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, owner, group)
    shutil.copymode(target, draft)


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while `target` is open, but a reader or a virus scanner soon lets go."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    raise PermissionError(
        f"Cannot replace {target}: another program has it open, or it is not yours to replace. "
        "Close it there, or write to another name."
    )
