"""The paper's layer rule: a random first layer, then layers solved to match an ideal output.

For a read-out β, the next layer should give H* = Tβ⁺. Its weights are the ridge solution of
[1 H]·W = g⁻¹(H*), once H* has been moved into the range of g. That target has low rank, so it is
fitted as a narrow code, which a fixed basis expands.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from imrelm.network.layers import Dense, Linear, outputs
from imrelm.network.network import Chain
from imrelm.training.growth import Stage
from imrelm.training.paper.ideal import Ideal, Projected, row_space
from imrelm.training.problem import Codes, Inputs, Problem
from imrelm.training.ridge import Ridge


def paper_rule(problem: Problem, rng: np.random.Generator, chosen: Stage | None) -> Iterator[Stage]:
    settings, targets = problem.settings, problem.probe.target
    drawn = draw_weights(rng, problem.probe.x.shape[1], settings.width)
    layer = problem.cast(Dense(drawn, settings.activation))
    own, rated = problem.views([layer])
    inputs: Inputs = problem.coder.inputs
    codes: list[Linear] = []
    alphas: list[float] = []
    layers, readouts, correction = [layer], [], 0.0
    honest = True  # Whether the layers below could leave the rated rows out.
    while True:
        moments = problem.moments(layer, own, inputs)
        ridge = Ridge(problem, moments, own, rated)
        solver = ridge.solver(chosen.alphas[len(alphas)] if chosen else settings.alpha)
        readout = solver.fit(moments, targets)
        readouts.append(problem.cast(readout))
        alphas.append(solver.alpha)
        yield Stage(
            Chain(tuple(layers), tuple(codes), tuple(readouts)),
            (moments,),
            (solver.alpha,),
            tuple(alphas),
            solver.rated(readout, targets) if honest and solver.sound else None,
            max(correction, float(solver.factor.correction.max())),
        )

        ideal = Ideal.of(problem, moments, readout)
        if ideal is None:
            return
        if settings.layer_alpha is not None:
            solver = ridge.solver(settings.layer_alpha)
        basis: NDArray | None
        if problem.coder.task.labels is not None:
            # There is one ideal row for each class, so the targets themselves are the code.
            basis, wanted = ideal(np.eye(targets.shape[1])), targets
        else:
            basis = row_space(ideal, targets)
            encode = Projected(ideal, basis)
            moments = problem.moments(layer, own, inputs, encode, gram=False)
            wanted = encode(targets)
        code = solver.fit(moments, wanted)
        rated_codes = problem.cast(solver.rated(code, wanted))
        correction, honest = float(solver.factor.correction.max()), honest and solver.sound
        del ridge, solver, rated  # They hold the largest arrays.

        codes.append(problem.cast(code))
        inputs = Codes(inputs, (layer, codes[-1]), settings.device)
        expand = None if basis is None else Linear(basis, np.zeros(settings.width))
        layer = problem.cast(Dense(expand, settings.activation, ideal.inverse.limit))
        layers.append(layer)
        own = outputs([codes[-1], layer], own)
        rated = outputs([layer], rated_codes)


def draw_weights(rng: np.random.Generator, inputs: int, nodes: int) -> Linear:
    """Draw a mix: gentle nodes over all inputs, and steep ones over few, for sharp effects."""

    def log_uniform(low: float, high: float) -> NDArray:
        return low * (high / low) ** rng.random(nodes)

    gentle = np.arange(nodes) % 5 < 2
    counts = np.where(gentle, inputs, np.floor(log_uniform(1, inputs + 1)))
    ranks = rng.permuted(np.broadcast_to(np.arange(inputs)[:, None], (inputs, nodes)), axis=0)
    weights = rng.normal(size=(inputs, nodes)) * (ranks < counts)
    gain = np.where(gentle, log_uniform(0.5, 3), log_uniform(2, 12) / np.sqrt(counts.clip(1)))
    weights *= gain / np.linalg.norm(weights, axis=0).clip(1e-9)
    return Linear(weights, rng.normal(size=nodes) * np.maximum(1, 0.7 * gain))
