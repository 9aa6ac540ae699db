"""The way back: a copy of a model file from before it learnt more."""

import shutil
from pathlib import Path

from imrelm.storage.atomic import PathLike, replacing


def previous_of(path: PathLike) -> Path:
    file = Path(path)
    return file.with_name(f"{file.name.removesuffix('.imrelm')}.previous.imrelm")


def keep_previous(path: PathLike) -> Path:
    """Copy the file byte for byte, so that the release that wrote it can still open it."""
    with Path(path).open("rb") as old, replacing(copy := previous_of(path), like=path) as new:
        shutil.copyfileobj(old, new)
    return copy
