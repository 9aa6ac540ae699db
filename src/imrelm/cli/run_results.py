"""Gives the model of `imrelm run` a result, and says what became of it."""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.errors import Finding, collecting
from imrelm.model.model import Model
from imrelm.series.groups import Key
from imrelm.series.results import Results, Sheet
from imrelm.series.timing import Series
from imrelm.sources.source import HeldRows, Layout
from imrelm.training.progress import Progress
from imrelm.workflow import stepping, updating

_MOST_IDS = 200  # Lines that a sender may have in flight, at 20 bytes each in the model file.


class Sample(NamedTuple):
    time: float
    group: Key = None


class Outcome(NamedTuple):
    result: str  # "learnt", "waiting", "already learnt", "refused" or "not saved".
    why: str = ""


KNOWN = Outcome(
    "already learnt", "the model has learnt this sample's result, and keeps the first value"
)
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
    model: Model, sample: Sample, y: NDArray, weight: NDArray | None, accept: updating.Accept
) -> tuple[Model, Outcome]:
    """Teach a soft sensor the result of a sample."""
    assert model.series
    if _has_learnt(model.series, sample):
        return model, KNOWN
    if (earlier := _waiting(model).get(sample)) is not None:
        repeated = (earlier == y).all()
        return model, _WAITING if repeated else Outcome("refused", "another of that time waits")
    first = np.zeros(1, np.intp)
    group = None if sample.group is None else np.array([sample.group], object)
    result = Results(np.array([sample.time]), y, weight, first, first, group)
    sheet = Sheet("the line", result, stamped=True)
    with collecting(passed_on=False) as findings:
        # No row is answered, so any coverage will do.
        after = stepping.step(model, Cells.of_gaps(model.schema, 0), sheet, 0.5, accept)[0]
    return after, _outcome(after, sample, findings)


def settled(before: Model, after: Model, findings: list[Finding]) -> dict[Sample, Outcome]:
    """Return what became of the results that have stopped waiting."""
    outcomes = {sample: _outcome(after, sample, findings) for sample in _waiting(before)}
    return {sample: outcome for sample, outcome in outcomes.items() if outcome is not _WAITING}


def _waiting(model: Model) -> dict[Sample, NDArray]:
    if not (model.series and model.series.waiting):
        return {}
    times, y, *groups = model.series.waiting
    return dict(zip(map(Sample, times.tolist(), *groups), y, strict=True))


def _outcome(model: Model, sample: Sample, findings: list[Finding]) -> Outcome:
    assert model.series
    if _has_learnt(model.series, sample):
        return Outcome("learnt", _why(findings))
    if sample in _waiting(model):
        return _WAITING
    return Outcome("refused", _why(findings) or "too many results were waiting for their rows")


def _has_learnt(series: Series, sample: Sample) -> bool:
    return bool(series.of(sample.group).has_learnt(np.array(sample.time)))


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
