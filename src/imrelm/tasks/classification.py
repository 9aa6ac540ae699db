"""The task of giving each row one class, learnt as a 0 or 1 column for each class."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.checks import as_labels
from imrelm.data.review import warn_merged
from imrelm.data.spelling import category_key, group_spellings
from imrelm.errors import InputError, listing
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.network.losses import Softmax
from imrelm.records import stored
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.labels import CLASS_METRICS, Labelling, bent, surprise
from imrelm.tasks.ranking import Curves, known_mean
from imrelm.tasks.task import Choice, unfitted

MAX_CLASSES = 1000
_RARE_CLASS_ROWS = 30
# Beside such a first label, the second is the positive one. Otherwise the rarer is.
_SAYS_WHICH = re.compile(r"(0|-1)(\.0)?|false|n|no|negative")
_TRUTH_TWINS = {"0": "false", "1": "true", "false": "0", "true": "1"}


@dataclass(frozen=True)
class _Counts:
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


@stored("classification")
class Classification(Labelling):
    classes: NDArray = unfitted()  # Before a fit, those that are known to come.
    class_weights: NDArray = unfitted()
    # Whether the user declared the target categorical, so that no spellings are merged.
    declared: bool = field(default=False, metadata={"saved": False})
    positive: int = 1  # Of two classes, the one that is looked for.

    name, kind, _link = "classification", "category", Softmax()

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

    def census(self, rows: Rows) -> _Counts:
        counts = Counter(labels := rows.y.tolist())
        places = {label: i for i, label in enumerate(counts)}
        totals = np.bincount(list(map(places.__getitem__, labels)), rows.weight)
        return _Counts(counts, Counter(dict(zip(counts, totals.tolist(), strict=True))))

    def with_classes(self, census: _Counts, from_text: bool) -> Self:
        if not from_text and len({isinstance(label, str) for label in census.rows}) > 1:
            raise InputError("Some labels so far are text, and others numbers. Convert them.")
        labels = self._spelt(census.rows) if from_text else np.array(sorted(census.rows))
        if self.width:
            new = labels[self.places(labels) < 0]
            labels = np.union1d(self.classes, new) if len(new) else np.unique(self.classes)
        if len(labels) > MAX_CLASSES:
            raise InputError(f"There are {len(labels):,} classes; the limit is {MAX_CLASSES:,}.")
        task = replace(self, classes=labels, class_weights=np.ones(len(labels)))
        words, totals = tuple(text.casefold() for text in task._texts), task._totals(census)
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

    def with_class_weight(self, asked: str | dict, census: _Counts) -> Self:
        weights, totals = np.ones(self.width), self._totals(census)
        if isinstance(asked, str):
            weights[totals > 0] = totals.sum() / (totals > 0).sum() / totals[totals > 0]
            return replace(self, class_weights=weights)
        labels = np.array(list(asked), dtype=object)
        known = (places := self.places(labels)) >= 0
        # A fold of a cross-validation may lack a class, so a stray key is wrong only beside a gap.
        if not known.all() and known.sum() < self.width:
            raise InputError(
                f"class_weight names {listing([str(label) for label in labels[~known]])}, but the "
                f"classes are {listing(self._texts)}."
            )
        weights[places[known]] = np.array(list(asked.values()))[known]
        return replace(self, class_weights=weights)

    def _totals(self, census: _Counts) -> NDArray:
        places = self.places(np.array(list(census.weight), dtype=object))
        return np.bincount(places, list(census.weight.values()), self.width)

    def weigh(self, rows: Rows) -> NDArray:
        return self.class_weights[self._known_places(rows.y)]

    def least_chance(self, rows: Rows, census: _Counts, size: int) -> NDArray:
        share = rows.weight / self._totals(census)[self.places(rows.y)]
        return min(_RARE_CLASS_ROWS, size / self.width) * share

    def absent(self, census: _Counts) -> list[str]:
        return list(compress(self._texts, self._totals(census) == 0))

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

    @property
    def _texts(self) -> list[str]:
        return [str(label) for label in self.classes.tolist()]

    @cached_property
    def _places(self) -> dict[Any, int]:
        keys = {category_key(text): i for i, text in enumerate(self._texts)}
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
                f"{listing(self._texts)}. Correct the label, or fit again on rows that include it "
                "(partial_fit takes classes= in its first call)."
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
        reached = self.probabilities(scores, calibration)[:, self.positive] >= threshold
        return self.classes[np.where(reached, self.positive, 1 - self.positive)]

    def output_map(self) -> Linear:
        weights = np.array([[-1.0], [1.0]]) if self.width == 2 else np.eye(self.width)
        return Linear(weights, np.zeros(weights.shape[1]))

    def _logits(self, scores: Array, slopes: NDArray | None) -> Array:
        return bent(scores, slopes)

    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float:
        return super().score(self.places(y), self.places(predicted), weight)

    def tally(self, y: NDArray, scores: NDArray, calibration: Calibration) -> dict[str, Any]:
        return self._sums(self.places(y), scores, calibration, np.ones(len(y), np.int64))

    def _sums(
        self, actual: NDArray, scores: NDArray, calibration: Calibration, weight: NDArray
    ) -> dict[str, Any]:
        # A class that the model never saw is −1, which lands in the last row.
        confusion = np.zeros((self.width + 1, self.width), weight.dtype)
        np.add.at(confusion, (actual, scores.argmax(axis=1)), weight)
        chances, has = self.probabilities(scores, calibration), actual[:, None] == range(self.width)
        loss = weight[actual >= 0] @ surprise(chances[has])
        return {"confusion": confusion, "loss": loss, "curves": Curves.of(has, chances, weight)}

    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]:
        known, unknown = sums["confusion"][:-1], int(sums["confusion"][-1].sum())
        sizes, each = known.sum(axis=1), sums["curves"].metrics()
        recalls = [*(known.diagonal()[sizes > 0] / sizes[sizes > 0]), *[0.0] * (unknown > 0)]
        if self.width == 2:
            ranks = {name: float(values[self.positive]) for name, values in each.items()}
            ranks["positive_class"] = self.positive_class
        else:
            ranks = {name: known_mean(values) for name, values in each.items()}
            ranks["base_rate"] = float(each["base_rate"].max())
        return {
            "accuracy": float(np.trace(known) / sums["confusion"].sum()),
            "balanced_accuracy": float(np.mean(recalls)),
            "log_loss": float(sums["loss"] / sizes.sum()) if sizes.any() else np.nan,
            **ranks,
            "classes": self.classes.tolist(),
            "confusion": known.tolist(),
            "rows_of_unknown_class": unknown,
        }

    def left_out_metrics(self, calibration: Calibration) -> dict[str, Any]:
        target, scores = calibration.outcomes.pairs()
        if not len(actual := target.argmax(axis=1)):
            return {}
        # Class weights steer the fit, but the user's rows come at their own rates.
        weight = calibration.outcomes.weight / np.maximum(self.class_weights[actual], 1e-100)
        found = self.metrics(self._sums(actual, scores, calibration, weight))
        return {name: found[name] for name in (*CLASS_METRICS, "positive_class") if name in found}

    def review(self, target: NDArray, scores: NDArray, calibration: Calibration) -> list[Choice]:
        chances = self.probabilities(scores, calibration)
        positive = self.positive if self.width == 2 else None
        return [Choice(self.names[0], self._texts, target.argmax(axis=1), chances, positive)]
