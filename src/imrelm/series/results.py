"""Lab results: the targets' values, each with the time at which its sample was taken."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Aligned
from imrelm.tasks.task import Task


@dataclass(frozen=True)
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
