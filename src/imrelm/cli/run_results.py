"""Gives the model of `imrelm run` a result, and says what became of it."""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.errors import Finding, collecting
from imrelm.model.model import Model
from imrelm.series.results import Results, Sheet
from imrelm.series.timing import Series
from imrelm.sources.source import HeldRows, Layout
from imrelm.training.progress import Progress
from imrelm.workflow import stepping, updating
from imrelm.workflow.replaying import already_learnt

_MOST_IDS = 200  # Lines that a sender may have in flight, at 20 bytes each in the model file.


class Outcome(NamedTuple):
    result: str  # "learnt", "waiting", "already learnt", "refused" or "not saved".
    why: str = ""


KNOWN = Outcome("already learnt", "the model has learnt this sample's result before")
_WAITING = Outcome("waiting", "the readings have not yet reached its time")


def learn_row(
    model: Model, cells: Cells, y: NDArray, weight: NDArray | None, accept: updating.Accept
) -> tuple[Model, Outcome]:
    """Teach a model that is no soft sensor."""
    rows = Rows(cells, y, np.ones(1) if weight is None else weight, np.zeros(1, np.intp))
    source = HeldRows(Layout(model.schema, model.task, from_text=True), rows)
    with collecting(passed_on=False) as findings:
        after = updating.update(model, source, Progress(), accept, "live")
    return after, Outcome("refused" if after.network is model.network else "learnt", _why(findings))


def learn_sample(
    model: Model, time: float, y: NDArray, weight: NDArray | None, accept: updating.Accept
) -> tuple[Model, Outcome]:
    """Teach a soft sensor the result of the sample that was taken at this time."""
    assert model.series
    if _has_learnt(model.series, time):
        return model, KNOWN
    if model.series.waiting and (same := model.series.waiting[0] == time).any():
        repeated = (model.series.waiting[1][same] == y).all()
        return model, _WAITING if repeated else Outcome("refused", "another of that time waits")
    first = np.zeros(1, np.intp)
    sheet = Sheet("the line", Results(np.array([time]), y, weight, first, first), stamped=True)
    with collecting(passed_on=False) as findings:
        # No row is answered, so any coverage will do.
        after = stepping.step(model, Cells.of_gaps(model.schema, 0), sheet, 0.5, accept)[0]
    return after, _outcome(after, time, findings)


def settled(before: Model, after: Model, findings: list[Finding]) -> dict[float, Outcome]:
    """Return, by time, what became of the results that have stopped waiting."""
    times = before.series.waiting[0].tolist() if before.series and before.series.waiting else []
    outcomes = {time: _outcome(after, time, findings) for time in times}
    return {time: outcome for time, outcome in outcomes.items() if outcome is not _WAITING}


def _outcome(model: Model, time: float, findings: list[Finding]) -> Outcome:
    assert model.series
    if _has_learnt(model.series, time):
        return Outcome("learnt", _why(findings))
    if model.series.waiting and time in model.series.waiting[0]:
        return _WAITING
    return Outcome("refused", _why(findings) or "too many results were waiting for their rows")


def _has_learnt(series: Series, time: float) -> bool:
    return bool(already_learnt(series, np.array(time)))


def _why(findings: list[Finding]) -> str:
    """Here one flag accepts wild targets and unfamiliar inputs alike."""
    text = " ".join(finding.for_commands() for finding in findings)
    return text.replace("--accept-wild", "--accept-unfamiliar")


def has_id(model: Model, identity: Any) -> bool:
    """Tell whether the model has lately learnt a line with this id, as no time could show."""
    return identity is not None and _digest(identity) in model.ids


def with_id(before: Model, after: Model, identity: Any) -> Model:
    """Carry the ids over to the newest entry of the log, with one more if there is one."""
    if after.log is before.log:
        return after
    ids = before.ids if identity is None else (*before.ids, _digest(identity))
    return replace(after, ids=ids[-_MOST_IDS:])


def _digest(identity: Any) -> str:
    return hashlib.blake2b(ascii(identity).encode(), digest_size=8).hexdigest()
