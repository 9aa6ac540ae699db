"""Fitted steps between the table and the encoder, which derive numbers from its columns."""

from collections.abc import Callable
from typing import Protocol

from numpy.typing import NDArray

from imrelm.features.cells import Cells, Schema
from imrelm.linalg.arrays import Array


class Preparation(Protocol):
    """A stored record. It is called through the array namespace, so ONNX follows it."""

    columns: NDArray  # The numeric columns that it reads.
    owners: NDArray  # For each number that it gives, the one of those that it speaks for.

    def __call__(self, x: Array) -> Array: ...


# Each fits a step on the probe, or gives None if it has nothing to do there.
PREPARERS: list[Callable[[Schema, Cells], Preparation | None]] = []
