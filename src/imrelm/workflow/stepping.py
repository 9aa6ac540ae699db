"""One step of a live sensor: it answers new readings, and learns the results that have come."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.errors import InputError, warn
from imrelm.linalg.arrays import Aligned
from imrelm.model.model import Model
from imrelm.model.prediction import Prediction
from imrelm.online.gate import row_faults
from imrelm.online.sensor import forecast
from imrelm.series import history
from imrelm.series.plant import Plant
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Key, Results, Series, Sheet, by_group
from imrelm.sources.source import Layout
from imrelm.training.progress import Progress
from imrelm.trust.conformal import check_share
from imrelm.workflow.updating import Accept, update

_MOST_WAITING = 100  # Results ahead of the readings. The oldest to have come give way.
_DOUBTFUL_REFUSALS = 3  # Fewer in a row may be slips. More are a broken lab, or a wrong sensor.
_BLOCK_ROWS = 2048  # Bounds the memory that lag features take.


@dataclass(frozen=True)
class Answer(Aligned):
    """What `SoftSensor.step` says of new rows, with an entry for each in every array.

    Attributes
    ----------
    prediction : ndarray of shape (n_samples,) or (n_samples, n_targets)
        The values, or the classes.
    low, high : ndarray of the same shape
        The ends of the intervals. They are NaN for classes, or while the model has too few errors.
    status : ndarray of str of shape (n_samples,)
        "good", "suspect" if the prediction may be off, or "bad" if it must not be used.
    reason : ndarray of str of shape (n_samples,)
        Why a row is not good, and otherwise "".
    """

    prediction: NDArray
    low: NDArray
    high: NDArray
    status: NDArray
    reason: NDArray


def step(
    model: Model, cells: Cells, sheet: Sheet | None, coverage: float, accept: Accept
) -> tuple[Model, Answer]:
    """Answer rows in the order given. Return the model that has them as history, and the answers.

    A result is learnt as soon as its row is in the history and the lab's delay has passed, and at
    the latest after the last row. So one step through many rows equals many steps through few.
    """
    series = _series(model)
    check_share(coverage, "coverage")
    cells, times = history.timed(series, cells)
    keys = series.keys(cells)
    results, answers = _arrived(series, sheet, times, keys), []
    for rows in history.stretches(series, times, keys) if len(times) else ():
        group = None if keys is None else keys[rows.start]
        while rows.start < rows.stop:
            now = times[rows]
            if results:
                model, results = _learn(model, results, _due(model, results, group, now[0]), accept)
            news = _next_news(model, results, group) if results else np.inf
            count = int(np.clip(np.searchsorted(now, news), 1, _BLOCK_ROWS))
            if not now[0] > history.last_time(_series(model).of(group)):
                count = 1  # A row that goes back in time stands alone.
            part, rows = slice(rows.start, rows.start + count), slice(rows.start + count, rows.stop)
            model, answer = _advance(model, cells[part], times[part], group, coverage)
            answers.append(answer)
    if results is not None:
        model, results = _learn(model, results, _covered(model, results), accept)
        waiting = results[-_MOST_WAITING:] or None
        model = replace(model, series=replace(_series(model), waiting=waiting))
    if not answers:
        answers.append(answer_rows(model, Cells.of_gaps(model.encoder.schema, 0), coverage))
    return model, Answer.join(answers)


def answer_rows(
    model: Model, cells: Cells, coverage: float, prediction: Prediction | None = None
) -> Answer:
    """Answer rows by what they show themselves. This is all that a model without a series does."""
    prediction = prediction or model.predict(cells)
    values = prediction.values()
    try:
        low, high = prediction.interval(coverage)
    except InputError:  # It has classes, or too few errors for this coverage.
        low, high = np.full((2, *values.shape), np.nan)
    reason = row_faults(model, cells)
    status = np.where(reason == "", "good", "bad").astype(object)
    if model.familiar:
        novelty, place = model.check(cells)
        for i in np.flatnonzero((novelty > 1) & (reason == "")).tolist():
            status[i], reason[i] = "suspect", f"{model.names[place[i]]!r} is unfamiliar"
    return Answer(values, low, high, status, reason)


def _mark(answer: Answer, status: str, reason: str, marks: NDArray | bool = True) -> None:
    """Give the marked rows a status and its reason, unless they have a worse one."""
    rows = marks & ((answer.status != "bad") | (status == "bad"))
    answer.status[rows], answer.reason[rows] = status, reason


def _advance(
    model: Model, cells: Cells, times: NDArray, group: Key, coverage: float
) -> tuple[Model, Answer]:
    """Answer rows whose times rise evenly, or one row that is out of order."""
    before = _series(model).of(group)
    if (resumed := history.resumed_at(before, times[0])) is None:
        # It is answered as if it came next, but not kept.
        times = np.array([max(history.last_time(before), 0.0) + before.step])
    series, features, short = history.appended(resumed or before, cells, times)
    pooled = forecast(model, model.encode(features), times, group)[0] if model.pool else None
    answer = answer_rows(model, features, coverage, pooled)
    if resumed is None:
        why = "its time is missing, or not after the last row's"
        _mark(answer, "bad", "its group is missing" if group == "" else why)
        return model, answer
    if series.refused >= _DOUBTFUL_REFUSALS:
        _mark(answer, "suspect", "the latest lab results were refused")
    if short.any():
        _mark(answer, "suspect", "there is too little history of readings or lab results", short)
    _mark_gaps(answer, model, cells)
    if history.in_doubt(series):
        _mark(answer, "suspect", "the clock has jumped, and no result bears it out yet")
    return replace(model, series=_series(model).with_group(group, series)), answer


def _mark_gaps(answer: Answer, model: Model, cells: Cells) -> None:
    gaps = np.hstack([np.isnan(cells.numbers), ~cells.texts.astype(bool)])
    series = _series(model)
    if gaps.sum() == len(cells) * bool(series.timing.time):  # The time has been taken out.
        return
    schema, others = series.schema, {series.timing.time, series.timing.group, *model.spare}
    names = np.array(schema.names, dtype=object)[[*schema.numeric, *schema.textual]]
    tags, usual = np.array([name not in others for name in names]), often_empty(model)
    for name, rows in zip(names[tags], gaps.T[tags], strict=True):
        if name not in usual and rows.any():
            _mark(answer, "suspect", f"{name!r} is missing", rows)
            _mark(answer, "bad", "all tags are missing", rows & gaps[:, tags].all(axis=1))


def often_empty(model: Model) -> set[str]:
    """Return the tags whose gaps are no news, such as a slow analyser or a held column."""
    schema, series = model.schema, model.series
    sample = model.background or Cells.of_gaps(schema, 0)
    places = [*np.compress(~sample.texts.astype(bool).all(axis=0), schema.textual)]
    if series and series.limits:
        places += [*np.compress(~series.limits.required, schema.numeric)]
    return {*(schema.names[place] for place in places), *(series.timing.hold if series else ())}


def _arrived(
    series: Series, sheet: Sheet | None, times: NDArray, keys: NDArray | None
) -> Results | None:
    """Return the results that are waiting and the new ones, each with its time."""
    parts = [series.waiting] if series.waiting else []
    if sheet and len(new := sheet.results):
        if not sheet.stamped:
            new = replace(new, time=times[new.row], group=None if keys is None else keys[new.row])
        parts.append(new[~np.isnan(new.time)])
    return Results.join(parts) if parts else None


def _due(model: Model, results: Results, group: Key, now: float) -> NDArray:
    """Mark the results that a group's row could know of by now. Other batches' are all past."""
    past = results.time <= now - _series(model).known_after
    if _series(model).batches:
        past |= results.group != group
    return past & _covered(model, results)


def _next_news(model: Model, results: Results, group: Key) -> float:
    """Return when a group's rows may next bring on a result. Each needs its own row first."""
    times = results.time
    if results.group is not None:
        times = times[(results.group == group) | _covered(model, results)]
    return float(times.min(initial=np.inf)) + _series(model).known_after


def _learn(model: Model, results: Results, due: NDArray, accept: Accept) -> tuple[Model, Results]:
    """Learn the results that are due, and return the others."""
    if due.any():
        series, sheet = _series(model), Sheet("the new results", results[due], stamped=True)
        plant = Plant.later("the history", series, [], sheet, continues=True)
        source = SeriesSource.of(Layout(series.schema, model.task), plant, only_new=True)
        for text in plant.notes:
            warn(text, "series")
        if model.state is None:
            text = "This model was saved only to predict, so results serve it only as inputs."
            warn(text, "not updatable", rows=source.count())
            model = replace(model, series=source.after_learning())
        else:
            model = update(model, source, Progress(), accept, "live")
    return model, results[~due]


def _covered(model: Model, results: Results) -> NDArray:
    """Mark the results for which the history already has the row."""
    covered = np.empty(len(results), bool)
    for key, own in by_group(results.group, len(results)).items():
        series, times = _series(model).of(key), results.time[own]
        reached = times < history.last_time(series) + series.step
        covered[own] = reached & ~series.in_last_pause(times)
    return covered


def _series(model: Model) -> Series:
    assert model.series
    return model.series
