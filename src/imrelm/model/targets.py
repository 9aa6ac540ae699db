"""Between the user's targets and the columns that a network learns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.tables.table import category_key, listing

Task = Literal["regression", "classification", "multilabel"]

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Values:
    """Regression targets, which are learnt standardised."""

    names: tuple[str, ...]
    flat: bool  # Whether y came as a vector.
    mean: NDArray
    scale: NDArray
    low: NDArray
    high: NDArray

    task: ClassVar[Task] = "regression"

    @property
    def width(self) -> int:
        return len(self.mean)

    def encode(self, y: NDArray) -> NDArray:
        return (y - self.mean) / self.scale

    def decode(self, scores: Array) -> Array:
        """Return values in the user's units."""
        return self.bounded(scores * self.scale + self.mean)

    def bounded(self, values: Array) -> Array:
        """Keep values no further from the range seen than it is wide."""
        xp, span = namespace(values), self.high - self.low
        return xp.minimum(xp.maximum(values, self.low - span), self.high + span)

    def predict(self, scores: NDArray) -> NDArray:
        values = self.decode(scores)
        return values[:, 0] if self.flat else values

    def output_map(self) -> Linear:
        """Return the map from the network's scores to those that users see."""
        return Linear(np.diag(self.scale), self.mean)

    def widened(self, y: NDArray) -> "Values":
        low, high = np.minimum(self.low, y.min(axis=0)), np.maximum(self.high, y.max(axis=0))
        return replace(self, low=low, high=high)


@dataclass(frozen=True)
class Classes:
    """One label for each row, learnt as a 0 or 1 column for each class."""

    names: tuple[str, ...]
    classes: NDArray
    class_weights: NDArray

    task: ClassVar[Task] = "classification"

    @property
    def width(self) -> int:
        return len(self.classes)

    @cached_property
    def _places(self) -> dict[Any, int]:
        labels = self.classes.tolist()
        keys = {category_key(str(label)): i for i, label in enumerate(labels)}
        return keys | {label: i for i, label in enumerate(labels)}

    def places(self, y: NDArray) -> NDArray:
        """Return each label's place among the classes, or −1. Another spelling counts too."""
        labels, places = y.tolist(), self._places
        known = {
            label: places[label] if label in places else places.get(category_key(str(label)), -1)
            for label in set(labels)
        }
        return np.fromiter(map(known.__getitem__, labels), np.intp, len(labels))

    def known_places(self, y: NDArray) -> NDArray:
        places = self.places(y)
        if (places < 0).any():
            raise InputError(
                f"The class {y[places < 0].tolist()[0]!r} is not among the model's classes, "
                f"{listing([str(label) for label in self.classes])}. Correct the label, or fit "
                "again on rows that include it (partial_fit takes classes= in its first call)."
            )
        return places

    def encode(self, y: NDArray) -> NDArray:
        columns = np.zeros((len(y), self.width))
        columns[np.arange(len(y)), self.known_places(y)] = 1.0
        return columns

    def predict(self, scores: NDArray) -> NDArray:
        return self.classes[scores.argmax(axis=1)]

    def output_map(self) -> Linear:
        weights = np.array([[-1.0], [1.0]]) if self.width == 2 else np.eye(self.width)
        return Linear(weights, np.zeros(weights.shape[1]))


@dataclass(frozen=True)
class Tags:
    """Several labels, each of which a row has (1) or lacks (0)."""

    names: tuple[str, ...]
    dtype: str

    task: ClassVar[Task] = "multilabel"

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, y: NDArray) -> NDArray:
        wrong = (y != 0) & (y != 1)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"A classifier takes several targets only if each is 0 or 1, but "
                f"{self.names[column]!r} holds {y[row, column]}. Fit one model for each target."
            )
        return y.astype(np.float64)

    def predict(self, scores: NDArray) -> NDArray:
        return (scores > 0.5).astype(self.dtype)

    def output_map(self) -> Linear:
        return Linear(np.eye(self.width), np.full(self.width, -0.5))


Targets = Values | Classes | Tags
