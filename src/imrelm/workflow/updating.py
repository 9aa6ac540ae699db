"""The one update, for estimators, soft sensors and the command line.

A stream's first rows are too few to fix the hidden layers on. So during its *warm-up* a model keeps
them all, and is fitted again whenever they have grown by a tenth.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.data.encoding import warn_out_of_range
from imrelm.diagnostics.outliers import shows_outliers, without_outliers
from imrelm.errors import collecting, listing, warn
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model
from imrelm.online.gate import row_faults, without_faulty_inputs, without_faulty_targets
from imrelm.online.log import latest_errors, logged
from imrelm.online.sensor import learn_results, without_faulty_results
from imrelm.online.updates import learn, learn_offset, state_of
from imrelm.series.history import whole_plant
from imrelm.series.source import SeriesSource
from imrelm.settings import Settings
from imrelm.sources.source import Appended, ArraySource, HeldRows, Layout, Source
from imrelm.training.progress import Progress
from imrelm.workflow.fitting import Purpose, fit

WARM_UP_ROWS = 1000  # More would give better layers, but every refit and the file would grow.
_REFIT_GROWTH = 1.1  # All the refits together then cost about ten times the last.
_JUDGED_ROWS = 100  # Among so many results an outlier would have shown.
_MOST_READINGS = 100_000  # That a soft sensor keeps in its warm-up, at a cost in file size.


@dataclass(frozen=True)
class Accept:
    """What the user vouches for, so that it passes the gate."""

    targets: bool = False
    inputs: bool = False

    @classmethod
    def of(cls, wild: bool, unfamiliar: bool) -> "Accept":
        return cls(wild or unfamiliar, unfamiliar)


def start_stream(settings: Settings, source: Source, progress: Progress, accept: Accept) -> Model:
    """Fit on a stream's first rows, and keep them while they are too few to fix the layers."""
    source = source if accept.targets else without_outliers(source)
    count = source.count()
    if isinstance(source, SeriesSource):
        warm_up = count * _can_warm_up(source, count)
        source = source.with_series(replace(source.plant.series, warm_up=warm_up))
        return fit(settings, source, progress, purpose=Purpose.TRIAL if warm_up else Purpose.STREAM)
    if count < WARM_UP_ROWS:
        return _keeping(fit(settings, source, progress, purpose=Purpose.TRIAL), _gathered(source))
    model = fit(settings, source, progress, purpose=Purpose.STREAM)
    if model.task.labels is not None and (absent := model.task.absent(source.summary().targets)):
        warn(
            f"The layers are now frozen, but no row so far is of class {listing(absent)}. If the "
            "stream is sorted by class, its probabilities will be poor: shuffle it, or call fit.",
            "absent class",
            model.task.names,
        )
    return model


def update(
    model: Model,
    source: Source,
    progress: Progress,
    accept: Accept,
    kind: Literal["update", "offset", "live"] = "update",
) -> Model:
    """Return the model after it has learnt more rows. The given one is left as it was.

    An `offset` moves all predictions by their mean error. `live` results were answered singly.
    """
    if kind != "offset":
        state_of(model)  # Refuses a model that cannot learn.
    if isinstance(source, ArraySource) and source.count() < WARM_UP_ROWS:
        # Reading a frame is much of the work for a few rows, so do it only once.
        source = HeldRows(source.layout, Rows.join(list(source.read())))
    if not (model.warming_up or kind == "live"):
        size = block_rows(len(model.encoder.schema.names))
        counts = source.reduce(lambda rows: model.count_out_of_range(rows.cells), size)
        warn_out_of_range(model.encoder, 0 if counts is None else counts)
    offered, gated = source.count(), not (accept.inputs or model.warming_up)
    times = source.results.time if isinstance(source, SeriesSource) else None
    if gated and times is None:
        source = without_faulty_inputs(model, source)
    if not accept.targets:
        source = without_faulty_targets(model, source)

    if isinstance(source, SeriesSource):
        updated, learnt, errors = _update_sensor(model, source, progress, accept, kind)
        assert times is not None and model.series and updated.series
        passed = source.results.time  # The results after the last of these were all refused.
        refused = (times > passed.max()).sum() if len(passed) else model.series.refused + offered
        updated = replace(updated, series=replace(updated.series, refused=int(refused)))
    elif not (learnt := source.count()) and offered:
        updated, errors = model, np.empty(0)
    elif kind == "offset":
        updated, errors = learn_offset(model, source, progress)
    else:
        teach = partial(_warmed_up, accept=accept) if model.warming_up else learn
        updated = teach(model, source, progress)
        errors = latest_errors(updated, learnt)
    updated = replace(updated, origin=model.origin, log=model.log)
    return logged(updated, kind, learnt, offered - learnt, errors, times) if offered else updated


def _update_sensor(
    model: Model, source: SeriesSource, progress: Progress, accept: Accept, kind: str
) -> tuple[Model, int, NDArray]:
    """Return the model, the number of results that it learnt, and its errors on them before."""
    gated, errors = not (accept.inputs or model.warming_up), np.empty(0)
    if model.warming_up and (refitted := _refitted_sensor(model, source, progress, accept)):
        return refitted, source.count(), errors
    if kind != "offset":
        model, source, errors = learn_results(model, source, progress, gated, kind == "live")
    elif source.count():
        if gated:
            reasons = np.concatenate([row_faults(model, rows.cells) for rows in source.read()])
            source = without_faulty_results(source, reasons)
        model, errors = learn_offset(model, source, progress)
    series = source.after_learning()
    model = replace(model, series=series if model.state else series.without_history())
    return model, source.count(), errors


def _refitted_sensor(
    model: Model, source: SeriesSource, progress: Progress, accept: Accept
) -> Model | None:
    """Fit a sensor in its warm-up again, lags and all, if that is due."""
    series, count = source.plant.series, len(source.plant.results)
    known = model.task.places(source.results.y).min(initial=0) >= 0
    if known and count < _REFIT_GROWTH * series.warm_up and _can_warm_up(source, count):
        return None
    with collecting(passed_on=False):  # These rows were checked as they came.
        plant = whole_plant(source.after_learning(), source.plant)
    whole = SeriesSource.of(Layout(series.schema, model.task, source.layout.from_text), plant)
    return _refitted(model, whole, progress, accept.targets or series.warm_up >= _JUDGED_ROWS)


def _can_warm_up(source: SeriesSource, results: int) -> bool:
    """The tail that holds a warm-up has no room for weights, or for very many readings."""
    unweighted = source.results.weight is None
    return results < WARM_UP_ROWS and len(source.plant.timeline) < _MOST_READINGS and unweighted


def _warmed_up(model: Model, source: Source, progress: Progress, accept: Accept) -> Model:
    state = state_of(model)
    assert state.warm_up is not None
    everything = Appended(state.warm_up, source)
    if len(state.warm_up) + source.count() < min(WARM_UP_ROWS, _REFIT_GROWTH * state.fitted_on):
        rows = _gathered(everything)
        if model.task.places(rows.y).min() >= 0:  # A new class needs a new fit.
            new = HeldRows(source.layout, _gathered(source))
            return _keeping(learn(model, new, Progress()), rows)
    judged = accept.targets or shows_outliers(model.task, state.warm_up[: state.fitted_on])
    return _refitted(model, everything, progress, judged)


def _refitted(model: Model, source: Source, progress: Progress, judged: bool) -> Model:
    """Fit again. Until the first targets are `judged` among enough others, outliers may hide there.

    Updates run on the CPU, since the model may have left the machine that had a GPU.
    """
    new = start_stream(replace(model.settings, device="cpu"), source, progress, Accept(judged))
    return replace(new, settings=replace(new.settings, device=model.settings.device))


def _gathered(source: Source) -> Rows:
    def copied(rows: Rows) -> list[Rows]:
        cells = Cells(rows.cells.dense_numbers(), rows.cells.texts)
        y = rows.y.astype(object) if rows.y.ndim == 1 else rows.y  # Labels keep their own types.
        return [replace(rows, cells=cells, y=y)[np.arange(len(rows))]]

    return Rows.join(source.reduce(copied, WARM_UP_ROWS) or [])


def _keeping(model: Model, rows: Rows) -> Model:
    return replace(model, state=replace(state_of(model), warm_up=rows))
