"""A fitted soft sensor: how it starts, forecasts rows, and learns lab results one at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows, Schema
from imrelm.errors import InputError, counted, some, warn
from imrelm.linalg.threads import one_blas_thread
from imrelm.model.model import Model
from imrelm.model.prediction import Prediction
from imrelm.network.network import Network
from imrelm.online.gate import ACCEPT, row_faults
from imrelm.online.log import latest_errors
from imrelm.online.updates import learn, state_of
from imrelm.series.faults import TagLimits
from imrelm.series.pool import COVERAGE, Pool
from imrelm.series.source import SeriesSource
from imrelm.series.timing import TIME, Key, Series
from imrelm.sources.source import HeldRows
from imrelm.training.progress import Progress
from imrelm.training.survey import SUBSAMPLE_ROWS

_LIMIT_ROWS = 20_000  # Two weeks at a row a minute show how long a healthy tag may rest.
_POOL_NUMBERS = 4_000_000  # In the rows that start the pool's linear models: 32 MB.
_SHUFFLED_ROWS = 200  # Enough to rank the lags, at a small part of the fit's time.
# Of a longer update, the earlier results are learnt in blocks, which is far quicker. By its end
# the pool's weights would have forgotten them anyway.
_MOST_SINGLY = 10_000
_LEAST_RESERVOIR = 500  # Rows. It grows no further than this or the fit's, nor then does the file.
_MOST_REASONS, _MOST_NAMED = 9, 3  # Warnings, and results in each, which should stay readable.


def as_sensor(model: Model, source: SeriesSource) -> Model:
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
        series=replace(with_channels(series, model.encoder.schema), shares=shares),
        pool=_first_pool(model, source) if model.task.has_intervals else None,
    )


def with_channels(series: Series, fitted: Schema) -> Series:
    return replace(series, schema=replace(series.schema, channels=fitted.channels))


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
    index = np.arange(count)[-size:]
    rows = model.coder(source.plant.rows(replace(source.results[index], weight=None), index))
    pool = Pool.of(model.network, rows, encoder, float(source.results.time[-1]))
    lines = [] if source.plant.series.batches else filter(None, source.plant.grouped)
    return replace(pool, groups={key: pool.for_group(key).states for key in lines})


def forecast(model: Model, x: NDArray, times: NDArray, group: Key) -> tuple[Prediction, NDArray]:
    """Return the pool's prediction for encoded rows, and its members' by member, row and target.

    Each row goes by the results that the lab could have given by its time. That keeps the answer
    the same, however early or in whatever batches the results were learnt.
    """
    assert model.pool and model.series
    pool, series, loss = model.pool.for_group(group), model.series, model.task.loss
    places, spread = pool.known_by(times - series.known_after), model.calibration.spread
    members = np.empty((len(pool.states[0].weights), len(x), model.task.width))
    mean, scales = np.empty(members.shape[1:]), np.empty((len(x), 2 * model.task.width))
    for place in np.unique(places):
        state, rows = pool.states[place], np.flatnonzero(places == place)
        stale = times[rows] - series.delay - state.time > series.result_hole
        members[:, rows], scores = pool.members(state, model.network, loss, x[rows], stale)
        mean[rows] = (members[:, rows] * state.weights[:, None]).sum(axis=0)
        factor = np.tile(np.exp(state.log_width), 2)
        scales[rows] = factor * spread(x[rows], scores) if spread else factor
    return Prediction(model.task, model.calibration, loss.link(mean), lambda: scales), members


def learn_results(
    model: Model, source: SeriesSource, progress: Progress, gated: bool, live: bool
) -> tuple[Model, SeriesSource, NDArray]:
    """Learn each result whose row is sound. Return the model, those results, and their errors.

    Unless they come `live`, the user could only have predicted them all by the model as it stands,
    so its errors go to the calibration set. Those made one result ahead would be too small.
    """
    reasons, errors = np.full(source.count(), "", dtype=object), []
    singly_from = max(source.count() - _MOST_SINGLY, 0) if model.pool else source.count()
    served = None if live else model.network
    with progress.task("Learning", source.count()) as watch, one_blas_thread():
        for rows in _batches(source, singly_from):
            if gated:
                reasons[rows.index] = row_faults(model, rows.cells)
            if len(sound := rows[(reasons[rows.index] == "") & (rows.weight > 0)]):
                model, own = _learnt(model, source, sound, served)
                errors.append(own)
            if watch:
                watch(len(rows))
    return model, without_faulty_results(source, reasons), np.concatenate(errors or [np.empty(0)])


def _batches(source: SeriesSource, singly_from: int) -> Iterator[Rows]:
    for rows in source.read():
        if together := int(np.searchsorted(rows.index, singly_from)):
            yield rows[:together]
        yield from (rows[i : i + 1] for i in range(together, len(rows)))


def _learnt(
    before: Model, source: SeriesSource, rows: Rows, served: Network | None
) -> tuple[Model, NDArray]:
    """Return the model after some of the source's rows, and the errors that it made on them."""
    taken, rows = source.results[rows.index], replace(rows, index=np.arange(len(rows)))
    model = learn(before, HeldRows(source.layout, rows), Progress(), served)
    if not before.pool:
        return model, latest_errors(model, len(rows))
    batch = model.coder(rows)
    if len(rows) > 1:
        return replace(model, pool=before.pool.with_rows(batch)), latest_errors(model, len(rows))
    times, hit = source.plant.timeline.times[taken.row], np.array(COVERAGE)
    group = None if taken.group is None else taken.group[0]
    prediction, members = forecast(before, batch.x, times, group)
    with suppress(InputError):  # The model has too few errors yet for an interval.
        low, high = prediction.interval(COVERAGE)
        hit = ((low <= rows.y) & (rows.y <= high))[0]
    since = times[0] - source.plant.series.known_after
    pool = before.pool.after(model.network, batch, taken.time[0], members, hit, group, since)
    return _bounded(replace(model, pool=pool)), prediction.values() - rows.y


def _bounded(model: Model) -> Model:
    """Keep the state from growing over the years, at the price of its full size from the start."""
    state = state_of(model)
    moments = tuple(
        replace(own, square=own.gram, rows=own.rows[:0]) if own.square is None else own
        for own in state.moments
    )
    memory, most = state.memory, max(state.fitted_on, _LEAST_RESERVOIR)
    if memory is not None and len(memory) > most:
        memory = memory[np.sort(memory.draw.argpartition(most)[:most])]
    return replace(model, state=replace(state, moments=moments, memory=memory))


def without_faulty_results(source: SeriesSource, reasons: NDArray) -> SeriesSource:
    """Leave out, and name, the results whose rows have a fault."""
    for reason, count in Counter(filter(None, reasons.tolist())).most_common(_MOST_REASONS):
        index, series = np.flatnonzero(reasons == reason)[:_MOST_NAMED], source.plant.series
        stamps = (str(series.stamp(time)) for time in source.results.time[index])
        if (keys := source.results.group) is not None:
            stamps = (f"{stamp} of {key!r}" for stamp, key in zip(stamps, keys[index], strict=True))
        places = list(stamps) if series.timing.time else source.places(index)
        text = f"Left out {counted(count, 'result')}, as {reason}: {some(places, count=count)}."
        warn(text, "faulty input", rows=count, remedy=ACCEPT)
    return replace(source, results=source.results[reasons == ""])
