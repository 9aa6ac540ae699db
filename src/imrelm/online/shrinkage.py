"""James–Stein shrinkage of a guided model's correction, so that updates do not learn noise.

If the frozen network is still right, its errors are noise, of the size that the fit measured. A
ridge regression on them would explain a known sum of squares by chance. So the correction is scaled
by 1 − chance / explained, if that is positive (James and Stein, 1961). Drift explains far more.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.cholesky import CholeskyFactor
from imrelm.model.model import Model, UpdateState
from imrelm.network.layers import Linear
from imrelm.network.stacked import Adapted

# The penalty grows in proportion to any dispersion above this. Less would follow drift later.
_LOW_NOISE = 0.02
_DEVIATIONS = 2.0  # Added to chance's mean. More would learn less noise, and follow less drift.
_PROBES = 8  # More would estimate the degrees of freedom better, at L² operations each.


def with_dispersion(model: Model) -> Model:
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


def shrunk(model: Model, state: UpdateState, readouts: tuple[Linear, ...]) -> tuple[Linear, ...]:
    """Shrink the read-outs that were solved from the model's new `state`, if that is due."""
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
