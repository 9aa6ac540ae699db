"""Lets one copy of the maths run on NumPy arrays, PyTorch tensors and traced graph values."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = Any


def namespace(array: Array) -> Any:
    """Return the module whose functions (`tanh`, `clip` and so on) take `array`."""
    if type(array).__module__ == "torch":
        return sys.modules["torch"]
    return np if isinstance(array, np.ndarray) else array.namespace


def like(values: NDArray, array: Array) -> Array:
    """Return `values` in the precision, and on the device, of `array`."""
    return namespace(array).asarray(values, dtype=array.dtype, device=array.device)


def pick_columns(array: Array, columns: NDArray) -> Array:
    """Return a copy of some columns. NumPy's own indexing would lay it out by column, slowly."""
    return array.take(columns, axis=1) if isinstance(array, np.ndarray) else array[:, columns]


def to_numpy(array: Array) -> NDArray:
    """Return `array` in main memory as float64."""
    return np.asarray(array if isinstance(array, np.ndarray) else array.cpu(), dtype=np.float64)


def map_arrays(function: Callable[[NDArray], Array], value: Any) -> Any:
    """Apply `function` to every array in a tree of dataclasses and tuples."""
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, tuple):
        return tuple(map_arrays(function, item) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return type(value)(*(map_arrays(function, getattr(value, name)) for name in names))
    return value


@dataclasses.dataclass(frozen=True)
class Aligned:
    """A dataclass whose fields each hold one entry for every row, or None."""

    def _parts(self) -> list[Any]:
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def __len__(self) -> int:
        first = self._parts()[0]
        return len(first) if isinstance(first, Aligned) else first.shape[0]

    def __getitem__(self, rows: slice | NDArray) -> Self:
        return type(self)(*(part if part is None else part[rows] for part in self._parts()))

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(*map(_stack, zip(*(piece._parts() for piece in pieces), strict=True)))


def _stack(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], Aligned):
        return type(parts[0]).join(parts)
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    import scipy.sparse

    return scipy.sparse.vstack(parts, format="csr")
