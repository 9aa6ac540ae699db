"""What is predicted. All that differs between regression, classes and labels is behind `Task`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.checks import as_numbers
from imrelm.data.ranges import Ranges
from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, listing, warn
from imrelm.linalg.arrays import Array
from imrelm.network.layers import Linear
from imrelm.network.losses import Loss, SquaredError
from imrelm.tasks.calibration import Calibration, Outcomes


class Quantity(NamedTuple):
    """One target beside its predictions."""

    name: str
    actual: NDArray
    predicted: NDArray


class Choice(NamedTuple):
    """One target's labels, each row's place among them, and the chances that were given."""

    name: str
    labels: list[str]
    actual: NDArray
    chances: NDArray
    positive: int | None  # Of two classes, the one that is looked for.


def unfitted() -> Any:
    return field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Task(ABC):
    """`y` is the targets as the user gives them, and `target` as a network learns them."""

    names: tuple[str, ...]
    loss: Loss = field(default_factory=SquaredError, kw_only=True)

    name: ClassVar[str]
    estimator_type: ClassVar[str]
    metric: ClassVar[str]  # The one that `score` gives.
    error_name: ClassVar[str]
    kind: ClassVar[Kind] = "number"  # How a table's target columns are read.
    has_intervals: ClassVar[bool] = False

    def arranged(self, given: Sequence[str]) -> list[int]:
        """Return each target's place among as many columns: by name, or else by position."""
        for key in str, name_key:
            own, theirs = [*map(key, self.names)], [*map(key, given)]
            if sorted(set(own)) == sorted(theirs):
                return list(map(theirs.index, own))
        if any(name != ours and name in own for name, ours in zip(theirs, own, strict=True)):
            warn(f"Took {listing(given)} by position, as the targets {listing(self.names)}.")
        return list(range(len(given)))

    def from_columns(self, columns: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
        """Return y from a table's columns, and which rows have it."""
        y = np.column_stack(columns)
        return y, ~np.isnan(y).any(axis=1)

    def from_array(self, y: NDArray, first: int, gap_codes: Sequence[float]) -> NDArray:
        """Check a matrix from Python, whose rows count from `first`."""
        return as_numbers(y, "y", first)

    # Fitting the task itself, in the order that `training.survey` does.

    def census(self, rows: Rows) -> Any:
        """Return what must be known of all the targets, as something that adds up."""
        return Ranges.of(rows.y)

    @abstractmethod
    def with_loss(self, name: str, linked: bool) -> Self:
        """Take the loss asked for. A method that is not `linked` has only squared error."""

    def with_classes(self, census: Any, from_text: bool) -> Self:
        return self

    def with_class_weight(self, asked: str | dict, census: Any) -> Self:
        raise InputError("class_weight needs one label for each row. Use sample weights.")

    def weigh(self, rows: Rows) -> NDArray:
        """Return the factor that class weights put on each row."""
        return np.ones(len(rows))

    def least_chance(self, rows: Rows, census: Any, size: int) -> NDArray | float:
        """Return each row's least chance to be in a subsample of this size."""
        return 0.0

    def with_scale(self, census: Any, y: NDArray, weights: NDArray) -> Self:
        return self

    def absent(self, census: Any) -> list[str]:
        """Return the classes that no row has."""
        return []

    def check_learnable(self) -> None:
        """Refuse targets that only a stream's first rows may have."""
        return

    def quantities(self, y: NDArray) -> NDArray:
        """Return the columns of y that are measured, and so can be wild."""
        return np.empty((len(y), 0))

    @property
    def extent(self) -> NDArray:
        """The least and the greatest value that each of those columns has had."""
        return np.empty((2, 0))

    def widened(self, census: Any) -> Self:
        """Take in the targets of an update."""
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
        """Return rows of `target` between which all others lie, if they are known."""
        return None

    # Answers. Callers reach these through `Prediction`.

    @abstractmethod
    def predict(self, scores: Array) -> Array: ...

    @abstractmethod
    def output_map(self) -> Linear:
        """Return the map from the network's scores to those that users see."""

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        raise InputError("--proba is for classifiers. A regression model has --interval.")

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        """Predict a class wherever its chance reaches the threshold."""
        raise InputError("--threshold is for two classes, or for labels of 0 and 1.")

    def shifted(self, scores: Array, offset: Array) -> Array:
        """Return the predictions, moved by errors in the units of `target`."""
        raise NotImplementedError

    @abstractmethod
    def explained(self, scores: NDArray) -> NDArray:
        """Return what contributions add up to, by row and output."""

    def residual(self, target: NDArray, scores: NDArray) -> NDArray:
        """Return what a calibration remembers of some rows' scores."""
        return target - scores

    def remembered(self, outcomes: Outcomes) -> tuple[NDArray, NDArray]:
        """Return those rows' targets and scores again."""
        return outcomes.pairs()

    def calibrated(self, outcomes: Outcomes) -> Calibration:
        return Calibration(outcomes)

    def tuned(self, calibration: Calibration) -> Calibration:
        return calibration

    # Judging.

    @abstractmethod
    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float: ...

    @abstractmethod
    def tally(self, y: NDArray, scores: NDArray, calibration: Calibration) -> dict[str, Any]:
        """Return sums over these rows, for `metrics`."""

    @abstractmethod
    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]: ...

    @abstractmethod
    def review(
        self, target: NDArray, scores: NDArray, calibration: Calibration
    ) -> Sequence[Quantity | Choice]:
        """Return each target beside its predictions, to be drawn."""

    def left_out_metrics(self, calibration: Calibration) -> dict[str, Any]:
        """Return the metrics of the remembered rows, if they say more than their error does."""
        return {}

    def by_target(self, each: dict[str, NDArray]) -> dict[str, dict[str, float]]:
        return {
            target: {metric: float(values[i]) for metric, values in each.items()}
            for i, target in enumerate(self.names)
        }
