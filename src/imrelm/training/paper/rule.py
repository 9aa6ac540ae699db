"""The paper's layer rule: a random first layer, then layers solved to match an ideal output."""

from collections.abc import Iterator

import numpy as np

from imrelm.training.growth import Stage
from imrelm.training.paper.first import first_layer
from imrelm.training.paper.folds import Folds
from imrelm.training.paper.stack import Stack
from imrelm.training.problem import Problem


def paper_rule(problem: Problem, rng: np.random.Generator, chosen: Stage | None) -> Iterator[Stage]:
    settings = problem.settings
    if chosen:
        stack, doubted = Stack(problem, *chosen.choices).solve(chosen.alphas[0]), False
    else:
        stack, doubted = first_layer(problem, rng)
    alphas: tuple[float, ...] = ()
    folds, approved = None, True
    while True:
        alphas += (stack.solver.alpha,)
        correction = max(stack.correction, float(stack.solver.factor.correction.max()))
        found = stack.chain, (stack.ridge.moments,), alphas[-1:], alphas, stack.scores, correction
        yield Stage(*found, choices=(stack.first,), approved=approved)

        alpha = chosen.alphas[len(alphas)] if chosen else settings.alpha
        if doubted:
            folds = folds or Folds(problem, stack.first)
            approved, alpha = folds.deepen(), folds.rating.alpha
        if not stack.deepen():
            return
        stack.solve(alpha)
