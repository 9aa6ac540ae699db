"""Non-negative stacking on out-of-fold scores (Wolpert, 1992; Breiman, 1996).

Under squared error the stack is a weighted mean. Under a link it is a generalised linear model of
the members' scores, after those that were fitted by least squares have been scaled to the link.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from imrelm.data.cells import Batch
from imrelm.methods.guided.averaging import convex_weights, pruned
from imrelm.methods.guided.members import Member
from imrelm.network.losses import Loss, Softmax

# Penalties, in rows, on the distance of the weights from their prior. That of a member's own scale
# only keeps it finite. That of the stack holds it where the rows cannot tell members apart.
_SCALE_PENALTY, _STACK_PENALTY = 0.01, 20.0
# Shares of the loss that pay for kernel members' time in prediction: for each, and for all of them
# after a standard error is taken off. 1% of the squared error is 0.5% of the RMSE.
LEAST_GAIN, _LEAST_JOINT_GAIN = 0.005, 0.01
_MOST_STEPS = 50  # Newton's method needs about five. This only bounds the time.
_TOLERANCE = 0.01  # A step that promises less of the loss, summed over rows, is the last.


class Stack(NamedTuple):
    weights: NDArray  # One for each member.
    bias: NDArray

    def scores(self, members: Sequence[Member]) -> NDArray:
        return np.tensordot(self.weights, [member.scores for member in members], 1) + self.bias


class Stacker:
    """Finds the stack with the least loss on the validation rows, for a growing list of members."""

    def __init__(self, rows: Batch, loss: Loss) -> None:
        self.rows = rows
        self.weight = rows.weight / rows.weight.max()
        self.weight *= self.weight.sum() / (self.weight @ self.weight)  # To the effective size.
        # As in Platt's scaling, smoothed targets keep a faultless record from meaning certainty.
        share = 1 / (self.weight.sum() + 2)
        target = rows.target * (1 - share) + share * loss.mean(0 * rows.target)
        self.loss, target, self.widening = loss.narrowed(target)
        # With each output together in memory, sums across outputs run at full speed.
        self.target, self.narrowing = np.asfortranarray(target), np.linalg.pinv(self.widening)
        self.scales: list[float] = []  # Of each member so far, under the link.

    def __call__(self, members: Sequence[Member], without: Collection[int] = ()) -> Stack:
        """Weigh the members. Those at the places `without` get no weight."""
        used, weights = [i for i in range(len(members)) if i not in without], np.zeros(len(members))
        if not self.loss.linked or len(members) == 1:  # Alone, it keeps a weight of 1.
            errors = [members[i].scores - self.rows.target for i in used]
            weights[used] = convex_weights(errors, self.rows.weight)
            return Stack(weights, np.zeros(errors[0].shape[1]))
        self.scales += map(self._scale, members[len(self.scales) :])
        recipes, scales = [members[i].recipe for i in used], np.take(self.scales, used)
        # Kernels share half of the prior. The last member to minimise the loss has the rest.
        prior = 0.5 * np.array([recipe.is_kernel for recipe in recipes])
        prior /= max(np.count_nonzero(prior), 1)
        prior[np.flatnonzero([not each.least_squares for each in recipes])[-1]] = 1 - prior.sum()
        scores = np.array([self.scales[i] * self.narrowing.T @ members[i].scores.T for i in used])
        found, bias = self._fit(scores, prior, _STACK_PENALTY)
        weights[used] = found * scales
        return Stack(weights, bias @ self.widening)

    def significant(self, members: Sequence[Member]) -> Stack:
        """Weigh the members, but give kernel members no weight unless they pay.

        They stand in for one another, so one alone can seldom show a gain beyond its noise. So all
        are tested together, and then thinned by backward elimination, from the least weight up.
        """
        stack = self(members)
        kernels = {i for i, member in enumerate(members) if member.recipe.is_kernel}
        used = [i for i in sorted(kernels) if stack.weights[i]]
        if not used:
            return stack
        gain, error = self.gain(members, none := self(members, kernels), stack)
        if gain - error < _LEAST_JOINT_GAIN:
            return none
        dropped = kernels - set(used)
        for i in sorted(used, key=lambda i: stack.weights[i] * members[i].scores.std())[:-1]:
            if self.gain(members, fewer := self(members, dropped | {i}), stack)[0] < LEAST_GAIN:
                stack, dropped = fewer, dropped | {i}
        return stack

    def gain(self, members: Sequence[Member], before: Stack, after: Stack) -> tuple[float, float]:
        """Return the share of the loss that is saved, and its standard error from paired rows."""
        target = self.target if self.loss.linked else self.rows.target
        old, new = (
            self.loss(target, (self.narrowing.T @ stack.scores(members).T).T)
            for stack in (before, after)
        )
        share = self.weight / self.weight.sum()
        saved = (old - new) / (share @ old or 1.0)
        gain = share @ saved
        return float(gain), float(np.linalg.norm(share * (saved - gain)))

    def _scale(self, member: Member) -> float:
        if not member.recipe.least_squares:
            return 1.0
        scores = self.narrowing.T @ member.scores.T
        return self._fit(scores[None], np.ones(1), _SCALE_PENALTY).weights[0]

    def _fit(self, scores: NDArray, prior: NDArray, penalty: float) -> Stack:
        """Minimise the loss plus penalty/2 · ‖weights − prior‖², with no weight below 0.

        The scores are by member, output and row. Each Newton step keeps to the bounds, and is
        halved until the cost falls.
        """
        loss, target, weight = self.loss, self.target, self.weight
        count, outputs, _ = scores.shape
        centres = scores @ (weight / weight.sum())
        scores = scores - centres[..., None]
        start = np.concatenate([prior, loss.link(np.average(target, axis=0, weights=weight))])
        # The biases' slight penalty settles the constant that a softmax ignores.
        penalties = np.repeat([penalty, 1e-6], (count, outputs))
        least = np.repeat([0, -np.inf], (count, outputs))

        def evaluated(point: NDArray) -> tuple[float, NDArray]:
            stacked = (np.tensordot(point[:count], scores, 1) + point[count:, None]).T
            return weight @ loss(target, stacked) + penalties @ (point - start) ** 2 / 2, stacked

        point, (cost, stacked) = start, evaluated(start)
        for _ in range(_MOST_STEPS):
            descent, hessian = self._derivatives(scores, stacked)
            descent -= penalties * (point - start)
            root = np.linalg.cholesky(hessian + np.diag(penalties + 1e-12 * hessian.trace()))
            bounds = least - point, np.inf
            step = lsq_linear(root.T, np.linalg.solve(root, descent), bounds, "bvls").x
            if descent @ step < _TOLERANCE:
                point = point + step
                break
            while not (new := evaluated(point + step))[0] <= cost:
                step /= 2
            point, (cost, stacked) = point + step, new
        weights = pruned(point[:count].clip(0))
        return Stack(weights, point[count:] - weights @ centres)

    def _derivatives(self, scores: NDArray, stacked: NDArray) -> tuple[NDArray, NDArray]:
        """Return the loss's negative gradient and Hessian, in the weights and then the biases."""
        residual, curvature = (part.T for part in self.loss.newton(self.target, stacked))
        coupling: NDArray | float = 0.0
        if isinstance(self.loss, Softmax):  # A row's Hessian is diag(p) − ppᵀ, for probabilities p.
            curvature = self.target.T - residual
            means = np.vstack([np.einsum("mor,or->mr", scores, curvature), curvature])
            coupling = means * self.weight @ means.T
        residual, curvature = residual * self.weight, curvature * self.weight
        flat, curved = scores.reshape(len(scores), -1), scores * curvature
        mixed = curved.sum(axis=2)
        own = curved.reshape(flat.shape) @ flat.T
        hessian = np.block([[own, mixed], [mixed.T, np.diag(curvature.sum(axis=1))]]) - coupling
        return np.concatenate([flat @ residual.ravel(), residual.sum(axis=1)]), hessian
