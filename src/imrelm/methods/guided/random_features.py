"""Draws the features of ridge members: linear ones, kernels on training rows, and random nodes.

Distances and directions follow M + floor·I, for the metric M of `kernel_ridge.py`, so that the
features spend their detail where the output changes.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.network.layers import Dense, Linear, Node, log_uniform, outputs
from imrelm.network.radial import Centres, Stretched
from imrelm.network.stacked import Guided, Router
from imrelm.network.univariate import SoftSteps, Unbounded

_FLOOR = 0.05  # Keeps every direction in play, as the earlier members may have missed some.
_MOST_DIRECTIONS, _MOST_LINEAR = 512, 2048  # Wider inputs are projected at random, to save time.
_MANY_INPUTS = 1024  # With fewer, a weight for each input and node takes a few megabytes at most.
_STEPS = 256  # More resolve each input more finely, and slow prediction.
_MOST_SPLITS = 5  # Each doubles the regions, and so the size of the model.
# The share of a region's weight on each side of a split, so that the sides overlap. It is no round
# number, or rounding would decide the side of a row.
_SIDE = np.pi**-0.5


@dataclass(frozen=True)
class FeatureSampler:
    """Draws layers. It sees the inputs, and the targets only through the metric."""

    rng: np.random.Generator
    x: NDArray
    weight: NDArray
    jacobian: NDArray  # Rows whose Gram matrix is M.
    n_hidden: int
    scale: NDArray  # How the encoder divided and bounded each input.
    softness: NDArray

    def linear(self) -> Guided:
        """The inputs themselves. Spectra are nearly linear, and the encoder's bend would hurt."""
        return self._linear(np.ones(len(self.scale)))

    def linear_in_units(self) -> Guided:
        """The same in the user's units, as scaling magnifies a spectrum's empty channels."""
        return self._linear(self.scale / (self.scale.max() or 1.0))

    def tanh_features(self) -> Guided:
        """Random tanh nodes with the metric as covariance, from nearly linear to mildly curved."""
        weights = self._directions(self.n_hidden)
        deviation = (self._typical(1000) @ weights).std(axis=0)
        deviation[deviation <= 1e-9] = 1.0
        weights *= log_uniform(self.rng, 0.25, 2, self.n_hidden) / deviation
        bias = -np.einsum("ij,ji->i", self._typical(self.n_hidden), weights)
        return dense_layer(Linear(weights, bias), "tanh", self.x)

    def laplace_kernel(self) -> Guided:
        """The Laplace kernel exp(−d), for the Mahalanobis distance d under the metric."""
        centre = np.average(self.x, axis=0, weights=self.weight)  # Far from 0, distances cancel.
        if _few_wide_rows(self.x, self.n_hidden):
            return self._kernel(Stretched(-centre, self._main_directions()), squared=False)
        root = self._root(_MOST_DIRECTIONS)
        return self._kernel(Linear(root, -centre @ root), squared=False)

    def step_kernel(self) -> Guided:
        """A Gaussian kernel on soft steps, so it decays with the thresholds between two rows."""
        return self._kernel(self._steps(), squared=True)

    def _linear(self, scale: NDArray) -> Guided:
        weights = scale[:, None] * self._root(_MOST_LINEAR)
        line = Linear(weights, np.zeros(weights.shape[1]))
        return Guided(Unbounded(self.softness), None, (line,))

    def _kernel(self, view: Node, squared: bool) -> Guided:
        """Centre a kernel on training rows, with its width by the median heuristic."""
        gaps = np.linalg.norm(np.diff(view(self._typical(500)), axis=0), axis=1)
        # The jitter of a plant that mostly idles must not set the width.
        width = float(np.median(gaps[gaps >= 0.02 * gaps.max()])) if gaps.max() > 1e-9 else 1.0
        rows = round(self.weight.sum() ** 2 / np.square(self.weight).sum())
        if rows <= self.n_hidden:
            centres = self._distinct(np.arange(len(self.x)), self.weight, self.n_hidden)
            return Guided(view, None, (Centres(centres, width, squared),))
        # Regions let every row be a centre, at a cost that grows with the rows and not their cube.
        each = -(-self.n_hidden // 2)
        most = min(max(self.n_hidden.bit_length() - 4, 1), _MOST_SPLITS)  # No tiny regions.
        splits = min(int(np.ceil(np.log(each / rows) / np.log(_SIDE))), most)
        router, shares = self._router(outputs([view], self.x), splits)
        inside = ((np.flatnonzero(share), share * self.weight) for share in shares)
        regions = (self._distinct(places, weight[places], each) for places, weight in inside)
        return Guided(view, router, tuple(Centres(rows, width, squared) for rows in regions))

    def _router(self, z: NDArray, splits: int) -> tuple[Router, list[NDArray]]:
        """Halve the rows again and again. Return each row's share in each region too."""
        levels, regions = [], [np.ones(len(z))]
        for depth in range(splits):
            ramps = [self._ramp(z, share * self.weight) for share in regions]
            weights = np.column_stack([sign * w for w, _ in ramps for sign in (1, -1)])
            bias = np.array([0.5 + sign * b for _, b in ramps for sign in (1, -1)])
            sides = np.clip(z @ weights + bias, 0, 1).T
            regions = [regions[k // 2] * side for k, side in enumerate(sides)]
            leaves = 2 ** (splits - depth - 1)
            levels.append(Linear(weights.repeat(leaves, axis=1), bias.repeat(leaves)))
        return Router(tuple(levels)), regions

    def _ramp(self, z: NDArray, weight: NDArray) -> tuple[NDArray, float]:
        """Return a line that runs from −½ to ½ across the middle of the rows."""
        # Two steps of power iteration find a long direction, but not the same one every time.
        centred = z[by_weight(weight, self._even(64))]
        centred -= centred.mean(axis=0)
        direction: NDArray = self.rng.normal(size=(z.shape[1],))
        for _ in range(2):
            direction = centred.T @ (centred @ direction)
            direction /= max(np.linalg.norm(direction), 1e-9)
        along, weight = (z @ direction)[weight > 0], weight[weight > 0]
        low, high = np.quantile(along, [1 - _SIDE, _SIDE], method="inverted_cdf", weights=weight)
        # The margin keeps the two rows at the ramp's ends from being in a region only by rounding.
        width = 0.999 * max(high - low, 0.01 * along.std(), 1e-3)
        return direction / width, -(low + high) / 2 / width

    def _distinct(self, places: NDArray, weight: NDArray, most: int) -> NDArray:
        """Draw different rows, the heavier ones first."""
        order, found = np.argsort(self.rng.exponential(size=len(places)) / weight), {}
        for row in self.x[places[order[: 4 * most]]] + 0.0:  # Adding 0 turns −0 into 0.
            found[row.tobytes()] = row
            if len(found) == most:
                break
        return np.array(list(found.values()))

    def _steps(self) -> SoftSteps:
        """Share steps among the inputs by M's diagonal, and space each input's evenly by rank."""
        count = int(np.clip(2 * self.x.shape[1], _STEPS, 4 * _STEPS))
        edges = np.cumsum(np.sqrt(np.square(self.jacobian).sum(axis=0) + _FLOOR))
        columns = np.searchsorted(edges, self._even(count) * edges[-1])
        typical, threshold = np.sort(self._typical(2000), axis=0), np.empty(count)
        for column in np.unique(columns):
            own = columns == column
            threshold[own] = _cuts(typical[:, column], self._even(int(own.sum())))
        return SoftSteps(columns, threshold, log_uniform(self.rng, 3, 50, count))

    def _root(self, most: int) -> NDArray:
        """Return R with RRᵀ = M + floor·I: exactly, or on average if that is too wide."""
        inputs = self.x.shape[1]
        if inputs > most:
            return self._directions(most) / np.sqrt(most)
        return np.linalg.cholesky(self.jacobian.T @ self.jacobian + _FLOOR * np.eye(inputs))

    def _main_directions(self) -> NDArray:
        """Return D with DDᵀ = M / floor, less the directions that add little to the floor."""
        if not len(self.jacobian):
            return np.zeros((self.x.shape[1], 1))
        _, sizes, directions = np.linalg.svd(self.jacobian / np.sqrt(_FLOOR), full_matrices=False)
        count = np.clip(np.count_nonzero(sizes > 1), 1, len(self.x))
        return np.ascontiguousarray(directions[:count].T * sizes[:count])

    def _directions(self, count: int) -> NDArray:
        if (inputs := self.x.shape[1]) <= _MOST_DIRECTIONS:
            return self._root(inputs) @ self.rng.normal(size=(inputs, count))
        learnt = self.jacobian.T @ self.rng.normal(size=(len(self.jacobian), count))
        return learnt + np.sqrt(_FLOOR) * self.rng.normal(size=learnt.shape)

    def _typical(self, count: int) -> NDArray:
        """Draw rows in proportion to their weights."""
        return self.x[self.rng.permutation(by_weight(self.weight, self._even(count)))]

    def _even(self, count: int) -> NDArray:
        """Return a systematic sample of the interval from 0 to 1."""
        return (np.arange(count) + self.rng.random()) / count


def dense_layer(linear: Linear, activation: str, x: NDArray) -> Guided:
    """Make a layer for the rows `x`. If they are few and wide, its weights keep to their span.

    That leaves the outputs on those rows as they are, and a basis is no larger than the rows.
    """
    if not _few_wide_rows(x, len(linear.bias)):
        return Guided(None, None, (Dense(linear, activation),))
    basis = scipy.linalg.orth(x.T.astype(float))
    within = Dense(Linear(basis.T @ linear.weights, linear.bias), activation)
    return Guided(Linear(basis, np.zeros(basis.shape[1])), None, (within,))


def _few_wide_rows(x: NDArray, nodes: int) -> bool:
    """Tell whether a weight for each input and node would dwarf the rows, as with spectra."""
    return x.shape[1] > _MANY_INPUTS and 2 * len(x) <= nodes


def by_weight(weight: NDArray, positions: NDArray) -> NDArray:
    """Return the rows found at `positions`, from 0 to 1, along the weights laid end to end."""
    edges = np.cumsum(weight)
    return np.searchsorted(edges, positions * edges[-1])


def _cuts(values: NDArray, ranks: NDArray) -> NDArray:
    """Return points near the ranks of sorted values, but halfway between two that differ.

    A step on a value of a discrete input would show a slope that no change in it can follow.
    """
    last = np.flatnonzero(np.diff(values))
    if not len(last):
        return values[:1] + np.sign(ranks - 0.5)
    shares = (last + 1) / len(values)
    nearest = last[np.searchsorted((shares[1:] + shares[:-1]) / 2, ranks)]
    return (values[nearest] + values[nearest + 1]) / 2
