"""A model's log: one entry for its fit, and one for each of its latest updates."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.model.model import Model

_MOST_ENTRIES = 200  # Over half a year of a live sensor, in under 100 kB.
_LIVE_RESULTS = 100  # Without dates, a live sensor starts a new entry after so many.


def entry(
    model: Model, kind: str, learnt: int, refused: int, errors: NDArray, times: NDArray | None
) -> dict[str, Any]:
    """Describe a fit or an update, from the `errors` that were made before its rows were learnt.

    Those are predictions less targets or, for classes, 1 for each wrong one.
    """
    period: list[Any] = [None, None]
    if model.series and times is not None and len(times):
        period = [model.series.stamp(time) for time in (times.min(), times.max())]
    error = bias = None
    if errors.size and model.task.has_intervals:
        unit = float(np.abs(errors).max()) or 1.0  # Squares of the raw values could overflow.
        error, bias = unit * float(np.sqrt(np.square(errors / unit).mean())), float(errors.mean())
    elif errors.size:
        error = float(errors.mean())
    return {
        "kind": kind,
        "when": datetime.now(UTC).isoformat(" ", "seconds"),
        "first": period[0],
        "last": period[1],
        "learnt": int(learnt),
        "refused": int(refused),
        "error": error,
        "bias": bias,
    }


def latest_errors(model: Model, count: int) -> NDArray:
    """Return the errors on the last rows of the calibration set, in the form that `entry` takes."""
    outcomes, task = model.calibration.outcomes, model.task
    outcomes = outcomes[max(len(outcomes) - count, 0) :]
    if task.has_intervals:
        return -outcomes.residual * task.scaling[1]
    target, scores = task.calibrator.remembered(outcomes)
    wrong = task.predict(scores) != task.predict(2 * target - 1)
    return wrong if wrong.ndim == 1 else wrong.any(axis=1)


def logged(model: Model, new: dict[str, Any]) -> Model:
    """Add an entry. A live sensor's results of one day share theirs."""
    log = model.log
    if log and log[-1]["kind"] == new["kind"] == "live" and _same_period(log[-1], new):
        log, new = log[:-1], _merged(log[-1], new)
    first = log[:1] if log and log[0]["kind"] == "fit" else ()
    return replace(model, log=(*first, *(*log[len(first) :], new)[len(first) - _MOST_ENTRIES :]))


def _same_period(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if isinstance(old["last"], str) and isinstance(new["first"], str):
        return old["last"][:10] == new["first"][:10]
    return old["learnt"] + old["refused"] < _LIVE_RESULTS


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    both = new | {key: old[key] + new[key] for key in ("learnt", "refused")}
    if old["first"] is not None:
        both |= {"first": min(old["first"], new["first"]), "last": max(old["last"], new["last"])}
    for key, power in (
        ("error", 2 if (old["bias"], new["bias"]) != (None, None) else 1),
        ("bias", 1),
    ):
        parts = [(own[key], own["learnt"]) for own in (old, new) if own[key] is not None]
        if parts:
            values, counts = np.transpose(parts)
            both[key] = float(np.average(values**power, weights=counts) ** (1 / power))
    return both
