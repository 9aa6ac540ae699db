"""The one update, for estimators, soft sensors and the command line.

A stream's first rows are too few to fix the hidden layers on. So during its *warm-up* a model keeps
them all, and is fitted again whenever they have grown by a tenth.
"""

from dataclasses import replace

import numpy as np

from imrelm.data.cells import Cells, Rows
from imrelm.data.review import warn_out_of_range
from imrelm.diagnostics.outliers import shows_outliers, without_new_outliers, without_outliers
from imrelm.errors import listing, warn
from imrelm.linalg.threads import block_rows
from imrelm.model.model import Model
from imrelm.online.offset import update_offset
from imrelm.online.updates import learn, state_of
from imrelm.series.source import SeriesSource
from imrelm.settings import Settings
from imrelm.sources.arrays import ArraySource
from imrelm.sources.source import Appended, HeldRows, Source
from imrelm.training.progress import Progress
from imrelm.workflow.assembly import Purpose
from imrelm.workflow.fitting import fit

WARM_UP_ROWS = 1000  # More would give better layers, but every refit and the file would grow.
_REFIT_GROWTH = 1.1  # All the refits together then cost about ten times the last.


def start_stream(
    settings: Settings, source: Source, progress: Progress, accept_wild: bool = False
) -> Model:
    """Fit on a stream's first rows, and keep them while they are too few to fix the layers."""
    source = source if accept_wild else without_outliers(source)
    if source.count() < WARM_UP_ROWS:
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
    accept_wild: bool = False,
    bias_only: bool = False,
) -> Model:
    """Return the model after it has learnt more rows. The given one is left as it was."""
    if not bias_only:
        state_of(model)  # Refuses a model that cannot learn.
    if isinstance(source, ArraySource) and source.count() < WARM_UP_ROWS:
        # Reading a frame is much of the work for a few rows, so do it only once.
        source = HeldRows(source.layout, Rows.join(list(source.read())))
    if not model.warming_up:
        size = block_rows(len(model.encoder.schema.names))
        strange = source.reduce(lambda rows: model.count_out_of_range(rows.cells), size)
        warn_out_of_range(model.encoder, 0 if strange is None else strange)
    given = source
    if not accept_wild:
        source = without_new_outliers(model.task, model.calibration.outcomes, model.rows, source)
    if isinstance(source, SeriesSource):
        series = source.after_learning()
        model = replace(model, series=series if model.state else replace(series, tail=None))
    if (source is not given or model.series) and not source.count():
        return model
    if bias_only:
        return update_offset(model, source, progress)
    if model.warming_up:
        return _warm_up(model, source, progress, accept_wild)
    return learn(model, source, progress)


def _warm_up(model: Model, source: Source, progress: Progress, accept_wild: bool) -> Model:
    state = state_of(model)
    assert state.warm_up is not None
    everything = Appended(state.warm_up, source)
    if len(state.warm_up) + source.count() < min(WARM_UP_ROWS, _REFIT_GROWTH * state.fitted_on):
        rows = _gathered(everything)
        if model.task.places(rows.y).min() >= 0:  # A new class needs a new fit.
            new = HeldRows(source.layout, _gathered(source))
            return _keeping(learn(model, new, Progress()), rows)
    # An outlier among the very first targets shows only once there are others to judge it by.
    judged = accept_wild or shows_outliers(model.task, state.warm_up[: state.fitted_on])
    return replace(start_stream(model.settings, everything, progress, judged), origin=model.origin)


def _gathered(source: Source) -> Rows:
    def copied(rows: Rows) -> list[Rows]:
        cells = Cells(rows.cells.dense_numbers(), rows.cells.texts)
        y = rows.y.astype(object) if rows.y.ndim == 1 else rows.y  # Labels keep their own types.
        return [replace(rows, cells=cells, y=y)[np.arange(len(rows))]]

    return Rows.join(source.reduce(copied, WARM_UP_ROWS) or [])


def _keeping(model: Model, rows: Rows) -> Model:
    return replace(model, state=replace(state_of(model), warm_up=rows))
