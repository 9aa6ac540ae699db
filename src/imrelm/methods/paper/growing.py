"""The paper's two steps: solve the top layer's read-out, and add a layer above it.

With H the top layer's outputs and T the targets, the read-out β is the ridge regression of T on H.
The next layer should give H* = Tβ⁺, so its weights are the ridge regression of g⁻¹(H*) on H.

Not in the paper: about half of H* is negative, where the sigmoid has no inverse. So H* is first
mapped affinely onto the middle of the activation's range, with one map for the whole matrix.
And g⁻¹(H*) has low rank, so only a few columns are regressed, the *code*, and a fixed basis expands
them to all the nodes. With N rows and L nodes, a layer then costs N·L·rank, not N·L².
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import Ranges
from imrelm.linalg.ridge import ridge_factor
from imrelm.linalg.threads import block_rows
from imrelm.methods.paper.rank import reduced, spanning_inputs
from imrelm.network.layers import INVERSES, Dense, Linear, forward, outputs
from imrelm.network.network import Chain
from imrelm.training.problem import CachedOutputs, Problem, RowInputs
from imrelm.training.ridge import Ridge, Solver

_RANGE_USED = 0.9  # More would saturate the nodes, and less would leave them nearly linear.


class GrowingChain:
    """Call `solve` for the top layer's read-out, then `add_layer`, and so on in turn."""

    solver: Solver
    readout: Linear

    def __init__(self, problem: Problem, first: Chain, ridge: Ridge | None = None) -> None:
        self.problem, self.first, self.chain = problem, first, first
        self.alphas: tuple[float, ...] = ()  # Of each layer's read-out.
        self._forced = 0.0  # What the forced factorisation added, for the top layer's weights.
        self._validated = True  # Whether every layer below could leave the validation rows out.
        self._inputs: RowInputs = problem.coder.inputs  # From rows to the top layer's inputs.
        self._top = first  # From those to the read-out's features.
        self._axes: NDArray | None = None  # From the read-out's weights to those of all nodes.
        self.ridge = ridge or self._ridge(problem.subsample.x, problem.validation.x)

    def _ridge(self, inputs: NDArray, validation_inputs: NDArray) -> Ridge:
        top = self._top
        steps = top.steps + ((top.mix,) if top.mix else ())
        own = outputs(steps, inputs)
        held = own if validation_inputs is inputs else outputs(steps, validation_inputs)
        moments = self.problem.moments(own, top, self._inputs)
        return Ridge(self.problem, moments, own, held, self.first.width)

    def narrowed(self, width: int) -> "GrowingChain":
        """Keep the first so many nodes of a single layer, without a pass over the rows."""
        return GrowingChain(self.problem, self.first.narrowed(width), self.ridge.only(slice(width)))

    def solve(self, alpha: float | str) -> "GrowingChain":
        """Fit the read-out: β = (HᵀH + αI)⁻¹HᵀT."""
        self.solver = self.ridge.solver(alpha)
        self.alphas = (*self.alphas[: len(self.chain.codes)], self.solver.alpha)
        self.correction = max(self._forced, float(self.solver.factor.correction.max()))
        self.readout = self.solver.fit(self.ridge.moments, self.problem.subsample.target)
        self.chain = self.chain.with_readouts([self.problem.cast(self.readout)])
        return self

    @property
    def scores(self) -> NDArray | None:
        """The validation rows' predictions, had the chain not seen them."""
        if not (self._validated and self.solver.can_validate):
            return None
        return self.solver.validation_predictions(self.readout, self.problem.subsample.target)

    def add_layer(self) -> bool:
        """Add a layer that aims at the ideal output, unless the read-out is zero."""
        problem, settings = self.problem, self.problem.settings
        moments, own, targets = self.ridge.moments, self.ridge.own, problem.subsample.target
        beta = self.readout.weights if self._axes is None else self._axes @ self.readout.weights
        if (position := _ideal_output(problem, moments.y_mean, beta)) is None:
            return False
        inverse = partial(_inverse, settings.activation)
        ideal, basis = partial(forward, [position, inverse]), None
        if problem.coder.task.labels is not None:
            # There is one ideal row for each class, so the targets themselves are the code.
            basis, wanted = ideal(np.eye(targets.shape[1])), targets
        else:
            if spanning := spanning_inputs(ideal, targets):
                nodes, basis = spanning
                ideal = partial(forward, [position.only(nodes), inverse])
            moments = problem.moments(own, self._top, self._inputs, ideal, gram=False)
            wanted = ideal(targets)

        # Not in the paper: this regression is penalised too, or it overfits as L nears N.
        alpha = settings.layer_alpha
        solver = self.solver if alpha is None else self.ridge.solver(alpha)
        code = solver.fit(moments, wanted)
        validation_codes, code = problem.cast((solver.validation_predictions(code, wanted), code))
        codes = outputs([code], own)
        self._forced = float(solver.factor.correction.max())
        self._validated &= solver.can_validate
        del self.ridge, self.solver, solver, own  # They hold the largest arrays.

        # Not in the paper: the layer's input is clipped to the ideal's range. Deep layers are
        # nearly collinear, so one unusual row would otherwise get an extreme score.
        expand = None if basis is None else Linear(basis, np.zeros(self.first.width))
        layer = Dense(expand, settings.activation, limit=float(inverse(np.ones(()))))
        self._append(code, layer, np.vstack([codes, validation_codes]))
        self.ridge = self._ridge(codes, validation_codes)
        return True

    def _append(self, code: Linear, layer: Dense, codes: NDArray) -> None:
        """Put a layer on top, reduced to the nodes that span it on these codes."""
        settings, chain = self.problem.settings, self.chain
        picks, mix, self._axes = reduced(layer, codes, settings.dtype) or (None,) * 3
        layer, mix = self.problem.cast((layer, mix))
        code = chain.mix.then(code) if chain.mix else code
        self._inputs = CachedOutputs(self._inputs, (*self._top.steps, code), settings.device)
        self._top = Chain((layer if picks is None else layer.only(picks),), (), (), mix=mix)
        chain = replace(chain, layers=(*chain.layers, layer), codes=(*chain.codes, code))
        self.chain = replace(chain, picks=(*chain.picks, picks), mix=mix)


def _inverse(activation: str, position: NDArray) -> NDArray:
    """Return g⁻¹, of outputs on a scale on which the range that is used runs from −1 to 1."""
    return INVERSES[activation] * np.arctanh(_RANGE_USED * np.clip(position, -1.0, 1.0))


def _ideal_output(problem: Problem, mean: NDArray, beta: NDArray) -> Linear | None:
    """Return the map from targets to H*, scaled to span −1 to 1, or None if H* is constant."""
    if not beta.any():
        return None
    if problem.coder.task.labels is not None:
        # Classes' weights sum to zero but for rounding, which the inverse would blow up.
        beta = beta - beta.sum(axis=1, keepdims=True) * mean
    beta = beta / np.abs(beta).max()
    if len(beta) < beta.shape[1]:
        pseudo_inverse = ridge_factor(beta @ beta.T).solve(beta).T
    else:  # βᵀβ is only semidefinite, hence the forced factorisation.
        pseudo_inverse = ridge_factor(beta.T @ beta).solve(beta.T)
    wanted = Linear(pseudo_inverse, -mean @ pseudo_inverse)
    low, high = _extent(problem, mean, wanted)
    half = (high - low) / 2
    return Linear(pseudo_inverse / half, (wanted.bias - low) / half - 1) if half > 0 else None


def _extent(problem: Problem, mean: NDArray, wanted: Linear) -> tuple[float, float]:
    """Return the least and greatest entry of H* over all rows."""
    encode, corners = problem.coder.outputs, problem.coder.task.corners(mean)
    if corners is not None or problem.complete:
        extremes = wanted(problem.subsample.target if corners is None else corners)
        return float(extremes.min()), float(extremes.max())
    size = block_rows(4 * len(wanted.bias))
    ranges = problem.source.reduce(lambda rows: Ranges.of(wanted(encode(rows))), size)
    assert ranges is not None
    return float(ranges.low.min()), float(ranges.high.max())
