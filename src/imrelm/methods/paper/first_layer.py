"""The first layer: random nodes, and a choice of how far they bend, which is not in the paper.

Spectra and lagged sensors are nearly linear in inputs that move together, and steep nodes then do
worse than plain ridge. Nodes with tiny weights are linear, so ridge is one of the layers to try.
"""

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.paper.folds import FOLDS, Folds, is_clear, on_subsample
from imrelm.methods.paper.growing import First, GrowingChain
from imrelm.methods.paper.width import NARROWEST, best_width
from imrelm.network.layers import Dense, Linear
from imrelm.network.nodes import Unbounded
from imrelm.network.random_layer import draw_weights
from imrelm.training.problem import Problem

_SOFTER = 0.1
# Cubic terms are then too faint for the least penalty, and the outputs still have enough digits.
_TINY = {"float64": 0.002, "float32": 0.05}
_MANY_INPUTS = 10  # With fewer, curved nodes soon learn a plane, unless the rows drift.
_FEW_ROWS = 1500


def first_layer(problem: Problem, rng: np.random.Generator) -> tuple[GrowingChain, bool]:
    """Return the solved layer, and whether folds must approve of each added one."""
    stack, doubted = _best_nodes(problem, rng)
    settings, alpha = problem.settings, stack.solver.alpha
    if settings.n_hidden == "auto" and stack.first.width == settings.width:
        # The last stretch of a series is too thin a basis for the penalty that its folds chose.
        again = alpha if settings.ordered else settings.alpha
        stack = stack.narrowed(best_width(stack.ridge, alpha)).solve(again)
    return stack, doubted or _is_flattered(problem)


def _is_flattered(problem: Problem) -> bool:
    """Among few rows, a quantity shows in the others' codes, where added layers can find it."""
    settings, left_out = problem.settings, problem.held_out is None
    few = left_out and 2 * FOLDS <= len(problem.subsample) <= _FEW_ROWS
    quantity = problem.coder.task.has_intervals
    return few and quantity and settings.alpha == "auto" and settings.tries_linear


def _best_nodes(problem: Problem, rng: np.random.Generator) -> tuple[GrowingChain, bool]:
    settings, (rows, inputs) = problem.settings, problem.subsample.x.shape
    drawn = draw_weights(rng, inputs, settings.width)
    curved = _layer(problem, drawn)
    at_risk = inputs >= (1 if settings.ordered else _MANY_INPUTS) and rows >= 2 * FOLDS
    if settings.alpha != "auto" or not (at_risk and settings.tries_linear):
        return GrowingChain(problem, curved).solve(settings.alpha), False

    # Curves fail far worse than lines on rows unlike those seen, so they must win clearly.
    directions = _directions(problem.subsample.x, drawn.weights)
    narrow = _linear(problem, directions)

    def linear(alpha: float | str) -> GrowingChain:
        # Orthonormal rows spread the directions over all the nodes, and ridge stays as it is.
        count = directions.shape[1]
        width = max(count, NARROWEST) if settings.n_hidden == "auto" else settings.width
        frame, spread = np.linalg.qr(rng.normal(size=(width, count)))[0].T, width / count
        stack = GrowingChain(problem, _linear(problem, directions @ frame * np.sqrt(spread)))
        return stack.solve(alpha if isinstance(alpha, str) else alpha * spread)

    # A model that forgets predicts only a little way ahead, which the last stretch rates well.
    if settings.ordered and problem.held_out is not None and settings.forgetting == 1:
        straight, bent = (Folds(problem, layer).rating for layer in (narrow, curved))
        if bent.beats(straight):
            return GrowingChain(problem, curved).solve(bent.alpha), True
        return linear(straight.alpha), True

    local, left_out = on_subsample(problem), problem.held_out is None
    best = GrowingChain(problem, curved).solve("auto")
    least, plain = _losses(best), _losses(GrowingChain(local, narrow).solve("auto"))
    if not is_clear(plain - least, errors=4):
        softer = Linear(drawn.weights * _SOFTER, drawn.bias * np.sqrt(_SOFTER))
        soft = GrowingChain(local, _layer(problem, softer, narrow.entry)).solve("auto")
        if (losses := _losses(soft)).sum() < least.sum():
            best, least = soft, losses
    if not is_clear(plain - least):
        return linear("auto"), left_out
    if best.problem is not problem:
        best = GrowingChain(problem, best.first).solve("auto")
    return best, left_out and best.first is not curved


def _losses(stack: GrowingChain) -> NDArray:
    rated, scores = stack.problem.validation, stack.scores
    return rated.weight * ((rated.target - (0.0 if scores is None else scores)) ** 2).sum(axis=1)


def _layer(problem: Problem, linear: Linear, entry: Unbounded | None = None) -> First:
    return problem.cast(First(Dense(linear, problem.settings.activation), entry))


def _linear(problem: Problem, directions: NDArray) -> First:
    """Keep nodes on the straight part of the activation. The encoder's bound would bend them."""
    settings = problem.settings
    bias = np.full(directions.shape[1], float(settings.activation == "relu"))
    entry = Unbounded(problem.coder.encoder.scaling[1])
    size = 1.0 if settings.standardize else float(np.abs(problem.subsample.x).max()) or 1.0
    return _layer(problem, Linear(directions * (_TINY[settings.dtype] / size), bias), entry)


def _directions(x: NDArray, drawn: NDArray) -> NDArray:
    """Return an orthonormal direction for each input or, with fewer nodes, where rows vary most."""
    inputs, nodes = drawn.shape
    return np.eye(inputs) if inputs <= nodes else np.linalg.qr(x.T @ (x @ drawn))[0]
