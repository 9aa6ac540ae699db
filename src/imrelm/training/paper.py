"""The paper's layer rule: a random first layer, then layers solved to match an ideal output.

For a read-out β, the next layer should give H* = Tβ⁺. Its weights are the ridge solution of
[1 H]·W = g⁻¹(H*), once H* has been moved into the range of g. That target has low rank, so it is
fitted as a narrow code, which a fixed basis expands.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.cholesky import factor_gram
from imrelm.linalg.moments import Moments
from imrelm.model.model import block_rows
from imrelm.model.targets import Classes, Values
from imrelm.network.activations import INVERSES, Inverse
from imrelm.network.layers import Dense, Linear, forward, outputs
from imrelm.network.network import Chain
from imrelm.tables.cells import Ranges
from imrelm.training.growth import Stage
from imrelm.training.problem import Codes, Inputs, Problem
from imrelm.training.ridge import Ridge


def paper_rule(problem: Problem, rng: np.random.Generator, chosen: Stage | None) -> Iterator[Stage]:
    settings, targets = problem.settings, problem.probe.target
    drawn = draw_weights(rng, problem.probe.x.shape[1], settings.n_hidden)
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

        ideal = _Ideal.of(problem, moments, readout)
        if ideal is None:
            return
        if settings.layer_alpha is not None:
            solver = ridge.solver(settings.layer_alpha)
        basis: NDArray | None
        if isinstance(problem.coder.targets, Classes):
            # There is one ideal row for each class, so the targets themselves are the code.
            basis, wanted = ideal(np.eye(targets.shape[1])), targets
        else:
            basis = _row_space(ideal, targets)
            encode = _Projected(ideal, basis)
            moments = problem.moments(layer, own, inputs, encode, gram=False)
            wanted = encode(targets)
        code = solver.fit(moments, wanted)
        rated_codes = problem.cast(solver.rated(code, wanted))
        correction, honest = float(solver.factor.correction.max()), honest and solver.sound
        del ridge, solver, rated  # They hold the largest arrays.

        codes.append(problem.cast(code))
        inputs = Codes(inputs, (layer, codes[-1]), settings.device)
        expand = None if basis is None else Linear(basis, np.zeros(settings.n_hidden))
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


@dataclass(frozen=True)
class _Ideal:
    """Maps targets to g⁻¹(H*), the input that each node of the next layer should get."""

    position: Linear  # From targets to H*, scaled so that all rows span −1 to 1.
    inverse: Inverse

    @classmethod
    def of(cls, problem: Problem, moments: Moments, readout: Linear) -> "_Ideal | None":
        if not readout.weights.any():
            return None
        undo = _undo(readout.weights)
        wanted = Linear(undo, -moments.y_mean @ undo)
        low, high = _extent(problem, moments, wanted)
        if not high > low:
            return None
        half = (high - low) / 2
        position = Linear(undo / half, (wanted.bias - low) / half - 1)
        return cls(position, INVERSES[problem.settings.activation])

    def __call__(self, targets: NDArray) -> NDArray:
        return self.inverse(np.clip(self.position(targets), -1.0, 1.0))


def _undo(beta: NDArray) -> NDArray:
    """Return the map from T to Tβ⁺, up to scale. βᵀβ is only semidefinite, hence the forcing."""
    beta = beta / np.abs(beta).max()
    nodes, width = beta.shape
    if nodes < width:
        return factor_gram(beta @ beta.T).solve(beta).T
    return factor_gram(beta.T @ beta).solve(beta.T)


def _extent(problem: Problem, moments: Moments, wanted: Linear) -> tuple[float, float]:
    """Return the least and greatest entry of H* over all rows."""
    targets, encode = problem.coder.targets, problem.coder.outputs
    ranges: Ranges | None
    if isinstance(targets, Classes):
        ranges = Ranges.of(wanted(np.eye(targets.width)[moments.y_mean > 0]))
    elif isinstance(targets, Values) and targets.width == 1:
        ranges = Ranges.of(wanted(targets.encode(np.stack([targets.low, targets.high]))))
    elif problem.complete:
        ranges = Ranges.of(wanted(problem.probe.target))
    else:
        size = block_rows(4 * len(wanted.bias))
        ranges = problem.source.reduce(lambda rows: Ranges.of(wanted(encode(rows))), size)
    assert ranges is not None
    return float(ranges.low.min()), float(ranges.high.max())


def _row_space(ideal: _Ideal, targets: NDArray) -> NDArray | None:
    """Return orthonormal rows that span the ideal inputs to 10⁻¹⁰, or None if that takes many."""
    distinct = np.unique(targets, axis=0)
    count = min(512, 64 * targets.shape[1] ** 2)
    # The ideal input bends most at the rim of the targets, so the picks are densest there.
    outward = np.argsort(-np.linalg.norm(distinct, axis=1))
    picks = outward[(np.linspace(0, 1, count) ** 2 * (len(distinct) - 1)).astype(int)]
    picks = np.unique([*picks, *distinct.argmin(axis=0), *distinct.argmax(axis=0)])
    sample = ideal(distinct if len(distinct) <= count else distinct[picks])
    _, sizes, rows = np.linalg.svd(sample, full_matrices=False)
    basis = rows[sizes > 1e-10 * sizes[0]]
    spans_all = len(distinct) <= count or len(basis) < len(sample) / 2
    return basis if spans_all and len(basis) < sample.shape[1] / 2 else None


@dataclass(frozen=True)
class _Projected:
    ideal: Callable[[NDArray], NDArray]
    basis: NDArray | None

    def __call__(self, targets: NDArray) -> NDArray:
        return forward([self._code], targets)

    def _code(self, targets: NDArray) -> NDArray:
        return self.ideal(targets) if self.basis is None else self.ideal(targets) @ self.basis.T
