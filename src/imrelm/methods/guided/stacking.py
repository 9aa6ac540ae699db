"""Non-negative stacking on out-of-fold scores (Wolpert, 1992; Breiman, 1996).

Under squared error the stack is a weighted mean. Under a link it is a generalised linear model of
the members' scores, after those that were fitted by least squares have been scaled to the link.
Kernel members are costly, so they must pay: in a trial before they are fitted, and in the stack.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from imrelm.data.cells import Batch
from imrelm.methods.guided.averaging import convex_weights, pruned
from imrelm.methods.guided.kernel_ridge import MetricLearner
from imrelm.methods.guided.members import KernelRidge, Member, Recipe
from imrelm.network.losses import Loss, Softmax
from imrelm.training.problem import Problem

# Penalties, in rows, on the distance of the weights from their prior. That of a member's own scale
# only keeps it finite. That of the stack holds it where the rows cannot tell members apart.
_SCALE_PENALTY, _STACK_PENALTY = 0.01, 20.0
# Shares of the loss that pay for kernel members' time in prediction: for each, and for all of them
# after a standard error is taken off. 1% of the squared error is 0.5% of the RMSE.
_LEAST_GAIN, _LEAST_JOINT_GAIN = 0.005, 0.01
_MOST_STEPS = 50  # Newton's method needs about five. This only bounds the time.
_TOLERANCE = 0.01  # A step that promises less of the loss, summed over rows, is the last.

_TRIAL_ROWS = 900  # More would tell smaller gains from noise, at a cost to every fit.
_LEAST_ROWS = 3 * _TRIAL_ROWS  # With fewer, a trial costs nearly as much as it can save.
_CELLS = 8  # More would be more typical of the table, but part more rows from their neighbours.
# The share of the loss that kernels must save. On so few rows, useless ones often seem to save 2%.
_PROMISING_GAIN = 0.025
_TRIAL_NODES = 200  # Its n_hidden. Smaller regions are quicker to solve.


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
            if self.gain(members, fewer := self(members, dropped | {i}), stack)[0] < _LEAST_GAIN:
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


def needs_trial(problem: Problem, recipes: Sequence[Recipe]) -> bool:
    """Tell whether there is a choice to make, for which a trial is fair and cheap.

    It would be unfair if the trees learnt from more rows than the subsample. And held-out rows may
    lie far from any few cells.
    """
    fair = problem.complete and problem.leaves_one_out
    open_choice = problem.settings.n_layers == "auto" and any(own.is_kernel for own in recipes)
    return fair and open_choice and len(problem.subsample) >= _LEAST_ROWS


class Trial:
    """Fits the kernel members on a few rows, to see whether they are worth fitting on all."""

    def __init__(self, problem: Problem, recipes: Sequence[Recipe], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.rows = rows = _cluster_sample(problem.subsample.x[:, problem.coder.encoder.free], rng)
        self.problem = replace(
            problem,
            settings=replace(problem.settings, n_hidden=min(problem.settings.width, _TRIAL_NODES)),
            rows=len(rows),
            subsample=problem.subsample[rows],
            importance=problem.importance[rows],
        )
        self.learner, self.seed = MetricLearner(self.problem, rng, may_cross_fit=False), seed
        self.kernels = [own for own in recipes if isinstance(own, KernelRidge) and own.is_kernel]
        self.cheap = [own.fit_under(self.learner, seed) for own in self.kernels if not own.costly]

    def promising(self, others: Sequence[Member]) -> set[int]:
        """Return the places of the kernel recipes to fit in full, beside these other members.

        So few rows cannot tell which kernel will be the best, and each improves the metric of the
        next. So they pass or fail together, but for a costly one, which must then add to the rest.
        """
        members = [replace(own, scores=own.scores[self.rows]) for own in others]
        stacker = Stacker(self.problem.validation, self.problem.coder.task.loss)

        def gain(added: list[Member]) -> float:
            new = range(len(members), len(members) + len(added))
            members.extend(added)
            return stacker.gain(members, stacker(members, without=new), stacker(members))[0]

        if gain(self.cheap) < _PROMISING_GAIN:
            return set()
        return {
            own.place
            for own in self.kernels
            if not own.costly or gain([own.fit_under(self.learner, self.seed)]) >= _LEAST_GAIN
        }


def _cluster_sample(x: NDArray, rng: np.random.Generator) -> NDArray:
    """Pick the whole Voronoi cells of a few random rows, as a kernel lives on near neighbours."""
    x = x - x.mean(axis=0)  # Far from 0, distances cancel.
    centres = x[rng.permutation(len(x))[: _CELLS * len(x) // _TRIAL_ROWS]]
    cells = (np.square(centres).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)
    return np.sort(np.lexsort([rng.random(len(x)), cells])[:_TRIAL_ROWS])
