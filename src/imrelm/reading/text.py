"""A text file, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from imrelm.errors import InputError
from imrelm.reading.foreign import check_not_foreign

_HEAD_LINES = 100
# A byte-order mark states its file's encoding, while a flag may be meant for another file.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
# A zip that is encrypted, or packed in an unknown way, gives a RuntimeError.
_FAULTS = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


def zip_members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]


def _unzip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(zip_members(path)[0])


_OPENERS = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open, b"PK\3\4": _unzip}


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str | None, start: bytes) -> None:
        self.name, self._path, self._encoding = name, path, encoding or "utf-8"
        start = start[:3] + b"9" + start[4:] if start.startswith(b"BZh") else start  # Any level.
        self._opener: Any = next((f for s, f in _OPENERS.items() if start.startswith(s)), open)
        with self.bytes() as file:
            check_not_foreign(name, start := file.read(1024))
        self._encoding = next((e for mark, e in _MARKS if start.startswith(mark)), self._encoding)
        with self.lines() as lines:
            self.head = list(islice(lines, _HEAD_LINES))
            if "\0" in self.head[0]:  # UTF-16 without a byte-order mark decodes, as nonsense.
                raise UnicodeError

    @contextmanager
    def bytes(self) -> Iterator[Any]:
        try:
            with self._opener(self._path, "rb") as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self._encoding} text. Name its encoding with --encoding, "
                "such as utf-8, cp1252 or utf-16."
            ) from None
        except _FAULTS as error:
            raise InputError(f"Cannot read {self.name}: {error}.") from None

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with self.bytes() as raw, io.TextIOWrapper(raw, self._encoding) as file:
            yield chain([file.readline().removeprefix("\ufeff")], file)
