"""Keeps each array once, in the narrowest type that loses nothing."""

import hashlib

import numpy as np
from numpy.typing import NDArray

_LEAST_SIZE = 256  # A smaller array is not worth the words that say how to widen it.


class Distinct:
    def __init__(self) -> None:
        self.arrays: list[NDArray] = []
        self._places: dict[tuple, int] = {}
        self._met: dict[int, tuple[NDArray, int]] = {}  # Holding an array keeps its id its own.

    def place(self, array: NDArray) -> int:
        """Return where among `arrays` this one is, adding it if it is new."""
        if id(array) not in self._met:
            content = hashlib.sha256(array.ravel(order="A").view(np.uint8).data).digest()
            key = array.dtype, array.shape, np.isfortran(array), content
            if (place := self._places.setdefault(key, len(self.arrays))) == len(self.arrays):
                self.arrays.append(_narrowed(array))
            self._met[id(array)] = array, place
        return self._met[id(array)][1]


def _narrowed(array: NDArray) -> NDArray:
    if array.size >= _LEAST_SIZE and array.dtype in (np.int64, np.float64):
        for dtype in (np.int16, np.int32) if array.dtype.kind == "i" else (np.float32,):
            with np.errstate(over="ignore"):
                narrow = array.astype(dtype, order="A")
            if np.array_equal(narrow, array, equal_nan=True):
                return narrow
    return array
