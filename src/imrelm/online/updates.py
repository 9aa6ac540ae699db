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

from imrelm.data.cells import Batch, Rows, uniform
from imrelm.errors import InputError, Remedy
from imrelm.linalg.arrays import map_arrays
from imrelm.linalg.cholesky import CholeskyFactor
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments, MomentsList
from imrelm.linalg.threads import block_rows, one_blas_thread
from imrelm.model.model import Model, UpdateState
from imrelm.model.prediction import Tally
from imrelm.network.layers import Linear
from imrelm.network.network import Network
from imrelm.network.stacked import Adapted
from imrelm.online.gate import Learnt
from imrelm.sources.source import Source, add
from imrelm.tasks.calibration import MEMORY, Outcomes
from imrelm.training.problem import batch_moments, window_moments
from imrelm.training.progress import Progress
from imrelm.training.ridge import factor_moments, readout
from imrelm.training.survey import fading
from imrelm.trust.calibrating import outcome_memory
from imrelm.trust.novelty import Reservoir, followed, reservoir_of

# The penalty grows in proportion to any dispersion above this. Less would follow drift later.
_LOW_NOISE = 0.02
_DEVIATIONS = 2.0  # Added to chance's mean. More would learn less noise, and follow less drift.
_PROBES = 8  # More would estimate the degrees of freedom better, at L² operations each.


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
            Reservoir.join([self.recalled, other.recalled]).thinned(),
            self.inputs + other.inputs,
        )


def learn(model: Model, source: Source, progress: Progress, served: Network | None = None) -> Model:
    """Return the model after it has learnt the source's rows. The given one is not changed.

    The calibration set takes the errors of the network that `served` them: by default, its own.
    """
    model = _with_dispersion(model)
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
        readouts = _shrunk(model, state, tuple(solved))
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


def learn_offset(model: Model, source: Source, progress: Progress) -> tuple[Model, NDArray]:
    """Correct only the bias. Return the model, and the errors before that on a sample of the rows.

    It shifts the targets' scaling, so later updates keep the offset.
    """
    model.task.moved(np.ones(1), np.ones(1))  # A classifier refuses before any row is read.
    share = MEMORY / max(source.count(), 1)

    def measure(rows: Rows) -> Tally:
        predicted = model.predict(rows.cells).values().reshape(rows.y.shape)
        errors = (predicted - rows.y)[uniform(rows.index, 0) < share]
        sums = Tally(weight=rows.weight.sum(), statistics=model.task.statistics(rows))
        sums |= {"actual": rows.weight @ rows.y, "predicted": rows.weight @ predicted}
        return Tally(sums, inputs=Learnt.of(model, rows), errors=[errors])

    with progress.task("Learning") as watch:
        sums = source.reduce(measure, block_rows(len(model.encoder.schema.names)), watch)
    if sums is None or not sums["weight"]:
        return model, np.empty(0)
    task = model.task.moved(sums["actual"] / sums["weight"], sums["predicted"] / sums["weight"])
    state = model.state and sums["inputs"].added_to(model, model.state)
    model = replace(model, task=task.widened(sums["statistics"]), state=state)
    return model, np.concatenate(sums["errors"])


def _measure(model: Model, served: Network, count: int, rows: Rows) -> _Increment:
    settings, network, seen = model.settings, model.network, state_of(model).seen
    batch = replace(model.coder(rows), group=None)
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


def _with_dispersion(model: Model) -> Model:
    """Before a correction's first update, measure the noise, and raise the penalty to suit it."""
    network, state, outcomes = model.network, model.state, model.calibration.outcomes
    asked = isinstance(network, Adapted) and network.row_weight and len(outcomes)
    if not (asked and state and state.dispersion is None):
        return model
    # Pearson's estimate for each score, from the rows that the fit left out.
    residual, weight = model.task.loss.working(*model.task.calibrator.remembered(outcomes))
    dispersion = np.average(weight[:, None] * residual**2, axis=0, weights=outcomes.weight)
    alpha = state.alphas[0] * max(float(dispersion.mean()) / _LOW_NOISE, 1.0)
    state = replace(state, dispersion=dispersion, alphas=(alpha,), factors=None)
    return replace(model, state=state)


def _shrunk(model: Model, state: UpdateState, readouts: tuple[Linear, ...]) -> tuple[Linear, ...]:
    """Shrink a guided model's correction, solved from its new `state`, so that it learns no noise.

    If the frozen network is still right, its errors are noise, of the size that the fit measured.
    A ridge regression on them would explain a known sum of squares by chance. So the correction is
    scaled by 1 − chance / explained, if positive (James and Stein, 1961). Drift explains far more.
    """
    if not (isinstance(model.network, Adapted) and state.factors and state.dispersion is not None):
        return readouts
    (moments,), (weights,) = state.moments, (readout.weights for readout in readouts)
    noise = state.dispersion * model.network.row_weight * _new_share(model, state)

    def kept(explained: NDArray, freedom: float, noise: NDArray) -> NDArray:
        chance = noise * (freedom + _DEVIATIONS * np.sqrt(2 * freedom))
        return np.maximum(1 - chance / np.maximum(explained, 1e-100), 0.0)

    # The mean is judged apart, so that a mere offset does not bring the nodes' noise with it.
    mean = moments.y_mean * kept(moments.weight * moments.y_mean**2, 1.0, noise)
    noise = noise * np.maximum(1 + mean, 0.01) ** model.task.loss.power  # At the new level.
    freedom = _degrees_of_freedom(state.factors[0], state.alphas[0], len(weights))
    weights = weights * kept((weights * moments.cross).sum(axis=0), freedom, noise)
    return (Linear(weights, mean - moments.x_mean @ weights),)


def _new_share(model: Model, state: UpdateState) -> float:
    """Return Σw² of the updates' rows over Σw of all, as they fade. The fit's bring no noise."""
    settings = model.settings

    def total(rows: int, factor: float) -> float:
        rows = min(rows, settings.window or rows)
        return rows if factor == 1 else (1 - factor**rows) / (1 - factor)

    new = total(state.seen - state.fitted_on, settings.forgetting**2)
    return new / total(state.seen, settings.forgetting)


def _degrees_of_freedom(factor: CholeskyFactor, alpha: float, width: int) -> float:
    """Return the trace of G(G + αI)⁻¹, by Hutchinson's (1989) estimator with fixed probes."""
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (width, _PROBES))
    return max(width - alpha * (probes * factor.solve(probes)).sum() / _PROBES, 0.0)
