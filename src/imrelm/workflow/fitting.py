"""The one fit, for estimators, soft sensors and the command line."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from imrelm.data.cells import Schema
from imrelm.data.review import review
from imrelm.errors import InputError
from imrelm.model.model import Model
from imrelm.online.log import latest_errors, logged
from imrelm.series.faults import TagLimits
from imrelm.series.lags import lagged
from imrelm.series.pool import Pool
from imrelm.series.source import SeriesSource
from imrelm.series.timing import TIME, Series
from imrelm.settings import Settings
from imrelm.sources.cluster import on_cluster
from imrelm.sources.source import Source
from imrelm.spectra.transfer import OpenStandards
from imrelm.tasks.calibration import MEMORY
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress
from imrelm.training.survey import SUBSAMPLE_ROWS
from imrelm.workflow.assembly import Purpose, fit_rows

# Opens validation rows, once the fit knows the channels and the lags that they must have.
OpenValidation = Callable[[Schema, Series | None], Source]

_LIMIT_ROWS = 20_000  # Two weeks at a row a minute show how long a healthy tag may rest.
_POOL_NUMBERS = 4_000_000  # In the rows that start the pool's linear models: 32 MB.
_SHUFFLED_ROWS = 200  # Enough to rank the lags, at a small part of the fit's time.


def fit(
    settings: Settings,
    source: Source,
    progress: Progress,
    validation: OpenValidation | None = None,
    scheduler: str | None = None,
    purpose: Purpose = Purpose.FINAL,
    standards: OpenStandards | None = None,
) -> Model:
    """Fit a model on any source, on the Dask cluster at `scheduler` if there is one."""
    series, gap, times = None, None, None
    if isinstance(source, SeriesSource):
        if standards:
            raise InputError("A time series takes no standards. Fit its rows as a plain table.")
        source, settings = lagged(source, settings.random_state), replace(settings, ordered=True)
        series, gap = source.plant.series, source.gap
        progress.lagged(series)

    def opened(schema: Schema) -> Source:
        assert validation
        own = series and _with_channels(series, schema)
        return validation(own.schema if own else schema, own)

    with on_cluster(source, scheduler) as rows:
        model = fit_rows(
            settings, rows, progress, purpose, validation and opened, gap, standards, series
        )
    if isinstance(source, SeriesSource):
        model, times = _as_sensor(model, source), source.results.time
    model = logged(model, "fit", model.rows, 0, latest_errors(model, MEMORY), times)
    if purpose is Purpose.TRIAL:
        return model
    if purpose is Purpose.FINAL:  # A stream is not refused for what its warm-up has accepted.
        review(model.encoder)
    progress.left_out({name: why for name, why in model.encoder.unused.items() if why != TIME})
    return replace(model, encoder=model.encoder.knowing(source.layout.seen))


def _as_sensor(model: Model, source: SeriesSource) -> Model:
    """Make the model speak of the user's columns, and keep the history that updates need."""
    series, limits = source.plant.series, _limits(source, model.encoder.unused)
    series = source.with_series(replace(series, limits=limits)).after_learning()
    shares = model.importances
    if shares is None and series.looks_back:
        index = np.arange(0, source.count(), source.count() // _SHUFFLED_ROWS + 1)
        shares = model.shuffling_importance(source.plant.rows(source.results[index], index).cells)
    unused = model.encoder.unused | ({series.timing.time: TIME} if series.timing.time else {})
    unused.pop(series.timing.group or "", None)  # It may be no input, but no row can do without it.
    return replace(
        model,
        encoder=replace(model.encoder, unused=unused),
        importances=None if shares is None else np.bincount(series.owners, shares),
        series=replace(_with_channels(series, model.encoder.schema), shares=shares),
        pool=_first_pool(model, source) if model.task.has_intervals else None,
    )


def _limits(source: SeriesSource, unused: Collection[str]) -> TagLimits:
    """Learn how the tags behave, on each line. A held column may rest for any time."""
    series, timeline = source.plant.series, source.plant.timeline
    ignored = {*unused, *series.timing.hold}
    used = np.array([series.schema.names[i] not in ignored for i in series.schema.numeric], bool)
    lines = [timeline] if series.batches else map(timeline.of, timeline.spans)
    last = (own.own_cells(np.arange(len(own))[-_LIMIT_ROWS:]).numbers for own in lines)
    return TagLimits.widest([TagLimits.of(values, used) for values in last])


def _first_pool(model: Model, source: SeriesSource) -> Pool:
    encoder, count = model.encoder, source.count()
    size = np.clip(_POOL_NUMBERS // len(encoder.schema.names), 100, SUBSAMPLE_ROWS)
    index, coder = np.arange(count)[-size:], Coder(encoder, model.task, model.settings.dtype)
    rows = coder(source.plant.rows(replace(source.results[index], weight=None), index))
    pool = Pool.of(model.network, rows, encoder, float(source.results.time[-1]))
    lines = [] if source.plant.series.batches else filter(None, source.plant.grouped)
    return replace(pool, groups={key: pool.for_group(key).states for key in lines})


def _with_channels(series: Series, fitted: Schema) -> Series:
    return replace(series, schema=replace(series.schema, channels=fitted.channels))
