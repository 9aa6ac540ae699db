"""Lab results: the targets' values, each with the time at which its sample was taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Aligned
from imrelm.records import stored
from imrelm.tasks.task import Task


@stored("lab results")
class Results(Aligned):
    time: NDArray
    y: NDArray
    weight: NDArray | None
    line: NDArray  # For messages.
    row: NDArray  # The place in the timeline of the row that each belongs to, or −1.
    group: NDArray | None = None  # The key of each one's group.

    @classmethod
    def kept(cls, times: NDArray, y: NDArray, group: str | None = None) -> "Results":
        """Return results from a model's history. They have no row, and −1 for a line."""
        none = np.full(len(times), -1)
        keys = None if group is None else np.full(len(times), group, dtype=object)
        return cls(times, y, None, none, none, keys)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Beside results with weights, those without count 1."""
        if any(own.weight is not None for own in pieces):
            pieces = [replace(own, weight=own.weights) for own in pieces]
        return super().join(pieces)

    @property
    def weights(self) -> NDArray:
        return np.ones(len(self)) if self.weight is None else self.weight


@dataclass(frozen=True)
class Sheet:
    """Results as they were read: `stamped` with their own times, or else on rows of the plant."""

    name: str
    results: Results
    stamped: bool

    @classmethod
    def empty(cls, task: Task, name: str = "") -> "Sheet":
        nothing, rows = np.empty(0), np.empty(0, np.intp)
        y = task.from_columns([nothing] * len(task.names))[0]
        return cls(name, Results(nothing, y, None, rows, rows), stamped=False)
