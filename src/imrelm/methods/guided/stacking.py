"""Non-negative stacking on out-of-fold scores (Wolpert, 1992; Breiman, 1996).

Under squared error the stack is a weighted mean. Under a link it is a generalised linear model of
the members' scores, after those that were fitted by least squares have been scaled to the link.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from imrelm.data.cells import Batch
from imrelm.methods.guided.averaging import convex_weights, pruned
from imrelm.methods.guided.members import Member
from imrelm.network.losses import Loss

# Penalties, in rows, on the distance of the weights from their prior. That of a member's own scale
# only keeps it finite. That of the stack holds it where the rows cannot tell members apart.
_SCALE_PENALTY, _STACK_PENALTY = 0.01, 20.0


class Stack(NamedTuple):
    weights: NDArray  # One for each member.
    bias: NDArray

    def scores(self, members: Sequence[Member]) -> NDArray:
        return np.tensordot(self.weights, [member.scores for member in members], 1) + self.bias


class Stacker:
    """Finds the stack with the least loss on the validation rows, for a growing list of members."""

    def __init__(self, rows: Batch, loss: Loss) -> None:
        self.rows = rows
        self.weight = self.rows.weight / self.rows.weight.max()
        self.weight *= self.weight.sum() / (self.weight @ self.weight)  # To the effective size.
        # As in Platt's scaling, smoothed targets keep a faultless record from meaning certainty.
        share = 1 / (self.weight.sum() + 2)
        target = self.rows.target * (1 - share) + share * loss.mean(0 * self.rows.target)
        self.loss, self.target, self.widening = loss.narrowed(target)
        self.scales: list[float] = []  # Of each member so far, under the link.

    def __call__(self, members: Sequence[Member]) -> Stack:
        if not self.loss.linked or len(members) == 1:  # Alone, it keeps a weight of 1.
            errors = [member.scores - self.rows.target for member in members]
            return Stack(convex_weights(errors, self.rows.weight), np.zeros(errors[0].shape[1]))
        scores = np.array([member.scores for member in members]) @ np.linalg.pinv(self.widening)
        ridges = np.array([member.recipe.least_squares for member in members])
        for i in range(len(self.scales), len(members)):
            scale = self._fit(scores[[i]], np.ones(1), _SCALE_PENALTY)[0][0] if ridges[i] else 1.0
            self.scales.append(scale)
        # Kernels share half of the prior. The last member to minimise the loss has the rest.
        prior = 0.5 * np.array([member.recipe.is_kernel for member in members])
        prior /= max(np.count_nonzero(prior), 1)
        prior[np.flatnonzero(~ridges)[-1]] = 1 - prior.sum()
        scores *= np.reshape(self.scales, (-1, 1, 1))
        weights, bias = self._fit(scores, prior, _STACK_PENALTY)
        return Stack(weights * self.scales, bias @ self.widening)

    def _fit(self, scores: NDArray, prior: NDArray, penalty: float) -> Stack:
        """Minimise the loss plus penalty/2 · ‖weights − prior‖², with no weight below 0."""
        loss, target, weight = self.loss, np.asfortranarray(self.target), self.weight
        count, centres = len(scores), np.average(scores, axis=1, weights=weight)
        # With each output together in memory, sums across outputs run at full speed.
        flat = (scores - centres[:, None]).transpose(0, 2, 1).reshape(count, -1)
        total = weight.sum()

        def cost(point: NDArray) -> tuple[float, NDArray]:
            weights, bias = point[:count], point[count:]
            stacked = ((weights @ flat).reshape(len(bias), -1) + bias[:, None]).T
            residual, gap = loss.newton(target, stacked)[0].T * weight, weights - prior
            slope = np.concatenate([penalty * gap - flat @ residual.ravel(), -residual.sum(axis=1)])
            return (weight @ loss(target, stacked) + penalty * gap @ gap / 2) / total, slope / total

        start = np.concatenate([prior, loss.link(np.average(target, axis=0, weights=weight))])
        bounds = [(0.0, None)] * count + [(None, None)] * target.shape[1]
        tight = {"ftol": 1e-13, "gtol": 1e-9, "maxiter": 100, "maxcor": 30}
        point = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=tight).x
        weights = pruned(point[:count])
        return Stack(weights, point[count:] - weights @ centres)
