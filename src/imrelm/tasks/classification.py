"""The tasks whose targets are classes or labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.checks import as_labels
from imrelm.data.encoding import warn_merged
from imrelm.data.spelling import category_key, group_spellings
from imrelm.errors import InputError, Remedy, listing
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.network.losses import Logistic, Loss, Softmax, SquaredError
from imrelm.records import stored
from imrelm.tasks.calibration import Calibration, TemperatureScaling
from imrelm.tasks.scoring import ClassScorer, MultilabelScorer
from imrelm.tasks.task import Task, unfitted

MAX_CLASSES = 1000  # Each is a column of every read-out. More are likely a quantity or a key.
_RARE_CLASS_ROWS = 30  # A subsample keeps so many of each class, at the cost of uneven weights.
# Beside such a first label, the second is the positive one. Otherwise the rarer is.
_SAYS_WHICH = re.compile(r"(0|-1)(\.0)?|false|n|no|negative")
_TRUTH_TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}


@dataclass(frozen=True)
class _Counts:
    """The number of rows and the total weight of each label."""

    rows: Counter
    weight: Counter

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.rows + other.rows, self.weight + other.weight)

    def __post_init__(self) -> None:
        if len(self.rows) > MAX_CLASSES:
            raise InputError(
                f"The target has more than {MAX_CLASSES:,} classes, which is the limit. "
                "If it is a quantity, fit a regression."
            )


class _Labelling(Task):
    """Targets of 0 and 1, with a link to probabilities."""

    _link: ClassVar[Loss]

    def with_loss(self, name: str, linked: bool) -> Self:
        if name != SquaredError.name:
            remedy = Remedy("Use a regressor.", "Pass --task regression.")
            raise InputError(f"The {name} loss is for quantities.", remedy)
        return replace(self, loss=self._link if linked else SquaredError())

    @property
    def calibrator(self) -> TemperatureScaling:
        # Residuals are from the scores themselves, as the temperature acts before the link.
        return TemperatureScaling(SquaredError(), self._link, self.loss.linked, self.labels is None)


@stored("classification")
class Classification(_Labelling):
    """Each row has one class, which a network learns one-hot."""

    classes: NDArray = unfitted()  # Before a fit, those that are known to come.
    class_weights: NDArray = unfitted()
    # Whether the user declared the target categorical, so that no spellings are merged.
    declared: bool = field(default=False, metadata={"saved": False})
    positive: int = 1  # Of two classes, the one that is looked for.

    name, kind, _link = "classification", "category", Softmax()

    @property
    def scorer(self) -> ClassScorer:
        return ClassScorer(self.classes.tolist(), self.positive, self.class_weights, self.places)

    def from_columns(self, columns: Sequence[NDArray]) -> tuple[NDArray, NDArray]:
        return columns[0], columns[0].astype(bool)

    def from_array(self, y: NDArray, first: int, gap_codes: Sequence[float]) -> NDArray:
        y = as_labels(y[:, 0], "y", first)
        if y.dtype.kind == "f" and (y != np.round(y)).any():
            raise InputError(
                "Unknown label type: continuous. A classifier takes classes, but y holds "
                f"{y[y != np.round(y)][0]}. Use a regressor for quantities."
            )
        return y

    def statistics(self, rows: Rows) -> _Counts:
        counts = Counter(labels := rows.y.tolist())
        places = {label: i for i, label in enumerate(counts)}
        totals = np.bincount(list(map(places.__getitem__, labels)), rows.weight)
        return _Counts(counts, Counter(dict(zip(counts, totals.tolist(), strict=True))))

    def with_classes(self, statistics: _Counts, from_text: bool) -> Self:
        if not from_text and len({isinstance(label, str) for label in statistics.rows}) > 1:
            raise InputError("Some labels so far are text, and others numbers. Convert them.")
        labels = self._spelt(statistics.rows) if from_text else np.array(sorted(statistics.rows))
        if self.width:
            new = labels[self.places(labels) < 0]
            labels = np.union1d(self.classes, new) if len(new) else np.unique(self.classes)
        if len(labels) > MAX_CLASSES:
            raise InputError(f"There are {len(labels):,} classes; the limit is {MAX_CLASSES:,}.")
        task = replace(self, classes=labels, class_weights=np.ones(len(labels)))
        words, totals = tuple(text.casefold() for text in task.outputs), task._totals(statistics)
        first = len(words) == 2 and not _SAYS_WHICH.fullmatch(words[0]) and totals[0] < totals[1]
        return replace(task, positive=0 if first else 1)

    def _spelt(self, counts: Counter) -> NDArray:
        """Return each class in its commonest spelling, with the type that a frame would give it."""
        spellings = group_spellings({str(text): n for text, n in counts.items()}, self.declared)
        if not self.width:
            warn_merged(self.names[0], spellings)
        labels = [texts[0] for texts in spellings]
        keys = set(map(category_key, labels))
        whole = all(re.fullmatch(r"-?(0|[1-9]\d{0,17})([.,]0)?", text) for text in labels)
        if whole and len(keys) == len(labels):
            return np.unique(list(map(int, keys)))
        return np.array([False, True]) if set(labels) == {"True", "False"} else np.unique(labels)

    def with_class_weight(self, asked: str | dict, statistics: _Counts) -> Self:
        weights, totals = np.ones(self.width), self._totals(statistics)
        if isinstance(asked, str):
            weights[totals > 0] = totals.sum() / (totals > 0).sum() / totals[totals > 0]
            return replace(self, class_weights=weights)
        labels = np.array(list(asked), dtype=object)
        known = (places := self.places(labels)) >= 0
        # A fold of a cross-validation may lack a class, so a stray key is wrong only beside a gap.
        if not known.all() and known.sum() < self.width:
            raise InputError(
                f"class_weight names {listing([str(label) for label in labels[~known]])}, but the "
                f"classes are {listing(self.outputs)}."
            )
        weights[places[known]] = np.array(list(asked.values()))[known]
        return replace(self, class_weights=weights)

    def _totals(self, statistics: _Counts) -> NDArray:
        places = self.places(np.array(list(statistics.weight), dtype=object))
        return np.bincount(places, list(statistics.weight.values()), self.width)

    def weigh(self, rows: Rows) -> NDArray:
        return self.class_weights[self._known_places(rows.y)]

    def least_inclusion(self, rows: Rows, statistics: _Counts, size: int) -> NDArray:
        share = rows.weight / self._totals(statistics)[self.places(rows.y)]
        return min(_RARE_CLASS_ROWS, size / self.width) * share

    def absent(self, statistics: _Counts) -> list[str]:
        return list(compress(self.outputs, self._totals(statistics) == 0))

    def check_learnable(self) -> None:
        if self.width < 2:
            raise InputError(
                f"The target has only one class, {self.classes.tolist()[0]!r}. "
                "A classifier needs at least two: check that the right column is the target."
            )

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def labels(self) -> NDArray:
        return self.classes

    @property
    def positive_class(self) -> Any:
        return self.classes.tolist()[self.positive] if self.width == 2 else None

    @cached_property
    def _places(self) -> dict[Any, int]:
        keys = {category_key(text): i for i, text in enumerate(self.outputs)}
        # Many tools write booleans as digits, and the reverse.
        for pair in {"0", "1"}, {"false", "true"}:
            if keys.keys() <= pair:
                keys |= {_TRUTH_TWINS[key]: place for key, place in keys.items()}
        return keys | {label: i for i, label in enumerate(self.classes.tolist())}

    def places(self, y: NDArray) -> NDArray:
        labels, places = y.tolist(), self._places
        known = {
            label: places[label] if label in places else places.get(category_key(str(label)), -1)
            for label in set(labels)
        }
        return np.fromiter(map(known.__getitem__, labels), np.intp, len(labels))

    def _known_places(self, y: NDArray) -> NDArray:
        places = self.places(y)
        if (places < 0).any():
            raise InputError(
                f"The class {y[places < 0].tolist()[0]!r} is not among the model's classes, "
                f"{listing(self.outputs)}. Correct the label, or fit again on rows that have it.",
                Remedy(python="partial_fit takes classes= in its first call."),
            )
        return places

    def encode(self, y: NDArray) -> NDArray:
        return (self._known_places(y)[:, None] == np.arange(self.width)).astype(np.float64)

    def corners(self, target_mean: NDArray) -> NDArray:
        return np.eye(self.width)[target_mean > 0]

    def predict(self, scores: Array) -> Array:
        xp = namespace(scores)
        return xp.take(self.classes, xp.argmax(scores, axis=1), axis=0)

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        if self.width != 2:
            return super().thresholded(scores, calibration, threshold)
        reached = self.calibrator.probabilities(scores, calibration)[:, self.positive] >= threshold
        return self.classes[np.where(reached, self.positive, 1 - self.positive)]

    def output_map(self) -> Linear:
        weights = np.array([[-1.0], [1.0]]) if self.width == 2 else np.eye(self.width)
        return Linear(weights, np.zeros(weights.shape[1]))


@stored("multilabel")
class Multilabel(_Labelling):
    """A row has (1) or lacks (0) each of several labels."""

    dtype: str = "int64"

    name, _link = "multilabel", Logistic()

    @property
    def scorer(self) -> MultilabelScorer:
        return MultilabelScorer(self.names, self.encode)

    @property
    def _even(self) -> float:
        """The score at which a label is as likely as not."""
        return 0.0 if self.loss.linked else 0.5

    def encode(self, y: NDArray) -> NDArray:
        if (wrong := (y != 0) & (y != 1)).any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"A classifier takes several targets only if each is 0 or 1, but "
                f"{self.names[column]!r} holds {y[row, column]}. Fit one model for each target."
            )
        return y.astype(np.float64)

    def predict(self, scores: Array) -> Array:
        xp, has = namespace(scores), scores > self._even
        return xp.take(np.array([0, 1], self.dtype), xp.astype(has, np.int64), axis=0)

    def output_map(self) -> Linear:
        return Linear(np.eye(self.width), np.full(self.width, -self._even))

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        return (self.calibrator.probabilities(scores, calibration) >= threshold).astype(self.dtype)
