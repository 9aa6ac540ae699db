"""The paper's two steps: solve the top layer's read-out, and add a layer above it.

With H the top layer's outputs and T the targets, the read-out β is the ridge regression of T on H.
The next layer should give H* = Tβ⁺, so its weights are the ridge regression of g⁻¹(H*) on H.

Not in the paper: g⁻¹(H*) has low rank, so only a few columns are regressed, the *code*, and a fixed
basis expands them to all the nodes. With N rows and L nodes, a layer then costs N·L·rank, not N·L².
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.paper.ideal import Ideal, low_rank
from imrelm.methods.paper.rank import reduced
from imrelm.network.layers import Dense, Linear, Step, outputs
from imrelm.network.network import Chain
from imrelm.training.problem import CachedOutputs, Problem, RowInputs
from imrelm.training.ridge import Ridge, Solver


@dataclass(frozen=True)
class _Sequential:
    """Several steps as one. Unlike a closure, its arrays can be copied to a device."""

    steps: tuple[Step, ...]

    def __call__(self, x: NDArray) -> NDArray:
        for step in self.steps:
            x = step(x)
        return x


class GrowingChain:
    """Call `solve` for the top layer's read-out, then `add_layer`, and so on in turn."""

    solver: Solver
    readout: Linear

    def __init__(self, problem: Problem, first: Chain, ridge: Ridge | None = None) -> None:
        self.problem, self.first, self.chain = problem, first, first
        self.correction = 0.0  # What the forced factorisation added, for the top layer's weights.
        self._validated = True  # Whether every layer below could leave the validation rows out.
        self._inputs: RowInputs = problem.coder.inputs  # From rows to the top layer's inputs.
        self._top = _Sequential(first.steps)  # From those to the read-out's features.
        self._axes: NDArray | None = None  # From the read-out's weights to those of all nodes.
        self.ridge = ridge or self._ridge(problem.subsample.x, problem.validation.x)

    def _ridge(self, inputs: NDArray, validation_inputs: NDArray) -> Ridge:
        own = outputs([self._top], inputs)
        held = own if validation_inputs is inputs else outputs([self._top], validation_inputs)
        moments = self.problem.moments(self._top, own, self._inputs)
        return Ridge(self.problem, moments, own, held, self.first.width)

    def narrowed(self, width: int) -> "GrowingChain":
        """Keep the first so many nodes of a single layer, without a pass over the rows."""
        return GrowingChain(self.problem, self.first.narrowed(width), self.ridge.only(slice(width)))

    def solve(self, alpha: float | str) -> "GrowingChain":
        """Fit the read-out: β = (HᵀH + αI)⁻¹HᵀT."""
        self.solver = self.ridge.solver(alpha)
        self.readout = self.solver.fit(self.ridge.moments, self.problem.subsample.target)
        self.chain = self.chain.with_readouts([self.problem.cast(self.readout)])
        return self

    @property
    def scores(self) -> NDArray | None:
        """The validation rows' predictions, had the chain not seen them."""
        exist = self._validated and self.solver.can_validate
        return (
            self.solver.validation_predictions(self.readout, self.problem.subsample.target)
            if exist
            else None
        )

    def row_losses(self) -> NDArray:
        """Return each validation row's weighted squared error."""
        rows, scores = self.problem.validation, self.scores
        return rows.weight * np.square(rows.target - (0.0 if scores is None else scores)).sum(1)

    def add_layer(self) -> bool:
        """Add a layer that aims at the ideal output, unless the read-out is zero."""
        problem, settings = self.problem, self.problem.settings
        moments, own, targets = self.ridge.moments, self.ridge.own, problem.subsample.target
        beta = self.readout.weights if self._axes is None else self._axes @ self.readout.weights
        ideal = Ideal.of(problem, moments, beta)
        if ideal is None:
            return False
        basis: NDArray | None
        if problem.coder.task.labels is not None:
            # There is one ideal row for each class, so the targets themselves are the code.
            basis, wanted = ideal(np.eye(targets.shape[1])), targets
        else:
            ideal, basis = low_rank(ideal, targets)
            moments = problem.moments(self._top, own, self._inputs, ideal, gram=False)
            wanted = ideal(targets)

        # Not in the paper: this regression is penalised too, or it overfits as L nears N.
        alpha = settings.layer_alpha
        solver = self.solver if alpha is None else self.ridge.solver(alpha)
        code = solver.fit(moments, wanted)
        validation_codes, code = problem.cast((solver.validation_predictions(code, wanted), code))
        codes = outputs([code], own)
        self.correction = float(solver.factor.correction.max())
        self._validated &= solver.can_validate
        del self.ridge, self.solver, solver, own  # They hold the largest arrays.

        # Not in the paper: the layer's input is clipped to the ideal's range. Deep layers are
        # nearly collinear, so one unusual row would otherwise get an extreme score.
        expand = None if basis is None else Linear(basis, np.zeros(self.first.width))
        layer = Dense(expand, settings.activation, ideal.limit)
        self._append(code, layer, np.vstack([codes, validation_codes]))
        self.ridge = self._ridge(codes, validation_codes)
        return True

    def _append(self, code: Linear, layer: Dense, codes: NDArray) -> None:
        """Put a layer on top, reduced to the nodes that span it on these codes."""
        problem, chain, below = self.problem, self.chain, self._top.steps
        picks, mix, self._axes = reduced(layer, codes, problem.settings.dtype) or (None,) * 3
        layer, mix = problem.cast((layer, mix))
        if chain.mix:
            below, code = below[:-1], chain.mix.then(code)
        self._inputs = CachedOutputs(self._inputs, (*below, code), problem.settings.device)
        self._top = _Sequential((layer.only(picks), mix) if picks is not None else (layer,))
        chain = replace(chain, layers=(*chain.layers, layer), codes=(*chain.codes, code))
        self.chain = replace(chain, picks=(*chain.picks, picks), mix=mix)
