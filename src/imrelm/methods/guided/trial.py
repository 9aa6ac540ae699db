"""Tries the kernel members on a few rows, to see whether they are worth fitting on all.

A kernel lives on near neighbours, which a random sample would thin out. So the rows are a cluster
sample: the whole Voronoi cells of a few random rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.guided.members import KernelRidge, Member, Recipe
from imrelm.methods.guided.metric_learning import MetricLearner
from imrelm.methods.guided.stacking import LEAST_GAIN, Stacker
from imrelm.training.problem import Problem

_ROWS = 900  # More would tell smaller gains from noise, at a cost to every fit.
_LEAST_ROWS = 3 * _ROWS  # With fewer, a trial costs nearly as much as it can save.
_CELLS = 8  # More would be more typical of the table, but part more rows from their neighbours.
# The share of the loss that kernels must save. On so few rows, useless ones often seem to save 2%.
_PROMISING_GAIN = 0.025
_NODES = 200  # The trial's n_hidden. Its smaller regions are quicker to solve.


def needs_trial(problem: Problem, recipes: Sequence[Recipe]) -> bool:
    """Tell whether there is a choice to make, for which a trial is fair and cheap.

    It would be unfair if the trees learnt from more rows than the subsample. And held-out rows may
    lie far from any few cells.
    """
    fair = problem.complete and problem.leaves_one_out
    open_choice = problem.settings.n_layers == "auto" and any(own.is_kernel for own in recipes)
    return fair and open_choice and len(problem.subsample) >= _LEAST_ROWS


class Trial:
    """The kernel members, fitted on a cluster sample of the subsample."""

    def __init__(self, problem: Problem, recipes: Sequence[Recipe], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.rows = rows = _cluster_sample(problem.subsample.x[:, problem.coder.encoder.free], rng)
        self.problem = replace(
            problem,
            settings=replace(problem.settings, n_hidden=min(problem.settings.width, _NODES)),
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
            if not own.costly or gain([own.fit_under(self.learner, self.seed)]) >= LEAST_GAIN
        }


def _cluster_sample(x: NDArray, rng: np.random.Generator) -> NDArray:
    """Return the places of the rows in the first few cells."""
    x = x - x.mean(axis=0)  # Far from 0, distances cancel.
    centres = x[rng.permutation(len(x))[: _CELLS * len(x) // _ROWS]]
    cells = (np.square(centres).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)
    return np.sort(np.lexsort([rng.random(len(x)), cells])[:_ROWS])
