"""Is a model still good? Its error on new rows, beside the error that its fit claimed."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.ranges import outside
from imrelm.errors import counted
from imrelm.model.model import Model
from imrelm.tasks.scoring import RegressionScorer, effective_rows, weight_sums

_TOLERANCE = 1.25  # Times the claimed error. Less would call for a new fit at every slight drift.
_SLACK = 0.02  # Added for classes, or a claim of no mistakes could never be met.
_CONFIDENCE = 0.95  # That the error is beyond the tolerance, before a new fit is advised.
_LEAST_ROWS = 10  # Fewer can show a gross failure, but not that all is well.
MOST_OUTLYING = 0.1  # A greater share of outlying targets is a new level, not slips of the pen.


def outlying(model: Model, y: NDArray) -> NDArray:
    """Mark the targets far outside the training range. One typo must not condemn a model."""
    if isinstance(scorer := model.task.scorer, RegressionScorer):
        return np.any(outside(y, *scorer.bounds), axis=1)
    return np.zeros(len(y), bool)


def claimed_error(model: Model) -> float | None:
    """Return the fit's RMSE or error rate. Updates do not move it, lest they hide a decline."""
    if model.task.has_intervals:
        return float(model.history[model.n_layers - 1]["error"])
    if len(model.log) > 1 and model.log[0]["kind"] == "fit":
        return model.log[0]["error"]
    target, prediction = model.remembered()
    if len(target):
        return 1 - model.task.scorer.left_out(target, prediction)["accuracy"]
    return model.log[0]["error"] if model.log else None


def verdict(
    model: Model, error: float, rows: int, updated: bool = False, effective: float | None = None
) -> dict[str, Any]:
    """Judge the RMSE or the error rate on some rows that the model had not learnt.

    As in the claim, the squared errors of several targets are pooled. Weighted rows count as
    their `effective` number, as a few heavy rows are less evidence than many that count alike.

    The `state` is "good", "fit again", or "unclear" if the rows are too few to tell. If the model
    was `updated` as the rows came, an update is no remedy.
    """
    claimed, quantities = claimed_error(model), model.task.has_intervals
    effective = rows if effective is None else effective
    found = {"error": error if rows else None, "claimed": claimed, "rows": rows}
    if not effective or claimed is None:
        why = "the model file holds no error to compare with"
        why = why if effective else "no result is new to it"
        return found | {"state": "unclear", "text": f"Cannot tell if the model is good: {why}."}
    name, form = ("RMSE", ".4g") if quantities else ("error rate", ".1%")
    facts = f"{name} {error:{form}} on {counted(rows, 'row')}, and the fit claimed {claimed:{form}}"
    limit = _TOLERANCE * claimed + _SLACK * (not quantities)
    if error > limit * _noise(model, error, claimed, effective):
        remedy = "" if updated else ", unless an update brings the error back"
        state, text = "fit again", f"No longer good: {facts}. Fit it again on recent rows{remedy}."
    elif error > limit or effective < _LEAST_ROWS:
        state, text = "unclear", f"Too few rows to tell: {facts}. Check again with more."
    else:
        state, text = "good", f"Still good: {facts}."
    return found | {"state": state, "text": text}


def _noise(model: Model, error: float, claimed: float, rows: float) -> float:
    """Return how many times the claim the error may be by chance, as both come from samples.

    It is an F-test, of two variances or of two Poisson rates. Heavy tails make a variance less
    certain, so they lower its degrees of freedom (Shoemaker, 2003).
    """
    residual = model.calibration.outcomes.residual
    claimed_on = effective_rows(weight_sums(model.calibration.outcomes.weight)) or model.rows
    counts = np.array([rows, claimed_on], float)
    if not model.task.has_intervals:
        return float(scipy.special.fdtri(*(2 * counts * [error, claimed] + 1), _CONFIDENCE))
    squares = np.square(residual, dtype=float)
    kurtosis = np.square(squares).mean() / squares.mean() ** 2 if squares.any() else 3.0
    # One wild residual in the fit must not excuse any error at all.
    freedom = 2 * counts / (np.clip(kurtosis, 3.0, 9.0) - 1)
    return float(np.sqrt(scipy.special.fdtri(*np.maximum(freedom, 1), _CONFIDENCE)))
