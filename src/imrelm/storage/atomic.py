"""Files are replaced whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from imrelm.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Return the file that `path` leads to, or say why it could not be written."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a plain file. Give a file's name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Give a new file, which takes the place of `path` only if the block ends well."""
    target = check_writable(path)
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait for other processes that are changing `path`. A killed one leaves no lock behind."""
    from filelock import FileLock

    target = check_writable(path)
    with FileLock(target.with_name(f".{target.name[:100]}.lock")):
        yield
