"""The choice of the first layer's random nodes, and of their number. Not in the paper.

Spectra and lagged sensors are nearly linear in collinear inputs, and steep nodes then do worse than
ridge regression. Nodes with tiny weights are linear, so ridge regression is one of the candidates.
Curved nodes extrapolate far worse than linear ones, so they must win by a significant margin.
On images, nodes from differences of rows take the place of curved ones.
"""

from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.ridge import KernelRidge
from imrelm.methods.paper.folds import FoldErrors, Folds, is_significant, on_subsample
from imrelm.methods.paper.growing import GrowingChain
from imrelm.network.layers import Dense, Linear, difference_weights, draw_weights, uniform_weights
from imrelm.network.network import Chain
from imrelm.network.univariate import Unbounded
from imrelm.training.problem import Problem
from imrelm.training.ridge import Ridge
from imrelm.validation.splitter import FOLDS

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


class Candidates:
    """The kinds of first layer, each as a chain of one layer that has no read-out yet."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.settings, self._seed = problem, problem.settings, seed
        self._rng = np.random.default_rng(seed)  # Curved, soft and linear nodes share its draws.
        self._shape = problem.subsample.x.shape[1], self.settings.width

    def uniform(self) -> Chain:
        """Return the nodes of the literature, which `imrelm.textbook` draws from the same seed."""
        rng = np.random.default_rng(self._seed)
        return self._chain("uniform", uniform_weights(rng, *self._shape))

    def curved(self) -> Chain:
        """Return a mix of dense and sparse nodes."""
        return self._chain("curved", self._drawn)

    def soft(self) -> Chain:
        """Return the curved nodes with smaller weights, so that they bend only a little."""
        weights, bias = self._drawn.weights * _SOFT_SCALE, self._drawn.bias * np.sqrt(_SOFT_SCALE)
        return self._chain("soft", Linear(weights, bias))

    def linear(self, mixing: NDArray | None = None) -> Chain:
        """Return nodes on the straight part of the activation: one per direction, or mixtures."""
        settings, x = self.settings, self.problem.subsample.x
        weights = self._directions if mixing is None else self._directions @ mixing
        bias = np.full(weights.shape[1], float(settings.activation == "relu"))
        size = 1.0 if settings.standardize else float(np.abs(x).max()) or 1.0
        return self._chain("linear", Linear(weights * (_LINEAR_SCALE[settings.dtype] / size), bias))

    def differences(self, count: int | None = None) -> Chain:
        """Return nodes whose weights are differences of rows: a full layer, or so many."""
        rng, x = np.random.default_rng(self._seed), self.problem.subsample.x
        return self._chain("differences", difference_weights(rng, x, count or self.settings.width))

    def solved(self, nodes: str, folds: FoldErrors | None = None) -> GrowingChain:
        """Solve one kind at full width, with the penalty that its folds chose, if it has any."""
        first, growth = self._full_linear() if nodes == "linear" else (getattr(self, nodes)(), 1.0)
        alpha = folds.alpha * growth if folds else self.settings.alpha
        return GrowingChain(self.problem, first).solve(alpha)

    def _full_linear(self) -> tuple[Chain, float]:
        """Return linear nodes at the layer's width, and the factor by which their penalty grows."""
        # Orthonormal rows mix the directions into all the nodes, and leave the ridge fit as it is.
        count = self._directions.shape[1]
        width = max(count, _NARROWEST) if self.settings.n_hidden == "auto" else self.settings.width
        mixing = np.linalg.qr(self._rng.normal(size=(width, count)))[0].T * np.sqrt(width / count)
        return self.linear(mixing), width / count

    @cached_property
    def _drawn(self) -> Linear:
        return draw_weights(self._rng, *self._shape)

    @cached_property
    def _directions(self) -> NDArray:
        """The inputs' axes or, with fewer nodes, a randomised principal subspace of the inputs."""
        x, drawn = self.problem.subsample.x, self._drawn.weights
        inputs, nodes = drawn.shape
        return np.eye(inputs) if inputs <= nodes else np.linalg.qr(x.T @ (x @ drawn))[0]

    def _chain(self, nodes: str, linear: Linear) -> Chain:
        # The encoder squashes large inputs, which would bend nodes that are meant to be straight.
        entry = Unbounded(self.problem.coder.encoder.scaling[1]) if nodes in _STRAIGHT else None
        layer = Dense(linear, self.settings.activation)
        return self.problem.cast(Chain((layer,), (), (), entry, (None,), drawn=nodes))


def first_layer(problem: Problem, seed: int) -> tuple[GrowingChain, bool]:
    """Return the solved layer, and whether k-fold cross-validation must confirm each added one."""
    settings, (rows, inputs) = problem.settings, problem.subsample.x.shape
    candidates = Candidates(problem, seed)
    tunes = settings.alpha == "auto" and settings.tries_linear and rows >= 2 * FOLDS
    enough = tunes and inputs >= (1 if settings.ordered else _MANY_INPUTS)
    # A model that forgets predicts only a little way ahead, which the last rows validate well.
    looks_far = settings.ordered and settings.forgetting == 1
    blocked = enough and looks_far and not problem.leaves_one_out
    if enough and settings.nodes == "auto":
        grown = (_by_blocked_folds if blocked else _by_validation_rows)(candidates)
    else:
        # With no inputs there is nothing to draw, and every kind is the same.
        nodes = "curved" if settings.nodes == "auto" or not inputs else settings.nodes
        folds = Folds(problem, getattr(candidates, nodes)()).error if blocked else None
        grown = candidates.solved(nodes, folds)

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
    return grown, blocked or (left_out and (few or grown.first.nodes in _STRAIGHT))


def _likeliest_alpha(ridge: Ridge) -> float:
    """Return the penalty of greatest marginal likelihood.

    With more channels than rows, the leave-one-out error often has a false minimum at an exact fit.
    """
    rows = ridge.problem.subsample
    # To the likelihood, even one row that was entered twice would prove that there is no noise.
    distinct = np.unique(rows.x, axis=0, return_index=True)[1]
    rows, hidden = rows[distinct], ridge.own[distinct] - ridge.moments.x_mean
    return KernelRidge(hidden @ hidden.T, rows.target, rows.weight).alpha * rows.weight.sum()


def _by_blocked_folds(candidates: Candidates) -> GrowingChain:
    """Choose between curved and linear nodes, and the penalty, on contiguous folds of a series."""
    linear = Folds(candidates.problem, candidates.linear()).error
    curved = Folds(candidates.problem, candidates.curved()).error
    if curved.beats(linear):
        return candidates.solved("curved", curved)
    return candidates.solved("linear", linear)


def _by_validation_rows(candidates: Candidates) -> GrowingChain:
    """Take the better of steep and soft nodes if they beat linear ones in a paired test."""
    problem, local = candidates.problem, on_subsample(candidates.problem)
    best = candidates.solved("differences" if _differences_lead(candidates, local) else "curved")
    linear = GrowingChain(local, candidates.linear()).solve("auto").row_losses()
    least = best.row_losses()
    if not is_significant(linear - least, errors=4):  # A wider lead spares the fit of soft nodes.
        soft = GrowingChain(local, candidates.soft()).solve("auto")
        if (losses := soft.row_losses()).sum() < least.sum():
            best, least = soft, losses
    if not is_significant(linear - least):
        return candidates.solved("linear")
    return best if best.problem is problem else candidates.solved("soft")


def _differences_lead(candidates: Candidates, local: Problem) -> bool:
    """Tell whether differences beat curved nodes in narrow layers, which are quick to solve."""
    if not local.settings.tries_differences or local.settings.ordered:
        return False  # A series soon leaves the rows that the nodes would come from.
    count = min(_TRIAL_NODES, local.settings.width)
    curved, differences = (
        GrowingChain(local, first).solve("auto").row_losses()
        for first in (candidates.curved().narrowed(count), candidates.differences(count))
    )
    return is_significant(curved - differences)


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
