"""A task reads targets, codes them as numbers for a network, and decodes the network's scores.

The rest of what differs between regression, classification and multilabel targets is in its
`loss`, its `calibrator` and its `scorer`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.checks import as_numbers
from imrelm.data.ranges import Ranges
from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, listing, warn
from imrelm.linalg.arrays import Array
from imrelm.network.layers import Linear
from imrelm.network.losses import LOSSES, Loss, SquaredError
from imrelm.tasks.calibration import Calibration, Calibrator
from imrelm.tasks.scoring import Scorer


def unfitted() -> Any:
    return field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Task(ABC):
    """`y` is the targets as the user gives them, and `target` as a network learns them."""

    names: tuple[str, ...]
    loss: Loss = field(default_factory=SquaredError, kw_only=True)

    name: ClassVar[str]
    kind: ClassVar[Kind] = "number"  # How a table's target columns are read.
    has_intervals: ClassVar[bool] = False  # True of quantities. Classes have probabilities.

    @property
    def calibrator(self) -> Calibrator:
        return Calibrator(self.loss)

    @property
    @abstractmethod
    def scorer(self) -> Scorer: ...

    # Reading.

    def from_columns(self, columns: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
        """Return y from a table's columns, and which rows have it."""
        y = np.column_stack(columns)
        return y, ~np.isnan(y).any(axis=1)

    def from_array(self, y: NDArray, first: int, gap_codes: Sequence[float]) -> NDArray:
        """Check a matrix from Python, whose rows count from `first`."""
        return as_numbers(y, "y", first)

    # Fitting the task itself, in the order that `training.survey` does.

    def statistics(self, rows: Rows) -> Any:
        """Summarise the targets, as ranges or class counts that add across blocks of rows."""
        return Ranges.of(rows.y)

    def with_loss(self, name: str, linked: bool) -> Self:
        """Take the loss asked for. A method that is not `linked` has only squared error."""
        return replace(self, loss=LOSSES[name])

    def with_classes(self, statistics: Any, from_text: bool) -> Self:
        return self

    def with_class_weight(self, asked: str | dict, statistics: Any) -> Self:
        raise InputError("Class weights need one label for each row. Use sample weights.")

    def weigh(self, rows: Rows) -> NDArray:
        """Return the factor that class weights put on each row."""
        return np.ones(len(rows))

    def least_inclusion(self, rows: Rows, statistics: Any, size: int) -> NDArray | float:
        """Return each row's least inclusion probability in a subsample, to keep rare classes."""
        return 0.0

    def with_scale(self, statistics: Any, y: NDArray, weights: NDArray) -> Self:
        return self

    def absent(self, statistics: Any) -> list[str]:
        """Return the classes that no row has."""
        return []

    def check_learnable(self) -> None:
        """Refuse targets that only a stream's first rows may have."""
        return

    def quantities(self, y: NDArray) -> NDArray:
        """Return the columns of y that are quantities, and so can hold outliers."""
        return np.empty((len(y), 0))

    @property
    def extent(self) -> NDArray:
        """The least and the greatest value that each of those columns has had."""
        return np.empty((2, 0))

    def widened(self, statistics: Any) -> Self:
        """Extend the targets' range by those of an update."""
        return self

    def moved(self, actual: NDArray, predicted: NDArray) -> Self:
        """Return the task with its predictions moved from one mean to the other."""
        raise InputError("Only a quantity has an offset to correct. Update classes in full.")

    # Coding.

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def scaling(self) -> tuple[NDArray, NDArray]:
        """The centre and the unit of the scores."""
        return np.zeros(1), np.ones(1)

    @property
    def labels(self) -> NDArray | None:
        """The classes, if each row has one. `target` is then a row of the identity matrix."""
        return None

    @property
    def outputs(self) -> list[str]:
        """The name of each score."""
        return list(self.names if self.labels is None else map(str, self.labels.tolist()))

    @property
    def positive_class(self) -> Any:
        """Of two classes, the one that is looked for."""
        return None

    @abstractmethod
    def encode(self, y: NDArray) -> NDArray: ...

    def places(self, y: NDArray) -> NDArray:
        """Return each row's class as a number: −1 if it is unknown, and 0 without classes."""
        return np.zeros(len(y), np.intp)

    def corners(self, target_mean: NDArray) -> NDArray | None:
        """Return the vertices of the convex hull of `target`, if they are known."""
        return None

    # Decoding. Callers reach these through `Prediction`.

    @abstractmethod
    def predict(self, scores: Array) -> Array: ...

    @abstractmethod
    def output_map(self) -> Linear:
        """Return the map from the network's scores to those that users see."""

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        """Predict a class wherever its probability reaches the threshold."""
        raise InputError("A threshold is for two classes, or for labels of 0 and 1.")

    def explained(self, scores: NDArray) -> NDArray:
        """Return what contributions add up to, by row and output."""
        return self.output_map()(scores)


def target_places(names: Sequence[str], given: Sequence[str]) -> list[int]:
    """Return each target's place among as many given columns: by name, or else by position."""
    for key in str, name_key:
        own, theirs = [*map(key, names)], [*map(key, given)]
        if sorted(set(own)) == sorted(theirs):
            return list(map(theirs.index, own))
    if any(name != ours and name in own for name, ours in zip(theirs, own, strict=True)):
        text = f"Took {listing(given)} by position, as the targets {listing(names)}."
        warn(text, "targets by position", given)
    return list(range(len(given)))
