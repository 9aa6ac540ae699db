"""A model's log: one entry for its fit, and one for each of its latest updates."""

import math
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.model.model import Model

_MOST_ENTRIES = 200  # Over half a year of a live sensor, in under 100 kB.
_LIVE_RESULTS = 100  # Without dates, a live sensor starts a new entry after so many.


def logged(
    model: Model, kind: str, learnt: int, refused: int, errors: NDArray, times: NDArray | None
) -> Model:
    """Add an entry, from the `errors` that were made before its rows were learnt.

    Those are predictions less targets or, for classes, 1 for each wrong one.
    """
    first = last = error = bias = None
    if model.series and times is not None:
        first, last = model.series.stamp(times.min()), model.series.stamp(times.max())
    if errors.size and model.task.has_intervals:  # Unlike squares, hypot cannot overflow.
        error, bias = math.hypot(*errors.flat) / errors.size**0.5, float(errors.mean())
    elif errors.size:
        error = float(errors.mean())
    when = datetime.now(UTC).isoformat(" ", "seconds")
    new: dict[str, Any] = {"kind": kind, "when": when, "first": first, "last": last}
    new |= {"learnt": int(learnt), "refused": int(refused), "error": error, "bias": bias}
    log = list(model.log)
    if log and log[-1]["kind"] == kind == "live" and _same_period(log[-1], new):
        new = _merged(log.pop(), new, model.task.has_intervals)
    if len(log) == _MOST_ENTRIES:
        del log[1 if log[0]["kind"] == "fit" else 0]
    return replace(model, log=(*log, new))


def latest_errors(model: Model, count: int) -> NDArray:
    """Return the errors on the last rows of the calibration set, in the form that the log takes."""
    outcomes, task = model.calibration.outcomes, model.task
    outcomes = outcomes[max(len(outcomes) - count, 0) :]
    if task.has_intervals:
        return -outcomes.residual * task.scaling[1]
    target, scores = task.calibrator.remembered(outcomes)
    wrong = task.predict(scores) != task.predict(2 * target - 1)
    return wrong if wrong.ndim == 1 else wrong.any(axis=1)


def _same_period(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """A live sensor's results of one day share an entry."""
    if isinstance(new["first"], str):
        return old["last"][:10] == new["first"][:10]
    return old["learnt"] + old["refused"] < _LIVE_RESULTS


def _merged(old: dict[str, Any], new: dict[str, Any], is_rmse: bool) -> dict[str, Any]:
    both = new | {key: old[key] + new[key] for key in ("learnt", "refused")}
    if old["first"] is not None:
        both |= {"first": min(old["first"], new["first"]), "last": max(old["last"], new["last"])}
    for key, power in ("error", 2 if is_rmse else 1), ("bias", 1):
        if parts := [(own[key], own["learnt"]) for own in (old, new) if own[key] is not None]:
            values, counts = np.transpose(parts)
            both[key] = float(np.average(values**power, weights=counts) ** (1 / power))
    return both
