"""Each task's metrics, from sums that add across blocks of rows, so no table need fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.ranges import outside

CLASS_METRICS = "accuracy", "base_rate", "roc_auc", "average_precision", "log_loss"
_MOST_CHANCES = 400_000  # Bounds all curves' memory. Beyond it, neighbours count as ties.

Prediction = Any  # That of `model.prediction`, which builds on this package.


def weight_sums(weight: NDArray) -> dict[str, Any]:
    return {"rows": len(weight), "weight": weight.sum(), "weight_squared": weight @ weight}


def effective_rows(sums: dict[str, Any]) -> float:
    """Return Kish's effective sample size, from the total of `weight_sums`."""
    return float(sums["weight"] ** 2 / (sums["weight_squared"] or 1.0))


class Scorer(ABC):
    metric: ClassVar[str] = "accuracy"  # The main one.
    error_name: ClassVar[str] = "RMSE of the class scores"  # Of the error in a model's history.

    @abstractmethod
    def sums(self, y: NDArray, prediction: Prediction, weight: NDArray) -> dict[str, Any]: ...

    @abstractmethod
    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]:
        """Return all metrics, from the total of `sums` and of `weight_sums`."""

    @abstractmethod
    def left_out(self, target: NDArray, prediction: Prediction) -> dict[str, Any]:
        """Return the calibration set's metrics, if they say more than its error does."""


@dataclass(frozen=True)
class RegressionScorer(Scorer):
    names: tuple[str, ...]
    centre: NDArray  # Squares are summed about it, lest they cancel.
    bounds: tuple[NDArray, NDArray]  # Of predictions. Targets beyond them are counted.
    power: int = 0  # The variance grows as this power of the mean: 1 for Poisson, 2 for gamma.

    metric, error_name = "rmse", "RMSE"

    def sums(self, y: NDArray, prediction: Prediction, weight: NDArray) -> dict[str, Any]:
        predicted = prediction.values().reshape(y.shape)
        error, centred = predicted - y, y - self.centre
        parts = {"squared": error**2, "absolute": np.abs(error)}
        parts |= {"y": centred, "y_squared": centred**2, "error": error, "cross": error * centred}
        if self.power:
            parts["deviance"] = self._deviance(y, predicted)
        sums = {name: (part * weight[:, None]).sum(axis=0) for name, part in parts.items()}
        return sums | {"out_of_range": outside(y, *self.bounds).sum(axis=0)}

    def _deviance(self, y: NDArray, mean: NDArray) -> NDArray:
        """Return each row's unit deviance, or NaN for a target that the loss does not take."""
        if self.power == 1:
            return 2 * scipy.special.kl_div(np.where(y >= 0, y, np.nan), mean)
        return 2 * scipy.special.kl_div(1.0, np.where(y > 0, y, np.nan) / mean)

    def left_out(self, target: NDArray, prediction: Prediction) -> dict[str, Any]:
        if not self.power:
            return {}
        y = np.maximum(target * prediction.task.scale, 0.0)
        tally = prediction.tally(y, prediction.calibration.outcomes.weight)
        return {"deviance": self.metrics(tally)["deviance"]}

    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]:
        """The slope is that of the actual values on the predicted, so 1 needs no correction.

        RPD, the ratio of performance to deviation, is the target's deviation over the RMSE.
        """
        rows, squared = sums["weight"], sums["squared"]
        rmse, bias = np.sqrt(squared / rows), sums["error"] / rows
        # Centred sums of products: y with itself, y with the error, the prediction with itself.
        total = _above(sums["y_squared"] - sums["y"] ** 2 / rows, 1e-12 * sums["y_squared"])
        cross = sums["cross"] - bias * sums["y"]
        predicted = _above(total + 2 * cross + squared - rows * bias**2, 1e-12 * total)
        count = effective_rows(sums)
        rpd = np.sqrt(total / rows * count / max(count - 1, 1)) / _above(rmse, 0.0)
        each = {"rmse": rmse, "mae": sums["absolute"] / rows, "r2": 1 - squared / total}
        each |= {"bias": bias, "slope": (total + cross) / predicted, "rpd": rpd}
        if self.power:
            each["deviance"] = sums["deviance"] / rows
        overall = {name: float(values.mean()) for name, values in each.items()}
        return overall | _by_target(self.names, each)


@dataclass(frozen=True)
class Curve:
    """A histogram of one class's positive and negative rows, by predicted probability."""

    chances: NDArray  # Distinct, and rising.
    hits: NDArray  # The weight of the rows at each chance that have the class,
    misses: NDArray  # and that lack it.
    most: int

    @classmethod
    def of(cls, chances: NDArray, hits: NDArray, misses: NDArray, most: int) -> "Curve":
        chances, places = np.unique(chances, return_inverse=True)
        step = -(-len(chances) // most) or 1
        sums = (np.bincount(places // step, part) for part in (hits, misses))
        return cls(chances[::step], next(sums), next(sums), most)

    def __add__(self, other: "Curve") -> "Curve":
        hits, misses = np.append(self.hits, other.hits), np.append(self.misses, other.misses)
        return Curve.of(np.append(self.chances, other.chances), hits, misses, self.most)

    def precision_recall(self) -> tuple[NDArray, NDArray]:
        """Return both at each threshold, from the highest down."""
        hits, misses = np.cumsum(self.hits[::-1]), np.cumsum(self.misses[::-1])
        return hits / np.maximum(hits + misses, 1e-300), hits / (self.hits.sum() or np.nan)

    def metrics(self) -> dict[str, float]:
        hits, misses = float(self.hits.sum()), float(self.misses.sum())
        precision, recall = self.precision_recall()
        beaten = self.hits @ (np.cumsum(self.misses) - self.misses / 2)
        return {
            "base_rate": hits / (hits + misses or np.nan),
            "roc_auc": float(beaten) / (hits * misses or np.nan),
            "average_precision": precision @ np.diff(recall, prepend=0.0) if hits else np.nan,
        }


class Curves(tuple[Curve, ...]):
    """A curve for each column of 0/1 targets."""

    @classmethod
    def of(cls, target: NDArray, chances: NDArray, weight: NDArray) -> "Curves":
        most = max(_MOST_CHANCES // target.shape[1], 1000)
        columns = zip(chances.T, target.T, strict=True)
        return cls(Curve.of(own, weight * has, weight * (1 - has), most) for own, has in columns)

    def __add__(self, other: tuple) -> "Curves":
        return Curves(map(Curve.__add__, self, other))

    def metrics(self, left_out: bool = False) -> dict[str, NDArray]:
        """Return each curve's metrics. On `left_out` rows, a ranking below chance counts as none.

        Leaving rows out moves a fit away from their class. With no signal that is all that differs
        between the scores, so they rank backwards (Parker, Günter and Bedo, 2007). New rows do not.
        """
        each = [curve.metrics() for curve in self]
        for own in each:
            if left_out and own["roc_auc"] < 0.5:
                own.update(roc_auc=0.5, average_precision=own["base_rate"])
        return {name: np.array([own[name] for own in each]) for name in each[0]}


def known_mean(values: NDArray) -> float:
    """Average over the classes or labels for which the metric is defined."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


@dataclass(frozen=True)
class ClassScorer(Scorer):
    classes: list
    positive: int  # Of two classes, the place of the one that is looked for.
    class_weights: NDArray
    places: Callable[[NDArray], NDArray]  # Numbers the labels, with −1 for an unknown one.

    def sums(self, y: NDArray, prediction: Prediction, weight: NDArray) -> dict[str, Any]:
        actual, count, chances = self.places(y), len(self.classes), prediction.probabilities()
        row, predicted = actual % (count + 1), prediction.scores.argmax(axis=1)
        confusion = np.zeros((count + 1, count), np.int64)  # The last row is for unknown ones.
        np.add.at(confusion, (row, predicted), 1)
        sizes = np.bincount(row, weight, count + 1)
        right = np.bincount(row, weight * (actual == predicted), count + 1)
        has = actual[:, None] == range(count)
        loss = weight[actual >= 0] @ _log_loss(chances[has])
        sums = {"confusion": confusion, "sizes": sizes, "right": right}
        return sums | {"loss": loss, "curves": Curves.of(has, chances, weight)}

    def metrics(self, sums: dict[str, Any], left_out: bool = False) -> dict[str, Any]:
        """The confusion matrix counts rows, whatever their weights."""
        each = sums["curves"].metrics(left_out)
        sizes, right = sums["sizes"], sums["right"]
        recalls, learnt = right[sizes > 0] / sizes[sizes > 0], sizes[:-1].sum()
        if len(self.classes) == 2:
            ranks = {name: float(values[self.positive]) for name, values in each.items()}
            ranks["positive_class"] = self.classes[self.positive]
        else:
            ranks = {name: known_mean(values) for name, values in each.items()}
            ranks["base_rate"] = float(each["base_rate"].max())
        return {
            "accuracy": float(right.sum() / sizes.sum()),
            "balanced_accuracy": float(np.mean(recalls)),
            "log_loss": float(sums["loss"] / learnt) if learnt else np.nan,
            **ranks,
            "classes": self.classes,
            "confusion": sums["confusion"][:-1].tolist(),
            "rows_of_unknown_class": int(sums["confusion"][-1].sum()),
        }

    def left_out(self, target: NDArray, prediction: Prediction) -> dict[str, Any]:
        actual, weight = target.argmax(axis=1), prediction.calibration.outcomes.weight
        # Class weights steer the fit, but the user's rows come at their own rates.
        weight = weight / np.maximum(self.class_weights[actual], 1e-100)
        y = np.array(self.classes, object)[actual]
        found = self.metrics(self.sums(y, prediction, weight), left_out=True)
        return {name: found[name] for name in (*CLASS_METRICS, "positive_class") if name in found}


@dataclass(frozen=True)
class MultilabelScorer(Scorer):
    """The overall accuracy is the subset accuracy: a row is right only if all its labels are."""

    names: tuple[str, ...]
    encode: Callable[[NDArray], NDArray]  # Refuses all but 0 and 1.

    def sums(self, y: NDArray, prediction: Prediction, weight: NDArray) -> dict[str, Any]:
        truth, chances = self.encode(y), prediction.probabilities()
        right, loss = prediction.values() == truth, _log_loss(np.abs(1 - truth - chances))
        sums = {"right": weight @ right, "all_right": weight @ right.all(axis=1)}
        return sums | {"loss": weight @ loss, "curves": Curves.of(truth, chances, weight)}

    def metrics(self, sums: dict[str, Any], left_out: bool = False) -> dict[str, Any]:
        total, ranks = sums["weight"], sums["curves"].metrics(left_out)
        each = {"accuracy": sums["right"] / total, "log_loss": sums["loss"] / total} | ranks
        overall = {name: known_mean(values) for name, values in each.items()}
        overall["accuracy"] = float(sums["all_right"] / total)
        return overall | _by_target(self.names, each)

    def left_out(self, target: NDArray, prediction: Prediction) -> dict[str, Any]:
        sums = prediction.tally(target, prediction.calibration.outcomes.weight)
        found = self.metrics(sums, left_out=True)
        return {name: found[name] for name in CLASS_METRICS}


def _by_target(names: Sequence[str], each: dict[str, NDArray]) -> dict[str, Any]:
    rows = ({metric: float(own[i]) for metric, own in each.items()} for i in range(len(names)))
    return {"targets": dict(zip(names, rows, strict=True))}


def _above(values: NDArray, least: NDArray | float) -> NDArray:
    """Make NaN of a divisor that is only rounding error."""
    return np.where(values > least, values, np.nan)


def _log_loss(chances: NDArray) -> NDArray:
    return -np.log(np.maximum(chances, 1e-15))
