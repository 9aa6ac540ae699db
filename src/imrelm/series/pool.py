"""Forecast combination (Bates and Granger, 1969), by which a live sensor keeps itself right.

The members are the network as it was fitted, the network as updates have left it, two linear
models, the mean of those with bias corrections at three gains, and the last lab result. Their
weights are at least 0, sum to 1, and minimise the recent squared errors that the members made
before they had learnt each result. The intervals' width follows adaptive conformal inference (Gibbs
and Candès, 2021): it grows after each miss and shrinks after each hit, so coverage nears its aim.

All values here are standardised targets.
"""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.data.encoder import Encoder
from imrelm.linalg.arrays import pick_columns
from imrelm.linalg.moments import Moments
from imrelm.linalg.ridge import RidgePath, ridge_factor, with_signs
from imrelm.network.layers import Linear
from imrelm.network.losses import Loss
from imrelm.network.network import Network
from imrelm.network.univariate import Unbounded
from imrelm.records import stored
from imrelm.series.timing import MOST_GROUPS, Key
from imrelm.training.ridge import readout
from imrelm.validation.splitter import forward_folds

MEMBERS = (
    "fitted model",
    "updated model",
    "slow linear model",
    "quick linear model",
    "slow bias correction",
    "medium bias correction",
    "quick bias correction",
    "last lab result",
)
COVERAGE = 0.9  # The intervals that are steered. Those of any other coverage share their factor.

# Slow and quick members stand side by side, so that the weights choose the pace for each plant.
_LINE_FORGETTING = 1.0, 0.99
_BIAS_GAINS = np.array([0.02, 0.1, 0.4])
_FORGETTING = 0.998  # Of the members' errors. Less would follow a change sooner, but add noise.
_PRIOR_RESULTS = 2.0  # The pull towards equal weights, which steadies them while results are few.
# Steps of the log of the width, which shrink as 2/√results between these bounds. Long steps reach
# the coverage within a hundred results, and short ones keep the width steady.
_RATES = 0.05, 0.4
_MOST_LOG_WIDTH = 4.0  # Without a bound, a long run of hits would leave no width to grow from.
_MOST_INPUTS = 300  # Each result solves the linear models afresh, at the cube of this.
_MOST_STATES = 64  # Results that may be on their way from the lab at once.
_ALPHAS = 10.0 ** np.arange(-1.0, 4.1, 0.5)


@stored("pool state")
class PoolState:
    """The members and their weights just after one result."""

    time: float  # When its sample was taken.
    result: NDArray
    readout: Linear | None  # The network's.
    lines: tuple[Linear, ...]
    biases: NDArray  # By gain and target.
    weights: NDArray  # By member and target.
    log_width: NDArray


@stored("pool")
class Pool:
    fitted: Linear | None  # The network's read-out before any update.
    inputs: NDArray  # The encoded numbers that the linear models take,
    entry: Unbounded  # without the encoder's soft bound.
    signs: NDArray  # The monotonic constraints on their weights.
    alpha: float
    moments: tuple[Moments, ...]
    products: NDArray  # Of the members' faded errors, by target, member and member.
    results: int
    # The latest states, so that a result is judged by what was known when its sample was taken.
    states: tuple[PoolState, ...]
    # With groups, each has the states that followed its own results, and `states` just the latest.
    groups: dict[str, tuple[PoolState, ...]]

    @classmethod
    def of(cls, network: Network, rows: Batch, encoder: Encoder, time: float) -> "Pool":
        """Start from the last rows of a fit. Until a result comes, the network has all weight."""
        inputs, softness = _screened(rows, encoder.standard), encoder.scaling[1]
        signs = encoder.signs[inputs, None]
        entry, targets = Unbounded(softness[inputs]), rows.target.shape[1]
        x, ages = entry(rows.x[:, inputs].astype(float)), np.arange(len(rows))[::-1]
        moments = tuple(Moments.of(x.copy(), rows.target, f**ages) for f in _LINE_FORGETTING)
        alpha, count = _best_alpha(x, rows.target), len(MEMBERS)
        first = PoolState(
            time,
            rows.target[-1],
            network.online_readout,
            _solved(moments, alpha, signs),
            np.zeros((len(_BIAS_GAINS), targets)),
            np.eye(count)[:, [1] * targets],
            np.zeros(targets),
        )
        products = np.zeros((targets, count, count))
        return cls(first.readout, inputs, entry, signs, alpha, moments, products, 0, (first,), {})

    def for_group(self, group: Key) -> "Pool":
        """Return the pool with one group's states. A new group has no last result, and no bias."""
        if group is None:
            return self
        last = self.states[-1]
        new = replace(last, time=-np.inf, biases=np.zeros_like(last.biases))
        return replace(self, states=self.groups.get(group, (new,)))

    def known_by(self, times: NDArray) -> NDArray:
        """Return the place of the last state whose result was taken by each time."""
        known = np.array([state.time for state in self.states]) <= times[:, None]
        return (known * np.arange(len(self.states))).max(axis=1)

    def members(
        self, state: PoolState, network: Network, loss: Loss, x: NDArray, stale: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the forecasts by member, row and target, and the updated network's scores."""
        scores = [own.astype(float) for own in network.under_each(x, [self.fitted, state.readout])]
        z = self._linear_inputs(x)
        models = np.array([*map(loss.mean, scores), *(line(z) for line in state.lines)])
        mean = models.mean(axis=0)
        last = np.where(stale[:, None], mean, state.result)
        return np.concatenate([models, mean + state.biases[:, None], [last]]), scores[1]

    def after(
        self,
        network: Network,
        row: Batch,
        time: float,
        members: NDArray,
        hit: NDArray,
        group: Key,
        since: float,
    ) -> "Pool":
        """Learn one result, given the members' forecasts for it and whether the interval held.

        `network` has already learnt it. States go that no row or result `since` will ask for.
        """
        states, errors = self.for_group(group).states, row.target - members[:, 0]
        now = replace(self.states[-1], biases=states[-1].biases)
        products = _FORGETTING * self.products + errors.T[:, :, None] * errors.T[:, None, :]
        results, pool = self.results + 1, self.with_rows(row)
        rate = np.clip(2 / np.sqrt(results), *_RATES)
        counted = (1 - _FORGETTING**results) / (1 - _FORGETTING)
        mean_error = errors[: 2 + len(self.moments)].mean(axis=0)
        state = PoolState(
            time,
            row.target[0],
            network.online_readout,
            _solved(pool.moments, self.alpha, self.signs),
            now.biases + _BIAS_GAINS[:, None] * (mean_error - now.biases),
            np.column_stack([_weights(own, counted) for own in products]),
            np.clip(now.log_width + rate * (COVERAGE - hit), -_MOST_LOG_WIDTH, _MOST_LOG_WIDTH),
        )
        pool = replace(pool, products=products, results=results, states=(*states, state))
        first = max(int(pool.known_by(np.array([since]))[0]), len(pool.states) - _MOST_STATES)
        if group is None:
            return replace(pool, states=pool.states[first:])
        others = [item for item in self.groups.items() if item[0] != group][1 - MOST_GROUPS :]
        return replace(pool, states=(state,), groups=dict(others) | {group: pool.states[first:]})

    def with_rows(self, rows: Batch) -> "Pool":
        """Add rows to the linear models' moments. Every result counts once, whatever its weight."""
        z, ages, moments = self._linear_inputs(rows.x), np.arange(len(rows))[::-1], []
        for own, f in zip(self.moments, _LINE_FORGETTING, strict=True):
            both = own * f ** len(rows) + Moments.of(z.copy(), rows.target, f**ages, "rows")
            moments.append(replace(both, square=both.gram, rows=both.rows[:0]))
        return replace(self, moments=tuple(moments))

    def _linear_inputs(self, x: NDArray) -> NDArray:
        return self.entry(pick_columns(x, self.inputs).astype(float))


def _solved(moments: tuple[Moments, ...], alpha: float, signs: NDArray) -> tuple[Linear, ...]:
    """Solve each ridge regression. A quick one is shrunk towards the one before it, not to 0."""
    lines, prior = [], np.zeros(moments[0].cross.shape)
    for own in moments:
        if len(prior):
            solve = ridge_factor(own.gram, alpha).solve
            prior = with_signs(solve(own.cross + alpha * prior), signs, solve)
        lines.append(readout(own, prior))
    return tuple(lines)


def _weights(products: NDArray, results: float) -> NDArray:
    """Minimise wᵀ(E + λI)w over the simplex, as non-negative least squares on its factor."""
    count = len(products)
    least = max(products.diagonal().min(), 1e-12 * products.trace(), 1e-300)
    root = np.linalg.cholesky(products / least + _PRIOR_RESULTS / results * np.eye(count))
    # The last row asks for a sum of 1. It is met only roughly, but that changes just the scale.
    weights = scipy.optimize.nnls(np.vstack([root.T, np.ones(count)]), np.eye(count + 1)[-1])[0]
    return weights / weights.sum()


def _screened(rows: Batch, inputs: NDArray) -> NDArray:
    """Of too many inputs, keep those that covary most with the targets."""
    moments = Moments.of(rows.x[:, inputs].astype(float), rows.target, rows.weight, "none")
    strongest = np.argsort(-np.square(moments.cross).sum(axis=1), kind="stable")
    return inputs[np.sort(strongest[:_MOST_INPUTS])]


def _best_alpha(x: NDArray, target: NDArray) -> float:
    """Choose the linear models' penalty on forward folds."""
    squares = np.zeros(len(_ALPHAS))
    starts = [start for share in (0.4, 0.6, 0.8) if (start := int(share * len(x)))]
    for past, future in forward_folds(starts, len(x)) if x.size else ():
        known = Moments.of(x[past].copy(), target[past], np.ones(len(x[past])))
        path = RidgePath(known.gram, known.cross, _ALPHAS)
        scores = path.predictions((x[future] - known.x_mean) @ path.vectors) + known.y_mean
        squares += np.square(scores - target[future, None]).sum(axis=(0, 2))
    return float(_ALPHAS[squares.argmin()])
