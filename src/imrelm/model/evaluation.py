"""Scores of predictions, as sums that merge across blocks of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.model.model import Model
from imrelm.model.targets import Classes, Values
from imrelm.tables.cells import Rows

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Tally:
    sums: dict[str, Any]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally({name: value + other.sums[name] for name, value in self.sums.items()})


def tally(model: Model, rows: Rows) -> Tally:
    targets, scores = model.targets, model.scores(rows.cells)
    sums: dict[str, Any] = {"rows": len(rows), "strange": model.encoder.count_strange(rows.cells)}
    if isinstance(targets, Values):
        error, y = targets.decode(scores) - rows.y, rows.y - targets.mean
        parts = {"squared": error**2, "absolute": np.abs(error), "y": y, "y_squared": y**2}
        parts["wild"] = targets.bounded(rows.y) != rows.y
        return Tally(sums | {name: part.sum(axis=0) for name, part in parts.items()})
    chances = model.probabilities(scores)
    if isinstance(targets, Classes):
        actual = targets.places(rows.y)  # A class that the model never saw lands in the last row.
        confusion = np.zeros((targets.width + 1, targets.width), dtype=np.int64)
        np.add.at(confusion, (actual, scores.argmax(axis=1)), 1)
        of_truth = chances[np.arange(len(rows)), actual][actual >= 0]
        return Tally(sums | {"confusion": confusion, "loss": _surprise(of_truth)})
    truth = targets.encode(rows.y) == 1
    right = (scores > 0.5) == truth
    loss = _surprise(np.where(truth, chances, 1 - chances))
    return Tally(sums | {"right": right.sum(0), "all_right": right.all(1).sum(), "loss": loss})


def _surprise(chances: NDArray) -> NDArray:
    return -np.log(np.maximum(chances, _LEAST_PROBABILITY)).sum(axis=0)


def metrics(model: Model, total: Tally) -> dict[str, Any]:
    targets, sums = model.targets, total.sums
    rows = sums["rows"]
    if isinstance(targets, Classes):
        known, unknown = sums["confusion"][:-1], int(sums["confusion"][-1].sum())
        sizes = known.sum(axis=1)
        recalls = [*(known.diagonal()[sizes > 0] / sizes[sizes > 0]), *[0.0] * (unknown > 0)]
        return {
            "rows": rows,
            "accuracy": float(np.trace(known) / rows),
            "balanced_accuracy": float(np.mean(recalls)),
            "log_loss": float(sums["loss"] / (rows - unknown)) if unknown < rows else np.nan,
            "classes": targets.classes.tolist(),
            "confusion": known.tolist(),
            "rows_of_unknown_class": unknown,
        }
    if isinstance(targets, Values):
        spread = sums["y_squared"] - sums["y"] ** 2 / rows
        spread = np.where(spread > 1e-12 * sums["y_squared"], spread, np.nan)
        each = {"rmse": np.sqrt(sums["squared"] / rows), "mae": sums["absolute"] / rows}
        each["r2"] = 1 - sums["squared"] / spread
        overall = {name: float(values.mean()) for name, values in each.items()}
    else:
        each = {"accuracy": sums["right"] / rows, "log_loss": sums["loss"] / rows}
        overall = {"accuracy": float(sums["all_right"] / rows)}
        overall["log_loss"] = float(each["log_loss"].mean())
    by_target = {
        target: {name: float(values[i]) for name, values in each.items()}
        for i, target in enumerate(targets.names)
    }
    return {"rows": rows, **overall, "targets": by_target}
