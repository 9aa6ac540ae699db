"""The figures of a replay, by period and overall, for the command line and the page."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import counted
from imrelm.model.model import Model
from imrelm.report.verdict import MOST_OUTLYING, outlying, verdict
from imrelm.tasks.scoring import effective_rows, weight_sums
from imrelm.tasks.task import Task
from imrelm.workflow.replaying import Replay, Scored

_MOST_REASONS = 5
_LATEST_RESULTS = 100  # They get a verdict of their own, as a good year could hide a bad end.


def describe_replay(model: Model, replay: Replay) -> dict[str, Any]:
    """The errors are under "rmse", or "error_rate" for classes, alone and after a peer's name."""
    assert model.series
    scored, stamp = replay.scored, model.series.stamp
    statuses, reasons = Counter[tuple[float, str]](), Counter[tuple[str, str]]()
    for (period, status, reason), count in replay.rows.items():
        statuses[period, status] += count
        if reason:
            reasons[status, reason] += count

    def figures(starts: list[float]) -> dict[str, Any]:
        counts = {s: sum(statuses[at, s] for at in starts) for s in ("good", "suspect", "bad")}
        rows = sum(counts.values())
        shares = {status: count / rows for status, count in counts.items()}
        return {"rows": rows} | _scores(model.task, scored[np.isin(scored.period, starts)]) | shares

    starts = sorted({period for period, _ in statuses})
    return figures(starts) | {
        "skipped_rows": replay.skipped,
        "already_learnt": int(scored.learnt.sum()),
        "learnt": replay.learnt,
        "periods": [{"start": stamp(start)} | figures([start]) for start in starts],
        "reasons": [
            {"status": status, "reason": reason, "rows": count}
            for (status, reason), count in reasons.most_common(_MOST_REASONS)
        ],
        "verdict": _verdict(model, scored[~scored.learnt]),
    }


def period_table(description: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows to show, with the whole replay last."""
    name, form = ("rmse", ".4g") if "rmse" in description else ("error_rate", ".1%")
    columns = [
        ("rows", "Rows", ","),
        ("results", "Results", ","),
        (name, "RMSE" if name == "rmse" else "Error rate", form),
        (f"frozen_{name}", "Frozen model", form),
        (f"last_lab_{name}", "Last lab value", form),
        ("coverage", "In 90% interval", ".1%"),
        ("good", "Good rows", ".1%"),
    ]
    columns = [column for column in columns if column[0] in description]
    periods = description["periods"]
    starts = [str(period["start"]).removesuffix(".0") for period in periods]
    if all(start.endswith(" 00:00:00") for start in starts):
        starts = [start.split()[0] for start in starts]
    rows = [
        [start, *("-" if own[key] is None else format(own[key], spec) for key, _, spec in columns)]
        for start, own in zip([*starts, "All"], [*periods, description], strict=True)
    ]
    return ["From", *(title for _, title, _ in columns)], rows


def _scores(task: Task, scored: Scored) -> dict[str, Any]:
    name, y = "rmse" if task.has_intervals else "error_rate", scored.y
    known = (scored.last == scored.last).all(axis=tuple(range(1, y.ndim)))  # NaN equals nothing.
    scores = {
        "results": len(y),
        name: _error(task, scored.answer.prediction, scored),
        f"frozen_{name}": _error(task, scored.frozen, scored),
        f"last_lab_{name}": _error(task, scored.last[known], scored[known]),
    }
    if task.has_intervals:
        low, high = (end.reshape(y.shape) for end in (scored.answer.low, scored.answer.high))
        weight = scored.weight[:, None] * ~np.isnan(low)
        scores["coverage"] = _mean((low <= y) & (y <= high), weight)
    return scores


def _error(task: Task, predicted: NDArray, scored: Scored) -> float | None:
    """Return the RMSE over all targets, or the share of rows with a wrong class."""
    y, weight = scored.y, scored.weight
    if not task.has_intervals:
        return _mean(mistakes(task, predicted, y), weight)
    square = _mean(np.square(predicted.reshape(y.shape) - y).mean(axis=1), weight)
    return square and square**0.5


def _mean(values: NDArray, weight: NDArray) -> float | None:
    return float(np.average(values, weights=weight)) if weight.any() else None


def mistakes(task: Task, predicted: NDArray, y: NDArray) -> NDArray:
    """Mark the rows with a wrong class, or with any wrong label."""
    return task.places(predicted) != task.places(y) if y.ndim == 1 else (predicted != y).any(axis=1)


def _verdict(model: Model, scored: Scored) -> dict[str, Any]:
    """A broken tag needs mending, not a new fit, so bad rows count only if most rows are bad."""

    def judged(own: Scored) -> dict[str, Any]:
        wild = outlying(model, own.y)
        if left_out := int(wild.sum() * (wild.sum() <= MOST_OUTLYING * len(own))):
            own = own[~wild]
        bad = own.answer.status == "bad"
        kept = own if 2 * bad.sum() > len(own) else own[~bad]
        error = _error(model.task, kept.answer.prediction, kept) or 0.0
        effective = effective_rows(weight_sums(kept.weight))
        found = verdict(model, error, len(kept), updated=True, effective=effective)
        if len(kept) < len(own):
            found["text"] += f" That leaves out {counted(int(bad.sum()), 'result')} of bad rows."
        elif bad.any():
            found["text"] += " Most of those rows are bad, so first check the tags."
        if left_out:
            found["text"] += f" It leaves out {counted(left_out, 'outlying result')}."
        return found

    whole, latest = judged(scored), judged(scored[-_LATEST_RESULTS:])
    if latest["state"] == "fit again" != whole["state"]:
        return latest | {"text": f"{latest['text']} This speaks of the latest results alone."}
    if latest["state"] == "good" and whole["state"] == "fit again":
        whole["text"] += f" On the last {_LATEST_RESULTS} results alone, it is good again."
    return whole
