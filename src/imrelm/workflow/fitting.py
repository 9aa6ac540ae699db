"""The one fit, for estimators, soft sensors and the command line."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from imrelm.data.cells import Schema
from imrelm.data.review import review
from imrelm.model.model import Model
from imrelm.series.lags import lagged
from imrelm.series.source import SeriesSource
from imrelm.series.timing import TIME, Series
from imrelm.settings import Settings
from imrelm.sources.cluster import on_cluster
from imrelm.sources.source import Source
from imrelm.training.progress import Progress
from imrelm.workflow.assembly import Purpose, fit_rows

# Opens validation rows, once the fit knows the channels and the lags that they must have.
OpenValidation = Callable[[Schema, Series | None], Source]

_SHUFFLED_ROWS = 200  # Enough to rank the lags, at a small part of the fit's time.


def fit(
    settings: Settings,
    source: Source,
    progress: Progress,
    validation: OpenValidation | None = None,
    scheduler: str | None = None,
    purpose: Purpose = Purpose.FINAL,
) -> Model:
    """Fit a model on any source, on the Dask cluster at `scheduler` if there is one."""
    series, gap = None, None
    if isinstance(source, SeriesSource):
        source, settings = lagged(source, settings.random_state), replace(settings, ordered=True)
        series, gap = source.plant.series, source.gap
        progress.lagged(series)

    def opened(schema: Schema) -> Source:
        assert validation
        own = series and _with_channels(series, schema)
        return validation(own.schema if own else schema, own)

    with on_cluster(source, scheduler) as rows:
        model = fit_rows(settings, rows, progress, purpose, validation and opened, gap)
    if isinstance(source, SeriesSource):
        model = _as_sensor(model, source)
    if purpose is Purpose.TRIAL:
        return model
    review(model.encoder)
    progress.left_out({name: why for name, why in model.encoder.unused.items() if why != TIME})
    return replace(model, encoder=model.encoder.knowing(source.layout.seen))


def _as_sensor(model: Model, source: SeriesSource) -> Model:
    """Make the model speak of the user's columns, and keep the history that updates need."""
    series, shares = source.after_learning(), model.importances
    if shares is None and series.looks_back:
        index = np.arange(0, source.count(), source.count() // _SHUFFLED_ROWS + 1)
        shares = model.shuffling_importance(source.plant.rows(source.results[index], index).cells)
    unused = model.encoder.unused | ({series.timing.time: TIME} if series.timing.time else {})
    return replace(
        model,
        encoder=replace(model.encoder, unused=unused),
        importances=None if shares is None else np.bincount(series.owners, shares),
        series=replace(_with_channels(series, model.encoder.schema), shares=shares),
    )


def _with_channels(series: Series, fitted: Schema) -> Series:
    return replace(series, schema=replace(series.schema, channels=fitted.channels))
