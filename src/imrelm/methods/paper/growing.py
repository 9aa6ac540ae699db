"""A chain of layers as it grows.

For a read-out β, the next layer should give H* = Tβ⁺. Its weights are the ridge solution of
[1 H]·W = g⁻¹(H*), once H* has been moved into the range of g. That target has low rank, so it is
fitted as a narrow code, which a fixed basis expands.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.paper.ideal import Ideal, narrowed
from imrelm.methods.paper.rank import Reduced, reduced
from imrelm.network.layers import Dense, Linear, Step, outputs
from imrelm.network.network import Chain
from imrelm.network.nodes import Unbounded
from imrelm.training.problem import CachedOutputs, Problem, RowInputs
from imrelm.training.ridge import Ridge, Solver


@dataclass(frozen=True)
class First:
    """A first layer, and what the encoded inputs pass through on their way to it."""

    nodes: Dense
    entry: Unbounded | None = None

    def __call__(self, x: NDArray) -> NDArray:
        return self.nodes(x if self.entry is None else self.entry(x))

    @property
    def width(self) -> int:
        assert self.nodes.linear
        return len(self.nodes.linear.bias)


@dataclass(frozen=True)
class _Mixed:
    nodes: Step
    mix: Linear

    def __call__(self, x: NDArray) -> NDArray:
        return self.mix(self.nodes(x))


class GrowingChain:
    """Call `solve` for the top layer's read-out, then `deepen` for a new top layer, and so on."""

    solver: Solver
    readout: Linear

    def __init__(self, problem: Problem, first: First, ridge: Ridge | None = None) -> None:
        self.problem, self.first = problem, first
        self.chain = Chain((first.nodes,), (), (), first.entry, (None,))
        self.honest = True  # Whether the layers below could leave the rated rows out.
        self.correction = 0.0  # What forcing added, for the top layer's weights.
        self._top: Step = first  # From the top layer's inputs to its computed nodes.
        self._reduced: Reduced | None = None
        self._inputs: RowInputs = problem.coder.inputs
        self.ridge = ridge or self._measured(*problem.views([first]))

    def narrowed(self, width: int) -> "GrowingChain":
        """Keep the first so many nodes of a single layer. That takes no pass."""
        ridge, nodes = self.ridge, slice(width)
        own = ridge.own[:, nodes].copy()
        rated = own if ridge.rated is ridge.own else ridge.rated[:, nodes].copy()
        first = replace(self.first, nodes=self.first.nodes.only(nodes))
        return GrowingChain(
            self.problem, first, Ridge(self.problem, ridge.moments.only(nodes), own, rated)
        )

    @property
    def _features(self) -> Step:
        return _Mixed(self._top, self.chain.mix) if self.chain.mix else self._top

    def _measured(self, own: NDArray, rated: NDArray) -> Ridge:
        moments = self.problem.moments(self._features, own, self._inputs)
        return Ridge(self.problem, moments, own, rated, self.first.width)

    def solve(self, alpha: float | str) -> "GrowingChain":
        self.solver = self.ridge.solver(alpha)
        self.readout = self.solver.fit(self.ridge.moments, self.problem.subsample.target)
        self.chain = self.chain.with_readouts([self.problem.cast(self.readout)])
        return self

    @property
    def scores(self) -> NDArray | None:
        """For the rated rows, had the chain not seen them."""
        sound = self.honest and self.solver.sound
        return self.solver.rated(self.readout, self.problem.subsample.target) if sound else None

    def deepen(self) -> bool:
        """Add a layer, unless the read-out has nothing to pass on."""
        problem, settings = self.problem, self.problem.settings
        moments, own, targets = self.ridge.moments, self.ridge.own, problem.subsample.target
        beta = self._reduced.axes @ self.readout.weights if self._reduced else self.readout.weights
        ideal = Ideal.of(problem, moments, beta)
        if ideal is None:
            return False
        solver = self.solver
        if settings.layer_alpha is not None:
            solver = self.ridge.solver(settings.layer_alpha)
        basis: NDArray | None
        if problem.coder.task.labels is not None:
            # There is one ideal row for each class, so the targets themselves are the code.
            basis, wanted = ideal(np.eye(targets.shape[1])), targets
        else:
            ideal, basis = narrowed(ideal, targets)
            moments = problem.moments(self._features, own, self._inputs, ideal, gram=False)
            wanted = ideal(targets)
        code = solver.fit(moments, wanted)
        rated_codes, code = problem.cast((solver.rated(code, wanted), code))
        own_codes = outputs([code], own)
        self.correction = float(solver.factor.correction.max())
        self.honest &= solver.sound
        del self.ridge, self.solver, solver, own  # They hold the largest arrays.

        expand = None if basis is None else Linear(basis, np.zeros(self.first.width))
        layer = Dense(expand, settings.activation, ideal.inverse.limit)
        self._reduced = None
        if expand:
            self._reduced = reduced(layer, np.vstack([own_codes, rated_codes]), settings.dtype)
        self._put(code, problem.cast(layer))
        own, rated = (outputs([self._features], codes) for codes in (own_codes, rated_codes))
        self.ridge = self._measured(own, rated)
        return True

    def _put(self, code: Linear, layer: Dense) -> None:
        chain, found = self.chain, self._reduced
        code = chain.mix.then(code) if chain.mix else code
        self._inputs = CachedOutputs(self._inputs, (self._top, code), self.problem.settings.device)
        self._top = layer.only(found.picks) if found else layer
        self.chain = replace(
            chain,
            layers=(*chain.layers, layer),
            codes=(*chain.codes, code),
            picks=(*chain.picks, found.picks if found else None),
            mix=self.problem.cast(found.mix) if found else None,
        )
