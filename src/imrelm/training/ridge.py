"""Ridge read-outs, and their predictions for rows that are left out.

With weights w, centred features h and A = Σ w·hhᵀ + αI, take a ridge map f whose residual on row i
is r. Refitted without that row and evaluated at centred features u, it gives

    f(u) − c·r / (1 − ℓ),    c = w·(1/Σw + uᵀA⁻¹h),    ℓ = w·(1/Σw + hᵀA⁻¹h),

where ℓ is the row's leverage and c its pull on u. In a first layer u is h. Above it, u is what the
layers below would have given had they not seen the row.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.cholesky import EPSILON, factor_gram
from imrelm.linalg.factor import CholeskyFactor
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments
from imrelm.linalg.threads import map_blocks, split
from imrelm.network.layers import Linear
from imrelm.training.problem import Problem

# Penalties are relative to the Gram matrix's mean eigenvalue. The least stays above its rounding.
_GRID = 10.0 ** np.arange(3.0, -8.1, -0.5)
_FLOAT32_NOISE = 1e-5
_LEAST_SLACK = 1e-10

Transform = Callable[[NDArray], NDArray]


def factor_moments(moments: Moments, alpha: float, gram: NDArray | None = None) -> CholeskyFactor:
    # Features that are constant leave a Gram matrix of pure rounding, which must not be scaled up.
    gram = moments.gram if gram is None else gram
    return CholeskyFactor(*factor_gram(gram, alpha, least_scale=EPSILON * moments.weight))


def readout(moments: Moments, weights: NDArray) -> Linear:
    """Add the unpenalised intercept."""
    return Linear(weights, moments.y_mean - moments.x_mean @ weights)


class _Primal:
    """The system (HᵀH + αI)β = HᵀT, with a row for each node."""

    def __init__(self, problem: Problem, moments: Moments, own: NDArray) -> None:
        self.weight, self.mean, self.own = problem.subsample.weight, moments.x_mean, own
        self.matrix = moments.gram
        self.trace = float(np.trace(self.matrix))

    def right_side(self, moments: Moments, targets: NDArray) -> NDArray:
        return moments.cross

    def weights(self, solution: NDArray) -> NDArray:
        return solution

    def coordinates(self, hidden: NDArray) -> NDArray:
        """Return the rows that turn a solution into predictions."""
        return hidden - self.mean

    def own_terms(self, rows: slice, transform: Transform) -> tuple[NDArray, NDArray]:
        """Return the subsample rows' coordinates, and their part in the right side, transformed."""
        coordinates = transform(self.coordinates(self.own[rows]))
        return coordinates, coordinates * self.weight[rows, None]


class _Dual(_Primal):
    """The system (HHᵀ + αI)a = T with β = Hᵀa, with a row for each training row."""

    def __init__(self, problem: Problem, moments: Moments, own: NDArray) -> None:
        self.mean, self.root = moments.x_mean, np.sqrt(problem.subsample.weight)[:, None]
        self.basis = (own - self.mean) * self.root
        self.kernel = self.basis @ self.basis.T
        self.trace = float(np.trace(self.kernel))
        # Centring leaves one null direction. No right side has a part in it, so fill it in.
        self.matrix = self.kernel + self.root * self.root.T * (
            self.trace / len(own) / moments.weight
        )

    def right_side(self, moments: Moments, targets: NDArray) -> NDArray:
        return (targets - moments.y_mean) * self.root

    def weights(self, solution: NDArray) -> NDArray:
        return self.basis.T @ solution

    def coordinates(self, hidden: NDArray) -> NDArray:
        return (hidden - self.mean) @ self.basis.T

    def own_terms(self, rows: slice, transform: Transform) -> tuple[NDArray, NDArray]:
        root = self.root[rows]
        units = np.eye(len(root), len(self.root), rows.start)
        return transform(self.kernel[rows] / root), transform(units) * root


class Ridge:
    """One layer's outputs, ready for any penalty and any targets.

    `own` is the layer's output on the subsample, and `rated` on the rated rows. They may stand for
    a larger number of `nodes`.
    """

    def __init__(
        self, problem: Problem, moments: Moments, own: NDArray, rated: NDArray, nodes: int = 0
    ) -> None:
        self.problem, self.moments, self.own, self.rated = problem, moments, own, rated
        dual = problem.complete and len(own) < own.shape[1]
        self.system = (_Dual if dual else _Primal)(problem, moments, own)
        self.scale = max(self.system.trace / (nodes or own.shape[1]), EPSILON * moments.weight)
        self.least_alpha = _FLOAT32_NOISE * self.scale if own.dtype == np.float32 else 0.0
        self.influences: dict[float, tuple[NDArray, NDArray]] = {}  # At the penalties rated.

    def solver(self, alpha: float | str) -> "Solver":
        alpha = best_alpha([self]) if isinstance(alpha, str) else float(alpha)
        solver = Solver(self, self.system, max(alpha, self.least_alpha))
        if isinstance(self.system, _Dual) and solver.singular:
            # Repeated rows with different targets defeat the dual form, but not the primal.
            check_memory(6 * self.own.shape[1] ** 2, self.own.shape[1])
            return Solver(self, _Primal(self.problem, self.moments, self.own), solver.alpha)
        return solver

    def terms(self, system: _Primal, rows: slice, transform: Transform) -> tuple[NDArray, ...]:
        """Return the coordinates of h and u, and the rows' part in the right side, transformed."""
        own, part = system.own_terms(rows, transform)
        same = self.rated is self.own
        return own, own if same else transform(system.coordinates(self.rated[rows])), part

    def losses(self, alphas: NDArray) -> NDArray:
        """Return the rated rows' squared error at each penalty, from one eigendecomposition."""
        problem, system, rated = self.problem, self.system, self.problem.validation
        if not len(rated):
            return np.zeros(len(alphas))
        eigenvalues, vectors = np.linalg.eigh(system.matrix)
        gains = 1 / (np.maximum(eigenvalues, 0.0)[:, None] + alphas)
        right = vectors.T @ system.right_side(self.moments, problem.subsample.target)
        solutions = (gains[:, :, None] * right[:, None, :]).reshape(len(gains), -1)

        def residuals(coordinates: NDArray, rows: slice) -> NDArray:
            fitted = (coordinates @ solutions).reshape(len(coordinates), len(alphas), -1)
            return (rated.target[rows] - self.moments.y_mean)[:, None, :] - fitted

        def rate(rows: slice) -> tuple[NDArray, NDArray, NDArray]:
            if problem.held_out is not None:
                errors = residuals(system.coordinates(self.rated[rows]) @ vectors, rows)
                slack = pull = np.ones(errors.shape[:2])
            else:
                own, other, part = self.terms(system, rows, lambda x: x @ vectors)
                share = problem.subsample.weight[rows, None] / self.moments.weight
                leverage = share + (own * part) @ gains
                slack, errors = 1 - leverage, residuals(own, rows)
                pull = leverage if other is own else share + (other * part) @ gains
                shift = errors * (pull / np.maximum(slack, _LEAST_SLACK))[:, :, None]
                errors = (errors if other is own else residuals(other, rows)) + shift
            return rated.weight[rows] @ np.einsum("iat,iat->ia", errors, errors), slack, pull

        losses, slacks, pulls = zip(*map_blocks(rate, split(len(rated), 512)), strict=True)
        slack, pull = np.concatenate(slacks), np.concatenate(pulls)
        self.influences = dict(zip(alphas.tolist(), zip(slack.T, pull.T, strict=True), strict=True))
        return np.where(slack.min(axis=0) > _LEAST_SLACK, np.sum(losses, axis=0), np.inf)


def alpha_grid(ridges: Sequence[Ridge], floor: float = 0.0) -> NDArray:
    """Return the penalties to try. Like the grid, `floor` is relative to the mean eigenvalue."""
    least = max(ridge.least_alpha for ridge in ridges)
    alphas = _GRID[0.99 * floor <= _GRID] * np.mean([ridge.scale for ridge in ridges])
    return np.maximum(alphas[alphas >= 0.99 * least], least)


def best_alpha(ridges: Sequence[Ridge], floor: float = 0.0) -> float:
    """Return the penalty with the least error over all the ridges. Of equals, the largest."""
    alphas = alpha_grid(ridges, floor)
    losses = np.array(list(map_blocks(lambda ridge: ridge.losses(alphas), ridges)))
    return float(alphas[np.argmin(losses[np.isfinite(losses[:, 0])].sum(axis=0))])


class Solver:
    """A ridge system at one penalty: factored once, and solved for any targets."""

    def __init__(self, ridge: Ridge, system: _Primal, alpha: float) -> None:
        self.ridge, self.system, self.alpha = ridge, system, alpha
        self.factor = factor_moments(ridge.moments, alpha, system.matrix)

    @property
    def singular(self) -> bool:
        return bool(self.factor.correction.any())

    @property
    def sound(self) -> bool:
        """Whether the rated rows' predictions exist. A row of leverage 1 cannot be left out."""
        validated = self.ridge.problem.held_out is not None
        return validated or bool(self.influence[0].min() > _LEAST_SLACK)

    def fit(self, moments: Moments, targets: NDArray) -> Linear:
        """Solve for targets whose moments over all rows, and values on the subsample, are given."""
        solution = self.factor.solve(self.system.right_side(moments, targets))
        return readout(moments, self.system.weights(solution))

    def rated(self, fitted: Linear, targets: NDArray) -> NDArray:
        """Return the rated rows' predictions, had `fitted` not seen them."""
        ridge = self.ridge
        predictions = fitted(ridge.rated)
        if ridge.problem.held_out is not None or not self.sound:
            return predictions
        slack, pull = self.influence
        own = predictions if ridge.rated is ridge.own else fitted(ridge.own)
        return predictions - (pull / slack)[:, None] * (targets - own)

    @cached_property
    def influence(self) -> tuple[NDArray, NDArray]:
        """1 − ℓ and c for each subsample row."""
        ridge = self.ridge
        if self.alpha in ridge.influences:
            return ridge.influences[self.alpha]

        def products(rows: slice) -> tuple[NDArray, NDArray]:
            own, other, part = ridge.terms(self.system, rows, self.factor._whiten)
            return np.einsum("ij,ij->i", own, part), np.einsum("ij,ij->i", other, part)

        leverages, pulls = zip(*map_blocks(products, split(len(ridge.own), 512)), strict=True)
        share, copies = ridge.problem.subsample.weight / ridge.moments.weight, ridge.problem.copies
        leverage, pull = ((share + np.concatenate(part)) / copies for part in (leverages, pulls))
        return 1 - leverage, pull
