"""The choice of a chain's nodes, width and penalties, and the test of its depth. Not in the paper.

Spectra and lagged sensors are nearly linear in collinear inputs, and steep nodes then do worse than
ridge regression. Nodes with tiny weights are linear, so ridge regression is one of the candidates.
Curved nodes extrapolate far worse than linear ones, so they must win by a significant margin.

Where the usual validation error is optimistic, whole chains are cross-validated on k folds.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Batch
from imrelm.linalg.ridge import BayesianRidge
from imrelm.linalg.threads import map_blocks
from imrelm.methods.paper.growing import GrowingChain
from imrelm.network.layers import Dense, Linear, difference_weights, draw_weights, uniform_weights
from imrelm.network.network import Chain
from imrelm.network.univariate import Unbounded
from imrelm.training.problem import Problem
from imrelm.training.ridge import Ridge, path_losses
from imrelm.validation.splitter import FOLDS, blocked_folds, k_folds

Additions = Iterator[tuple[float | str, bool]]  # Each added layer's penalty, and if it may be kept.

_SOFT_SCALE = 0.1  # Larger would repeat the curved nodes, and smaller the linear ones.
# Cubic terms are then too faint for the least penalty, and the outputs still have enough digits.
_LINEAR_SCALE = {"float64": 0.002, "float32": 0.05}
_MANY_INPUTS = 10  # With fewer, curved nodes soon learn a plane, unless the rows drift.
_FEW_ROWS = 1500  # With more, leave-one-out is less optimistic, and folds cost more.
_TRIAL_NODES = 200  # More would foretell a full layer's error better, at a cost of their square.
_STRAIGHT = "soft", "linear"
_NARROWEST = 50  # Fewer nodes would save little time.
_WIDTHS = 27  # About 12% apart. Finer steps would mostly follow noise.
_NEAR = 1.02  # The squared error that may be given up for a narrower, quicker layer.
_LEAST_ALPHA = 1e-8  # Over the mean eigenvalue. With no forcing, the widths' factor needs some.


def first_layer(problem: Problem, seed: int) -> tuple[GrowingChain, Additions]:
    """Return the solved layer, and the terms on which others are added to it."""
    settings, (rows, inputs) = problem.settings, problem.subsample.x.shape
    candidates = _Candidates(problem, seed)
    tunes = settings.alpha == "auto" and settings.tries_linear and rows >= 2 * FOLDS
    enough = tunes and inputs >= (1 if settings.ordered else _MANY_INPUTS)
    # The last rows of a series often resemble those before them more than the future will. But a
    # model that forgets predicts only a little way ahead, which they validate well.
    looks_far = settings.ordered and settings.forgetting == 1
    blocked = enough and looks_far and not problem.leaves_one_out
    if blocked:
        grown = _by_blocked_folds(candidates)
    elif settings.nodes != "auto" and inputs:  # With no inputs, every kind is the same.
        grown = candidates.solved(settings.nodes)
    else:
        grown = _by_validation_rows(candidates) if enough else candidates.solved("curved")

    if settings.n_hidden == "auto" and grown.first.width == settings.width:
        alpha = grown.solver.alpha
        # The last rows of a series are too few to overrule the penalty that its folds chose.
        again = alpha if settings.ordered else settings.alpha
        grown = grown.narrowed(best_width(grown.ridge, alpha)).solve(again)

    left_out = tunes and problem.leaves_one_out
    few = rows <= _FEW_ROWS and problem.coder.task.has_intervals
    if left_out and few and problem.complete and settings.spectra is not None:
        grown.solve(_likeliest_alpha(grown.ridge))

    # Above the first layer, leave-one-out is approximate: a row's target has shaped the other rows'
    # features. That matters after a nearly exact fit, and in regression on few rows.
    if blocked or (left_out and (few or grown.first.nodes in _STRAIGHT)):
        return grown, _confirmed_by_folds(problem, grown.first)
    return grown, repeat((settings.alpha, True))


class _Candidates:
    """The kinds of first layer, all from one seed."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.settings, self._seed = problem, problem.settings, seed
        self._rng = np.random.default_rng(seed)  # Curved, soft and linear nodes share its draws.

    def chain(self, nodes: str, width: int | None = None) -> Chain:
        """Return a layer with no read-out yet. Given no width, linear nodes are one a direction."""
        settings, x = self.settings, self.problem.subsample.x
        rng = np.random.default_rng(self._seed)
        if nodes == "uniform":  # `imrelm.textbook` draws the same ones from this seed.
            linear = uniform_weights(rng, x.shape[1], settings.width)
        elif nodes == "differences":
            linear = difference_weights(rng, x, width or settings.width)
        elif nodes == "curved":
            linear = self._curved.only(slice(width))
        elif nodes == "soft":
            weights, bias = self._curved.weights, self._curved.bias
            linear = Linear(weights * _SOFT_SCALE, bias * np.sqrt(_SOFT_SCALE))
        else:
            weights = self._directions if width is None else self._mixed(width)
            size = 1.0 if settings.standardize else float(np.abs(x).max()) or 1.0
            bias = np.full(weights.shape[1], float(settings.activation == "relu"))
            linear = Linear(weights * (_LINEAR_SCALE[settings.dtype] / size), bias)
        # The encoder squashes large inputs, which would bend nodes that are meant to be straight.
        entry = Unbounded(self.problem.coder.encoder.scaling[1]) if nodes in _STRAIGHT else None
        layer = Dense(linear, settings.activation)
        return self.problem.cast(Chain((layer,), (), (), entry, (None,), drawn=nodes))

    def solved(self, nodes: str, alpha: float | None = None) -> GrowingChain:
        """Solve one kind at full width, with the penalty that folds chose for its `chain`."""
        settings = self.settings
        width = count = settings.width
        if nodes == "linear":
            count = self._directions.shape[1]
            width = max(count, _NARROWEST) if settings.n_hidden == "auto" else width
        grown = GrowingChain(self.problem, self.chain(nodes, width))
        return grown.solve(settings.alpha if alpha is None else alpha * (width / count))

    @cached_property
    def _curved(self) -> Linear:
        return draw_weights(self._rng, self.problem.subsample.x.shape[1], self.settings.width)

    @cached_property
    def _directions(self) -> NDArray:
        """The inputs' axes or, with fewer nodes, a randomised principal subspace of the inputs."""
        x, drawn = self.problem.subsample.x, self._curved.weights
        inputs, nodes = drawn.shape
        return np.eye(inputs) if inputs <= nodes else np.linalg.qr(x.T @ (x @ drawn))[0]

    def _mixed(self, width: int) -> NDArray:
        """Mix the directions into so many nodes. Orthonormal rows leave the ridge fit as it is."""
        count = self._directions.shape[1]
        mixing = np.linalg.qr(self._rng.normal(size=(width, count)))[0].T * np.sqrt(width / count)
        return self._directions @ mixing


def _by_validation_rows(candidates: _Candidates) -> GrowingChain:
    """Take the better of steep and soft nodes if they beat linear ones in a paired test."""
    problem, local = candidates.problem, _on_subsample(candidates.problem)
    best = candidates.solved("differences" if _differences_lead(candidates, local) else "curved")
    linear = _row_losses(GrowingChain(local, candidates.chain("linear")).solve("auto"))
    least = _row_losses(best)
    if not _is_significant(linear - least, errors=4):  # A wider lead spares the fit of soft nodes.
        soft = GrowingChain(local, candidates.chain("soft")).solve("auto")
        if (losses := _row_losses(soft)).sum() < least.sum():
            best, least = soft, losses
    if not _is_significant(linear - least):
        return candidates.solved("linear")
    return best if best.problem is problem else candidates.solved("soft")


def _differences_lead(candidates: _Candidates, local: Problem) -> bool:
    """Tell whether differences beat curved nodes in narrow layers, which are quick to solve."""
    if not local.settings.tries_differences or local.settings.ordered:
        return False  # A series soon leaves the rows that the nodes would come from.
    width = min(_TRIAL_NODES, local.settings.width)
    curved, differences = (
        _row_losses(GrowingChain(local, candidates.chain(nodes, width)).solve("auto"))
        for nodes in ("curved", "differences")
    )
    return _is_significant(curved - differences)


def _row_losses(grown: GrowingChain) -> NDArray:
    rows, scores = grown.problem.validation, grown.scores
    return rows.weight * np.square(rows.target - (0.0 if scores is None else scores)).sum(axis=1)


def _by_blocked_folds(candidates: _Candidates) -> GrowingChain:
    """Choose the penalty, and between curved and linear nodes, on contiguous folds of a series."""
    problem, asked = candidates.problem, candidates.settings.nodes
    nodes = "linear" if asked == "auto" else asked
    alpha, losses = next(_fold_errors(problem, candidates.chain(nodes)))
    if asked == "auto":
        curved_alpha, curved_losses = next(_fold_errors(problem, candidates.chain("curved")))
        if _is_significant(losses - curved_losses):
            nodes, alpha = "curved", curved_alpha
    return candidates.solved(nodes, alpha)


def _confirmed_by_folds(problem: Problem, first: Chain) -> Additions:
    """Let folds choose each added layer's penalty, and say if it beats the best depth so far."""
    depths = _fold_errors(problem, first)
    _, least = next(depths)
    for alpha, losses in depths:
        if gains := _is_significant(least - losses):
            least = losses
        yield alpha, gains


def _fold_errors(problem: Problem, first: Chain) -> Iterator[tuple[float, NDArray]]:
    """Grow a chain without each fold. Yield each depth's best penalty, and the folds' log loss."""
    local = _on_subsample(problem)
    rows, deal = local.subsample, k_folds
    if not problem.leaves_one_out:
        rows, deal = Batch.join([rows, problem.validation]), blocked_folds
    fold = deal(np.arange(len(rows)), FOLDS, rows.group)

    def without(k: int) -> GrowingChain:
        rest = rows[fold != k]
        part = replace(local, rows=len(rest), subsample=rest, importance=rest.weight)
        return GrowingChain(replace(part, held_out=rows[fold == k]), first)

    def deepen(chain: GrowingChain) -> None:
        chain.solve(alpha).add_layer()

    chains = list(map_blocks(without, range(FOLDS)))
    while True:
        alphas, losses = path_losses([chain.ridge for chain in chains])
        best = np.argmin(losses.sum(axis=0))
        alpha = float(alphas[best])
        yield alpha, np.log(losses[:, best] + 1e-100)  # An exact fit has no log.
        list(map_blocks(deepen, chains))


def _is_significant(gains: NDArray, errors: float = 2) -> bool:
    """Tell whether the mean of paired gains is above so many standard errors."""
    return bool(gains.mean() * np.sqrt(len(gains) - 1) > errors * gains.std())


def _on_subsample(problem: Problem) -> Problem:
    """Let the subsample stand for all the rows, so that a trial makes no pass over the source."""
    if problem.in_memory:
        return problem
    settings = replace(problem.settings, device="cpu")
    rows = replace(problem.subsample, weight=problem.importance)
    return replace(problem, settings=settings, rows=len(rows), subsample=rows, complete=True)


def _likeliest_alpha(ridge: Ridge) -> float:
    """Return the penalty of greatest marginal likelihood.

    With more channels than rows, the leave-one-out error often has a false minimum at an exact fit.
    """
    rows = ridge.problem.subsample
    # To the likelihood, even one row that was entered twice would prove that there is no noise.
    distinct = np.unique(rows.x, axis=0, return_index=True)[1]
    rows, hidden = rows[distinct], ridge.own[distinct] - ridge.moments.x_mean
    return BayesianRidge(hidden @ hidden.T, rows.target, rows.weight).alpha * rows.weight.sum()


def best_width(ridge: Ridge, alpha: float) -> int:
    """Return the narrowest layer whose validation error is near the best."""
    widths = np.geomspace(_NARROWEST, ridge.own.shape[1], _WIDTHS).round().astype(int)
    losses = width_losses(ridge, max(alpha, _LEAST_ALPHA * ridge.scale), widths)
    return int(widths[np.argmax(losses <= _NEAR * losses.min())])


def width_losses(ridge: Ridge, alpha: float, widths: NDArray) -> NDArray:
    """Return the validation rows' squared error with the first so many nodes, for rising widths.

    The leading blocks of an unpivoted Cholesky factor are the factors of every narrower layer. So
    in whitened features, a narrower layer's predictions and leverages are partial sums.
    """
    problem, moments, validation = ridge.problem, ridge.moments, ridge.problem.validation
    identity = np.eye(len(moments.x_mean))
    root = np.linalg.cholesky(moments.gram + alpha * identity)
    whiten = scipy.linalg.solve_triangular(root, identity, lower=True).T
    solution = whiten.T @ moments.cross
    # A held-out row has no weight in the fit, and so no leverage.
    fitted_weight = problem.on_validation(lambda x: np.zeros(len(x)), problem.subsample.weight)

    def block(rows: slice) -> NDArray:
        white, losses = (ridge.validation_outputs[rows] - moments.x_mean) @ whiten, []
        errors = validation.target[rows] - moments.y_mean
        leverage = fitted_weight[rows] / moments.weight
        for nodes in map(slice, [0, *widths], widths):
            errors -= white[:, nodes] @ solution[nodes]
            leverage += fitted_weight[rows] * np.square(white[:, nodes]).sum(axis=1)
            squares = np.square(errors).sum(axis=1) / (1 - leverage) ** 2
            losses.append(validation.weight[rows] @ squares)
        return np.array(losses)

    return np.sum(ridge.by_blocks(block), axis=0)
