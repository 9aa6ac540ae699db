"""Teaches a soft sensor its lab results one at a time, as they would have come to it live."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Rows
from imrelm.errors import InputError, Remedy, counted, warn
from imrelm.linalg.threads import one_blas_thread
from imrelm.model.model import Model
from imrelm.network.network import Network
from imrelm.online.forecast import forecast
from imrelm.online.gate import input_faults
from imrelm.online.log import latest_errors
from imrelm.online.updates import learn, state_of
from imrelm.series.faults import ALL_STUCK, NOT_STUCK
from imrelm.series.pool import COVERAGE
from imrelm.series.results import Results
from imrelm.series.source import SeriesSource
from imrelm.sources.source import HeldRows, Layout
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress

# Of a longer update, the earlier results are learnt in blocks, which is far quicker. By its end
# the pool's weights would have forgotten them anyway.
_MOST_SINGLY = 10_000
_LEAST_RESERVOIR = 500  # Rows. It grows no further than this or the fit's, nor then does the file.
_MOST_NAMED = 3


def faults(model: Model, cells: Cells) -> NDArray:
    """Say what is wrong with each row of a series, if it must teach the model nothing."""
    names, reasons = model.names, np.full(len(cells), "", dtype=object)
    # A lab result that is far out has passed, or failed, the gate for targets.
    far = input_faults(model, cells)
    for i in np.flatnonzero((far >= 0) & (model.owners[far] < len(model.schema.names))):
        reasons[i] = f"{names[model.owners[far[i]]]!r} is far outside its range"
    for i in np.flatnonzero(cells.stuck != NOT_STUCK) if cells.stuck is not None else ():
        place = cells.stuck[i]  # type: ignore[index]
        reasons[i] = "all tags are frozen" if place == ALL_STUCK else f"{names[place]!r} is stuck"
    return reasons


@dataclass(frozen=True)
class Lesson:
    model: Model
    learnt: NDArray  # Marks the source's results.
    errors: NDArray  # Those that it made before it learnt them.


def learn_results(
    model: Model, source: SeriesSource, progress: Progress, gated: bool, live: bool
) -> Lesson:
    """Learn each result whose row is sound, and name the others.

    Unless they come `live`, the user could only have predicted them all by the model as it stands,
    so its errors go to the calibration set. Those made one result ahead would be too small.
    """
    served = None if live else model.network
    reasons, errors = np.full(source.count(), "", dtype=object), []
    singly_from = max(source.count() - _MOST_SINGLY, 0) if model.pool else source.count()
    with progress.task("Learning", source.count()) as watch, one_blas_thread():
        for rows in _batches(source, singly_from):
            if gated:
                reasons[rows.index] = faults(model, rows.cells)
            if len(sound := rows[(reasons[rows.index] == "") & (rows.weight > 0)]):
                times = source.plant.timeline.times[source.results.row[sound.index]]
                taken = source.results[sound.index]
                model, own = _learnt(model, source.layout, sound, times, taken, served)
                errors.append(own)
            if watch:
                watch(len(rows))
    warn_of_faults(source, reasons)
    return Lesson(model, reasons == "", np.concatenate(errors) if errors else np.empty(0))


def _batches(source: SeriesSource, singly_from: int) -> Iterator[Rows]:
    for rows in source.read():
        together = int(np.searchsorted(rows.index, singly_from))
        yield from [rows[:together]] * bool(together)
        yield from (rows[i : i + 1] for i in range(together, len(rows)))


def _learnt(
    before: Model,
    layout: Layout,
    rows: Rows,
    times: NDArray,
    taken: Results,
    served: Network | None,
) -> tuple[Model, NDArray]:
    """Return the model after some rows, at these times, and the errors that it made on them."""
    rows = replace(rows, index=np.arange(len(rows)))
    model = learn(before, HeldRows(layout, rows), Progress(), served)
    if not (before.pool and before.series):
        return model, latest_errors(model, len(rows))
    batch = Coder(model.encoder, model.task, model.settings.dtype)(rows)
    if len(rows) > 1:
        return replace(model, pool=before.pool.with_rows(batch)), latest_errors(model, len(rows))
    group = None if taken.group is None else taken.group[0]
    given, hit = forecast(before, batch.x, times, group), np.array(COVERAGE)
    with suppress(InputError):  # The model has too few errors yet for an interval.
        low, high = given.prediction.interval(COVERAGE)
        hit = ((low <= rows.y) & (rows.y <= high))[0]
    since = times[0] - before.series.known_after
    pool = before.pool.after(model.network, batch, taken.time[0], given.members, hit, group, since)
    return _bounded(replace(model, pool=pool)), given.prediction.values() - rows.y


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


def warn_of_faults(source: SeriesSource, reasons: NDArray) -> None:
    """Name the results that were left out, by their reasons."""
    for reason, count in Counter(filter(None, reasons.tolist())).most_common(_MOST_NAMED * 3):
        index, series = np.flatnonzero(reasons == reason)[:_MOST_NAMED], source.plant.series
        stamps = (str(series.stamp(time)) for time in source.results.time[index])
        if (keys := source.results.group) is not None:
            stamps = (f"{stamp} of {key!r}" for stamp, key in zip(stamps, keys[index], strict=True))
        places = list(stamps) if series.timing.time else source.places(index)
        more = " and more" * (count > len(places))
        text = f"Left out {counted(count, 'result')}, as {reason}: {', '.join(places)}{more}."
        remedy = "If the plant really ran like that, give them again with {}."
        accept = Remedy(
            remedy.format("accept_unfamiliar=True"), remedy.format("--accept-unfamiliar")
        )
        warn(text, "faulty input", rows=count, remedy=accept)
