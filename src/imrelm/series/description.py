"""Describes a soft sensor for `inspect` and the report: its lags, and which of them matter."""

from typing import Any

import numpy as np

from imrelm.errors import counted
from imrelm.series.timing import Series

MOST_SHOWN = 12  # Lags to list. More would bury those that matter.


def describe_series(series: Series) -> dict[str, Any]:
    """Ages are in steps, or for earlier lab results in results. `step` is in seconds for dates."""
    own = [(place, 0, 0) for place in range(len(series.schema.names))]
    shares = np.zeros(len(series.owners)) if series.shares is None else series.shares
    delays = [
        {"column": series.names[place], "delay": series.age(place, near, far)}
        | {"from": near, "to": far, "importance": share}
        for (place, near, far), share in zip(own + series.derived, shares.tolist(), strict=True)
        if share and series.looks_back
    ]
    return {
        "time": series.timing.time,
        "group": series.timing.group,
        "hold": list(series.timing.hold),
        "step": series.step / 1000 if series.dated else series.step,
        "lags": series.max_lag,
        "lab_delay": series.timing.lab_delay,
        "history": history_line(series),
        "delays": sorted(delays, key=lambda delay: -delay["importance"]),
    }


def history_line(series: Series) -> str:
    """Word what a row needs before it."""
    parts = [f"the last {series.duration(series.max_lag)}"] if series.max_lag else []
    if series.max_lag and series.dated:
        parts[0] += f" ({counted(series.max_lag, 'step')})"
    if series.targets:
        count = 1 + max(series.result_windows, default=0)
        results = "the last result" if count == 1 else f"the last {count} results"
        parts.append(f"{results} at least {series.duration(series.delay / series.step)} old")
    return ", and ".join(parts) or "none"


def for_users(series: Series, columns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Fold the description of the encoder's columns into one of the user's."""
    own = [dict(column) for column in columns[: len(series.schema.names)]]
    for place, ends in zip(series.schema.numeric, series.windows, strict=True):
        if ends:
            past = f"{counted(len(ends), 'window')} back to {series.duration(ends[-1])}"
            own[place]["detail"] = ", ".join(filter(None, (own[place]["detail"], past)))
        if own[place]["name"] == series.timing.time:
            step = f"every {series.duration(1)}" if series.dated else f"in steps of {series.step:g}"
            own[place]["detail"] = f"the time, {step}"
    for column in own:
        if column["name"] in series.timing.hold:
            column["detail"] = ", ".join(filter(None, ("held", column["detail"])))
        elif column["name"] == series.timing.group:
            column["detail"] = "the group" + ", and no input" * series.batches
    labs = series.names[len(own) :]
    return own + [{"name": name, "kind": "number", "detail": "earlier results"} for name in labs]
