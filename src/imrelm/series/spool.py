"""A temporary matrix with random access to its rows: in memory while small, and then on disk."""

import weakref
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import writing_temporary

_MEMORY_BYTES = 2**24  # More would spare mid-sized tables the disk, but add to large ones' peak.
_PAGE_BYTES = 2**16  # Larger pages take fewer reads, but carry more rows that are not wanted.


class Spool:
    """It reads pages itself, as those of a mapped file would count towards the process's memory."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, 0
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: NDArray) -> None:
        self._file.seek(8 * self.width * self.rows)
        with writing_temporary():
            self._file.write(np.asarray(rows, np.float64).tobytes())
            self._file.flush()
        self.rows += len(rows)

    def between(self, start: int, stop: int) -> NDArray:
        """Return a range of rows. Like a slice, it may stop beyond the end."""
        self._file.seek(8 * self.width * int(start))
        content = self._file.read(8 * self.width * int(stop - start))
        return np.frombuffer(content).reshape(-1, self.width)

    def take(self, rows: NDArray) -> NDArray:
        result = np.empty((len(rows), self.width))
        for own in by_page(rows, _PAGE_BYTES // (8 * self.width) + 1):
            first, last = rows[own[[0, -1]]]
            result[own] = self.between(first, last + 1)[rows[own] - first]
        return result


def by_page(rows: NDArray, size: int) -> list[NDArray]:
    """Return, for each page that is wanted, the places of its rows in rising order."""
    order = np.argsort(rows, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(rows[order] // size)) + 1) if len(rows) else []
