"""The task of telling, for each of several labels, whether a row has it (1) or lacks it (0)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.network.losses import Logistic
from imrelm.records import stored
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.labels import CLASS_METRICS, Labelling, bent, surprise
from imrelm.tasks.ranking import Curves, known_mean
from imrelm.tasks.task import Choice


@stored("multilabel")
class Multilabel(Labelling):
    dtype: str = "int64"

    name, _link = "multilabel", Logistic()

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

    def _logits(self, scores: Array, slopes: NDArray | None) -> Array:
        # Fitted on 0 and 1, the score of lacking a label is 1 less that of having it.
        return (
            scores if self.loss.linked else bent(scores, slopes) - bent(scores * -1.0 + 1.0, slopes)
        )

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        return (self.probabilities(scores, calibration) >= threshold).astype(self.dtype)

    def tally(self, y: NDArray, scores: NDArray, calibration: Calibration) -> dict[str, Any]:
        truth, chances = self.encode(y), self.probabilities(scores, calibration)
        right, loss = self.predict(scores) == truth, surprise(np.abs(1 - truth - chances))
        sums = {"right": right.sum(axis=0), "all_right": right.all(axis=1).sum()}
        return sums | {
            "loss": loss.sum(axis=0),
            "curves": Curves.of(truth, chances, np.ones(len(y))),
        }

    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]:
        each = {"accuracy": sums["right"] / sums["rows"], "log_loss": sums["loss"] / sums["rows"]}
        each |= sums["curves"].metrics()
        overall = {name: known_mean(values) for name, values in each.items()}
        overall["accuracy"] = float(sums["all_right"] / sums["rows"])
        return overall | {"targets": self.by_target(each)}

    def left_out_metrics(self, calibration: Calibration) -> dict[str, Any]:
        target, scores = calibration.outcomes.pairs()
        if not len(target):
            return {}
        found = self.metrics(self.tally(target, scores, calibration) | {"rows": len(target)})
        return {name: found[name] for name in CLASS_METRICS}

    def review(self, target: NDArray, scores: NDArray, calibration: Calibration) -> list[Choice]:
        each = zip(self.names, target.T, self.probabilities(scores, calibration).T, strict=True)
        return [
            Choice(name, ["0", "1"], actual.astype(int), np.column_stack([1 - chance, chance]), 1)
            for name, actual, chance in each
        ]
