"""The networks of the guided method: a weighted sum of members, and its correction by updates."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns, to_numpy
from imrelm.linalg.ridge import with_signs
from imrelm.linalg.threads import map_blocks
from imrelm.network.layers import Linear, Node, forward, outputs
from imrelm.network.losses import Loss
from imrelm.network.network import EVERY_ROW, Features, Network, Places
from imrelm.network.radial import Centres, deduplicated
from imrelm.records import stored

_MOST_TAKEN = 0.9  # Nearer to all of a score, only rounding would be left of its direction.


@stored("same")
class Same(Node):
    """Stands in for nodes that have been folded into their read-out."""

    def __call__(self, x: Array) -> Array:
        return x


@stored("router")
class Router:
    """A soft decision tree, whose splits are short ramps. It shares each row among its leaves."""

    levels: tuple[Linear, ...]  # For each depth, the ramp on the way to each leaf.

    def __call__(self, z: Array) -> Array:
        ramps = (namespace(z).clip(level(z), 0.0, 1.0) for level in self.levels)
        return reduce(operator.imul, ramps)


@stored("guided")
class Guided:
    """A member of a stack. It may be cut into regions, each with its own nodes and read-out."""

    view: Node | None  # Transforms the inputs, for the router and the nodes.
    router: Router | None
    regions: tuple[Node, ...]
    inputs: NDArray | None = None  # The encoded numbers that it takes, if not all.

    @cached_property
    def nodes(self) -> list[Node]:
        return list(map_blocks(lambda region: region.built(self._viewed, np), self.regions))

    def seen(self, x: Array) -> Array:
        return self._viewed(x if self.inputs is None else pick_columns(x, self.inputs))

    def _viewed(self, x: Array) -> Array:
        return x if self.view is None else outputs([self.view], x)

    def shares(self, z: Array) -> list[tuple[Places, NDArray]]:
        """Return the rows in each region, and how much of each row belongs there."""
        if self.router is None:
            return [(EVERY_ROW, np.ones(len(z)))]
        return [_inside(shares) for shares in to_numpy(self.router(z)).T]

    def features(self, x: Array) -> Iterator[Features]:
        z = self.seen(x)
        for nodes, (rows, share) in zip(self.nodes, self.shares(z), strict=True):
            yield Features(forward([nodes], z[rows]), rows, share)

    def __call__(self, x: Array, readouts: Sequence[Linear]) -> Array:
        z, xp = self.seen(x), namespace(x)
        built = self.nodes if xp is np else [own.built(self._viewed, xp) for own in self.regions]

        def region(k: int, z: Array) -> Array:
            nodes, readout = built[k].folded(readouts[k])
            return forward([nodes, readout], z) if nodes.in_strips else readout(nodes(z))

        if self.router is None:
            return region(0, z)
        shares = self.router(z)
        if xp is not np:  # A graph cannot skip the rows outside a region.
            first, *others = (region(k, z) * shares[:, [k]] for k in range(len(readouts)))
            return sum(others, first)
        scores = np.zeros((len(z), len(readouts[0].bias)), z.dtype)
        for k in np.flatnonzero(shares.any(axis=0)).tolist():
            rows, share = _inside(shares[:, k])
            scores[rows] += region(k, z[rows]) * share[:, None]
        return scores

    def compacted(self, readouts: Sequence[Linear]) -> tuple[Self, tuple[Linear, ...]]:
        """Fold into the read-outs whatever is linear. They can then learn no more."""
        if isinstance(line := self.regions[0], Linear):
            return replace(self, regions=(Same(),)), (line.then(readouts[0]),)
        kernels = [replace(own, whitened=False) for own in self.regions if isinstance(own, Centres)]
        folded = (nodes.folded(own)[1] for nodes, own in zip(self.nodes, readouts, strict=True))
        return replace(self, regions=tuple(kernels) or self.regions), tuple(folded)

    def slopes(self, x: NDArray, readouts: Sequence[Linear], projections: NDArray) -> NDArray:
        """Return each row's gradient of its projection of the scores, ignoring regions' edges."""
        z = self._viewed(x)
        slopes = np.zeros(z.shape)
        for built, own, (rows, share) in zip(self.nodes, readouts, self.shares(z), strict=True):
            nodes, readout = built.folded(own)
            pull = (projections[rows] * share[:, None]) @ readout.weights.T
            slopes[rows] += nodes.slopes(z[rows], pull)
        return slopes if self.view is None else self.view.slopes(x, slopes)


def _inside(shares: NDArray) -> tuple[NDArray, NDArray]:
    rows = shares.nonzero()[0]
    return rows, shares[rows]


@stored("blend")
class Stacked(Network):
    """A weighted sum of members, with other weights at each depth."""

    layers: tuple[Guided, ...]  # In the order of their depths, after those that add none.
    readouts: tuple[tuple[Linear, ...], ...]  # For each region of each layer.
    weights: tuple[tuple[float, ...], ...]  # For each depth, of its layers.
    biases: tuple[NDArray, ...] = ()  # For each depth.

    @property
    def used(self) -> list[int]:
        return [i for i, weight in enumerate(self.weights[-1]) if weight] or [0]

    def features(self, x: Array) -> Iterator[Features]:
        for i in self.used:
            yield from self.layers[i].features(x)

    def __call__(self, x: Array) -> Array:
        weights = self.weights[-1]
        first, *others = (self.layers[i](x, self.readouts[i]) * weights[i] for i in self.used)
        return sum([*others, *self.biases[-1:]], first)

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        new, by_layer = iter(readouts), list(self.readouts)
        for i in self.used:
            by_layer[i] = tuple(itertools.islice(new, len(by_layer[i])))
        return replace(self, readouts=tuple(by_layer))

    def compacted(self) -> "Stacked":
        """Keep only what the scores at each depth need."""
        depths = itertools.zip_longest(*self.weights, fillvalue=0.0)
        kept = [i for i, weights in enumerate(depths) if any(weights) or not i]
        pairs = (self.layers[i].compacted(self.readouts[i]) for i in kept)
        layers, readouts = zip(*pairs, strict=True)
        regions = [own for layer in layers for own in layer.regions]
        centres = iter(deduplicated([own for own in regions if isinstance(own, Centres)]))

        def sharing(layer: Guided) -> Guided:
            own = (next(centres) if isinstance(own, Centres) else own for own in layer.regions)
            return replace(layer, regions=tuple(own))

        weights = tuple(tuple(own[i] for i in kept if i < len(own)) for own in self.weights)
        return Stacked(tuple(map(sharing, layers)), readouts, weights, self.biases)

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.weights) + 1):
            yield replace(self, weights=self.weights[:depth], biases=self.biases[:depth])


@stored("adapted")
class Adapted(Network):
    """The read-out takes one Newton step from the frozen scores.

    So a row's working target and weight depend on nothing that updates change, and the read-out is
    the same however the rows were batched.
    """

    frozen: Stacked
    loss: Loss
    layer: Guided
    readout: Linear | None = None  # Until the first update, there is nothing to correct.
    row_weight: float = 0.0  # A typical one, which sizes the read-out's shrinkage. 0 means none.
    bound: NDArray | None = None  # The encoded numbers that have a monotonic constraint,
    signs: NDArray | None = None  # and their directions.

    def _values(self, x: Array, scores: Array) -> Array:
        nodes = forward(self.layer.nodes, self.layer.seen(x))
        lines = [] if self.bound is None else [pick_columns(x, self.bound)]
        return namespace(x).concatenate([nodes, *lines, scores], axis=1)

    def solved(self, cross: NDArray, solve: Callable[[NDArray], NDArray]) -> NDArray:
        """The layer reads no constrained number. Their own terms and the scores' keep to signs."""
        if self.signs is None:
            return solve(cross)
        width, outputs = cross.shape
        rising = np.sign(self.loss.narrowed(cross)[2].sum(axis=0))  # Of two classes, one falls.
        last = np.concatenate([self.signs, rising])
        signs = np.outer(np.pad(last, (width - len(last), 0)), rising)
        # Added to its own score, a step may take most of it back. Under a log it may take none.
        slack = _MOST_TAKEN * (not self.loss.power) * np.eye(width, outputs, outputs - width)
        return with_signs(solve(cross) + slack, signs, solve) - slack

    def __call__(self, x: Array) -> Array:
        return self.under_each(x, [self.readout])[0]

    @property
    def online_readout(self) -> Linear | None:
        return self.readout

    def under_each(self, x: Array, readouts: Sequence[Linear | None]) -> list[Array]:
        scores = self.frozen(x)
        values = self._values(x, scores) if any(readouts) else None
        return [self.loss.stepped(scores, own(values)) if own else scores for own in readouts]

    def features(self, x: Array) -> Iterator[Features]:
        yield self.features_at(x, self.frozen(x))

    def features_at(self, x: Array, scores: Array) -> Features:
        """Give what enters the read-out, for rows whose frozen scores are known."""
        working = partial(self.loss.working, scores=scores.astype(float))
        return Features(self._values(x, scores), working=working)

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        return replace(self, readout=readouts[0])

    def stages(self) -> Iterator[Network]:
        yield from list(self.frozen.stages())[:-1]
        yield self
