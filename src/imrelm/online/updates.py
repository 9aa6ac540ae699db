"""Recursive least squares for the final read-outs, with exponential forgetting or a window.

The layers stay frozen, so a read-out depends only on its moments, and equals a batch solve on all
rows. New rows update its Cholesky factor, and rows that leave a window downdate it.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Rows
from imrelm.errors import InputError, Remedy
from imrelm.linalg.arrays import map_arrays
from imrelm.linalg.cholesky import CholeskyFactor
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments, MomentsList
from imrelm.linalg.threads import block_rows, one_blas_thread
from imrelm.model.model import Model, UpdateState
from imrelm.model.prediction import Tally
from imrelm.network.network import Network
from imrelm.online.gate import Learnt
from imrelm.online.shrinkage import shrunk, with_dispersion
from imrelm.sources.source import Source, add
from imrelm.tasks.calibration import MEMORY, Outcomes
from imrelm.training.problem import Coder, batch_moments, window_moments
from imrelm.training.progress import Progress
from imrelm.training.ridge import factor_moments, readout
from imrelm.training.survey import fading
from imrelm.trust.calibrating import outcome_memory
from imrelm.trust.novelty import Reservoir, followed, merged, reservoir_of


def state_of(model: Model) -> UpdateState:
    """Return what a model keeps for updates, or say why it has none."""
    if model.state is None:
        remedy = Remedy("Fit it again, or save it without updatable=False.", "Fit it again.")
        raise InputError("This model was saved only to predict, so it cannot learn rows.", remedy)
    return model.state


@dataclass(frozen=True)
class _Increment:
    """The sums over some new rows, which add up across blocks."""

    rows: int
    moments: MomentsList
    outcomes: Outcomes
    statistics: Any
    window: list[Batch]
    recalled: Reservoir
    inputs: Learnt

    def __add__(self, other: "_Increment") -> "_Increment":
        return _Increment(
            self.rows + other.rows,
            self.moments + other.moments,
            Outcomes.join([self.outcomes, other.outcomes])[-MEMORY:],
            self.statistics + other.statistics,
            self.window + other.window,
            merged(self.recalled, other.recalled),
            self.inputs + other.inputs,
        )


def learn(model: Model, source: Source, progress: Progress, served: Network | None = None) -> Model:
    """Return the model after it has learnt the source's rows. The given one is not changed.

    The calibration set takes the errors of the network that `served` them: by default, its own.
    """
    model = with_dispersion(model)
    state, settings, task = state_of(model), model.settings, model.task
    widths = [len(moments.x_mean) for moments in state.moments]
    if state.factors is None:
        check_memory(5 * sum(width**2 for width in widths), settings.width)
    count, network = source.count(), model.network
    # Rows that will have faded by the batch's end are left out.
    source = source.weighted(
        lambda rows: (fading(settings, count, rows.index) > 0) * task.weigh(rows)
    )
    measure = functools.partial(_measure, model, served or network, count)
    size = block_rows(max(*widths, len(model.encoder.schema.names)))
    # The products are small, and NumPy and SciPy take turns.
    with one_blas_thread(), progress.task("Learning", count) as watch:
        if (new := source.reduce(measure, size, watch)) is None:
            raise InputError("There are no rows to learn from, or every weight is zero.")
        state = _advanced(model, new, count)
        pairs = zip(state.moments, state.factors or (), strict=True)
        solved = (readout(own, network.solved(own.cross, factor.solve)) for own, factor in pairs)
        readouts = shrunk(model, state, tuple(solved))
    familiar, memory = model.familiar, state.memory
    if familiar and memory is not None:
        familiar, memory = followed(settings, familiar, memory, new.recalled, state.seen)
    return replace(
        model,
        task=task.widened(new.statistics),
        network=network.with_readouts(map_arrays(lambda a: a.astype(settings.dtype), readouts)),
        calibration=model.calibration.followed(
            new.outcomes, outcome_memory(settings), task.calibrator.tuned
        ),
        rows=model.rows + new.rows,
        state=new.inputs.added_to(model, replace(state, memory=memory)),
        familiar=familiar,
    )


def learn_offset(model: Model, source: Source, progress: Progress) -> Model:
    """Correct only the bias. That shifts the targets' scaling, so later updates keep the offset."""
    model.task.moved(np.ones(1), np.ones(1))  # A classifier refuses before any row is read.

    def measure(rows: Rows) -> Tally:
        predicted = model.predict(rows.cells).values().reshape(rows.y.shape)
        sums = Tally(weight=rows.weight.sum(), statistics=model.task.statistics(rows))
        sums |= {"actual": rows.weight @ rows.y, "predicted": rows.weight @ predicted}
        return Tally(sums, inputs=Learnt.of(model, rows))

    with progress.task("Learning") as watch:
        sums = source.reduce(measure, block_rows(len(model.encoder.schema.names)), watch)
    if sums is None or not sums["weight"]:
        return model
    task = model.task.moved(sums["actual"] / sums["weight"], sums["predicted"] / sums["weight"])
    state = model.state and sums["inputs"].added_to(model, model.state)
    return replace(model, task=task.widened(sums["statistics"]), state=state)


def _measure(model: Model, served: Network, count: int, rows: Rows) -> _Increment:
    settings, network, seen = model.settings, model.network, state_of(model).seen
    batch = replace(Coder(model.encoder, model.task, settings.dtype)(rows), group=None)
    weight = np.ones(len(batch)) if settings.fades else batch.weight.copy()
    x, target = batch.x[-MEMORY:], batch.target[-MEMORY:]
    scores, spread = served(x).astype(float), model.calibration.spread
    scales = spread(x, scores) if spread else None
    return _Increment(
        len(rows),
        batch_moments(network, batch, batch.weight * fading(settings, count, batch.index)),
        Outcomes(model.task.calibrator.residual(target, scores), weight[-MEMORY:], target, scales),
        model.task.statistics(rows),
        [replace(batch, index=batch.index + seen)] if settings.window else [],
        reservoir_of(settings, replace(rows, index=rows.index + seen), seen + count, 0),
        Learnt.of(model, rows),
    )


def _advanced(model: Model, new: _Increment, count: int) -> UpdateState:
    """Add the new rows to the moments, take out those that leave the window, and factor them."""
    state, settings, network = state_of(model), model.settings, model.network
    seen, decay = state.seen + count, settings.forgetting**count
    before = state.moments if decay == 1 else tuple(moments * decay for moments in state.moments)
    moments: tuple[Moments, ...] = tuple(map(add, before, new.moments))
    # Forgetting spares α, which makes it a change of full rank: the factors are then no use.
    factors = state.factors if decay == 1 else None
    factors = _changed(factors, CholeskyFactor.update, before, new.moments)
    window, removed = state.window, state.removed * decay
    if window is not None:
        window = Batch.join([window, *new.window])
        if leaving := int(np.searchsorted(window.index, seen - (settings.window or 0))):
            old, window = window[:leaving], window[leaving:]
            gone = window_moments(network, old, settings.forgetting, seen)
            removed = removed + np.array([part.weight for part in gone])
            # Subtraction leaves rounding behind, so sum afresh each time the window turns over.
            if (2 * removed > [part.weight for part in moments]).any():
                moments = window_moments(network, window, settings.forgetting, seen)
                factors, removed = None, 0.0
            else:
                moments = tuple(map(Moments.__sub__, moments, gone))
                factors = _changed(factors, CholeskyFactor.downdate, moments, gone)
    age = state.factor_age + count
    if factors is None or age > max(len(part.x_mean) for part in moments):
        # A fresh factor sheds the updates' rounding. Once in L rows, that is still O(L²) a row.
        factors, age = tuple(map(factor_moments, moments, state.alphas)), 0
    state = replace(state, moments=moments, seen=seen, window=window, removed=removed)
    return replace(state, factors=factors, factor_age=age)


def _changed(
    factors: tuple[CholeskyFactor, ...] | None,
    change: Callable[[CholeskyFactor, NDArray], CholeskyFactor],
    rest: tuple[Moments, ...],
    part: tuple[Moments, ...],
) -> tuple[CholeskyFactor, ...] | None:
    """Update or downdate the factors by `part`. None if factoring afresh is quicker or safer."""
    if factors is None or any(factor.correction.any() for factor in factors):
        return None
    if any(few.square is not None or 4 * len(few.rows) > len(few.x_mean) for few in part):
        return None
    return tuple(
        change(factor, np.concatenate([few.rows, others.gap(few)])) if few.weight else factor
        for factor, others, few in zip(factors, rest, part, strict=True)
    )
