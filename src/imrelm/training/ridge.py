"""Ridge read-outs, with their predictions for held-out rows or by leave-one-out.

With weights w, centred features h and A = Σ w·hhᵀ + αI, take a ridge map f whose residual on a row
is r. By the Sherman-Morrison formula, f refitted without that row gives, at centred features u,

    f(u) − c·r / (1 − ℓ),    c = w·(1/Σw + uᵀA⁻¹h),    ℓ = w·(1/Σw + hᵀA⁻¹h),

where ℓ is the row's leverage and c its cross-leverage. In a first layer u is h, and this is Allen's
PRESS (1974). Above it, u is what the layers below would have given had they not seen the row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.cholesky import EPSILON, CholeskyFactor
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments
from imrelm.linalg.ridge import RidgePath, ridge_factor
from imrelm.linalg.threads import map_blocks, split
from imrelm.network.layers import Linear
from imrelm.training.problem import Problem

# Penalties are relative to the Gram matrix's mean eigenvalue. The least stays above its rounding.
_ALPHAS = 10.0 ** np.arange(3.0, -8.1, -0.5)
_FLOAT32_NOISE = 1e-5  # That rounding in float32, which a smaller penalty would fit.
_LEAST_SLACK = 1e-10  # Below this, 1 − ℓ is mostly rounding, and the row cannot be left out.

T = TypeVar("T")
Transform = Callable[[NDArray], NDArray]


def factor_moments(moments: Moments, alpha: float) -> CholeskyFactor:
    return ridge_factor(moments.gram, alpha, moments.weight)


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
        filling = self.trace / len(own) / moments.weight
        self.matrix = self.kernel + self.root * self.root.T * filling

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


@dataclass(eq=False)
class Ridge:
    """One layer's outputs, ready for any penalty and any targets."""

    problem: Problem
    moments: Moments
    own: NDArray  # The outputs on the subsample.
    validation_outputs: NDArray
    nodes: int = 0  # How many nodes the outputs stand for, if more than their own number.

    def __post_init__(self) -> None:
        rows, width = self.own.shape
        form = _Dual if self.problem.complete and rows < width else _Primal
        self.system = form(self.problem, self.moments, self.own)
        self.scale = max(self.system.trace / (self.nodes or width), EPSILON * self.moments.weight)
        self.least_alpha = _FLOAT32_NOISE * self.scale if self.own.dtype == np.float32 else 0.0
        self.leverages: dict[float, NDArray] = {}  # ℓ and c, kept from the path of penalties.

    def only(self, nodes: slice) -> "Ridge":
        own = held = self.own[:, nodes].copy()
        if self.validation_outputs is not self.own:
            held = self.validation_outputs[:, nodes].copy()
        return Ridge(self.problem, self.moments.only(nodes), own, held)

    def solver(self, alpha: float | str) -> "Solver":
        """Factor the system at a penalty or, for "auto", at the one of least validation error."""
        alpha = max(best_alpha([self]) if isinstance(alpha, str) else alpha, self.least_alpha)
        solver = Solver(self, self.system, float(alpha))
        if isinstance(self.system, _Dual) and solver.factor.correction.any():
            # Repeated rows with different targets defeat the dual form, but not the primal.
            check_memory(6 * self.own.shape[1] ** 2, self.own.shape[1])
            return Solver(self, _Primal(self.problem, self.moments, self.own), solver.alpha)
        return solver

    def losses(self, alphas: NDArray) -> NDArray:
        """Return the validation rows' weighted squared error at each penalty."""
        problem, system = self.problem, self.system
        if not len(self.validation_outputs):
            return np.zeros(len(alphas))
        right = system.right_side(self.moments, problem.subsample.target)
        path = RidgePath(system.matrix, right, alphas)
        # By penalty, then ℓ or c, then row. A held-out row has none.
        leverages = np.zeros((len(alphas), 2, len(self.validation_outputs)))

        def block(rows: slice) -> NDArray:
            centred = (problem.validation.target[rows] - self.moments.y_mean)[:, None]
            if problem.leaves_one_out:
                h, u, part = self.terms(system, rows, lambda x: x @ path.vectors)
                share = problem.subsample.weight[rows, None] / self.moments.weight
                leverage = cross = share + path.products(h, part)
                own = errors = centred - path.predictions(h)
                if u is not h:
                    cross, errors = share + path.products(u, part), centred - path.predictions(u)
                errors = errors + own * (cross / np.maximum(1 - leverage, _LEAST_SLACK))[:, :, None]
                leverages[:, 0, rows], leverages[:, 1, rows] = leverage.T, cross.T
            else:
                u = system.coordinates(self.validation_outputs[rows]) @ path.vectors
                errors = centred - path.predictions(u)
            return problem.validation.weight[rows] @ np.einsum("iat,iat->ia", errors, errors)

        losses = np.sum(self.by_blocks(block), axis=0)
        self.leverages = dict(zip(alphas.tolist(), leverages, strict=True))
        return np.where(1 - leverages[:, 0].max(axis=1) > _LEAST_SLACK, losses, np.inf)

    def terms(self, system: _Primal, rows: slice, transform: Transform) -> tuple[NDArray, ...]:
        """Return the coordinates of h and u, and the rows' part in the right side, transformed."""
        h, part = system.own_terms(rows, transform)
        if self.validation_outputs is self.own:
            return h, h, part
        return h, transform(system.coordinates(self.validation_outputs[rows])), part

    def by_blocks(self, function: Callable[[slice], T]) -> list[T]:
        return list(map_blocks(function, split(len(self.validation_outputs), 512)))


def path_losses(ridges: Sequence[Ridge], floor: float = 0.0) -> tuple[NDArray, NDArray]:
    """Return falling penalties, down to `floor` mean eigenvalues, and each ridge's errors."""
    least = max(ridge.least_alpha for ridge in ridges)
    alphas = _ALPHAS[0.99 * floor <= _ALPHAS] * np.mean([ridge.scale for ridge in ridges])
    alphas = np.maximum(alphas[alphas >= 0.99 * least], least)
    return alphas, np.array(list(map_blocks(lambda ridge: ridge.losses(alphas), ridges)))


def best_alpha(ridges: Sequence[Ridge], floor: float = 0.0) -> float:
    """Return the penalty with the least error over all the ridges. Of equals, the largest."""
    alphas, losses = path_losses(ridges, floor)
    return float(alphas[np.argmin(losses[np.isfinite(losses[:, 0])].sum(axis=0))])


class Solver:
    """A ridge system at one penalty, factored once."""

    def __init__(self, ridge: Ridge, system: _Primal, alpha: float) -> None:
        self.ridge, self.system, self.alpha = ridge, system, alpha
        self.factor = ridge_factor(system.matrix, alpha, ridge.moments.weight)

    def fit(self, moments: Moments, targets: NDArray) -> Linear:
        """Solve for targets whose moments over all rows, and values on the subsample, are given."""
        solution = self.factor.solve(self.system.right_side(moments, targets))
        return readout(moments, self.system.weights(solution))

    @property
    def can_validate(self) -> bool:
        """Whether the validation rows' predictions exist. A row of leverage 1 has none."""
        return not self.ridge.problem.leaves_one_out or 1 - self._leverages[0].max() > _LEAST_SLACK

    def validation_predictions(self, fitted: Linear, targets: NDArray) -> NDArray:
        """Return the validation rows' predictions, had `fitted` not seen them."""
        ridge, predictions = self.ridge, fitted(self.ridge.validation_outputs)
        if not (ridge.problem.leaves_one_out and self.can_validate):
            return predictions
        leverage, cross = self._leverages
        own = predictions if ridge.validation_outputs is ridge.own else fitted(ridge.own)
        return predictions - (cross / (1 - leverage))[:, None] * (targets - own)

    @cached_property
    def _leverages(self) -> NDArray:
        """ℓ and c for each row."""
        ridge = self.ridge
        if self.alpha in ridge.leverages:
            return ridge.leverages[self.alpha]

        def block(rows: slice) -> list[NDArray]:
            h, u, part = ridge.terms(self.system, rows, self.factor._whiten)
            return [np.einsum("ij,ij->i", features, part) for features in (h, u)]

        share = ridge.problem.subsample.weight / ridge.moments.weight
        return share + np.hstack(ridge.by_blocks(block))
