"""The guided kind of network: layers side by side, whose outputs are added with weights."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, namespace, pick_columns, to_numpy
from imrelm.linalg.threads import map_blocks
from imrelm.network.layers import Linear, forward, outputs
from imrelm.network.network import EVERY_ROW, Features, Network, Places
from imrelm.network.node import Node
from imrelm.records import stored


@stored("router")
class Router:
    """Shares each row among regions: the leaves of a tree whose splits are short ramps."""

    levels: tuple[Linear, ...]  # For each depth, the ramp on the way to each leaf.

    def __call__(self, z: Array) -> Array:
        shares, *deeper = (namespace(z).clip(level(z), 0.0, 1.0) for level in self.levels)
        for ramp in deeper:
            shares *= ramp
        return shares


@stored("guided")
class Guided:
    """A guided layer. It may be cut into regions, each with its own nodes and read-out."""

    view: Node | None  # How the router and the nodes see the inputs.
    router: Router | None
    regions: tuple[Node, ...]
    inputs: NDArray | None = None  # The encoded numbers that it takes, if not all.

    @cached_property
    def nodes(self) -> list[Node]:
        return list(map_blocks(lambda region: region.built(self._viewed), self.regions))

    def seen(self, x: Array) -> Array:
        return self._viewed(x if self.inputs is None else pick_columns(x, self.inputs))

    def _viewed(self, x: Array) -> Array:
        return x if self.view is None else outputs([self.view], x)

    def shares(self, z: Array) -> list[tuple[Places, NDArray]]:
        """Return the rows in each region, and how much of each row belongs there."""
        if self.router is None:
            return [(EVERY_ROW, np.ones(len(z)))]
        columns = to_numpy(self.router(z)).T
        return [(np.flatnonzero(shares), shares[shares > 0]) for shares in columns]

    def features(self, x: Array) -> Iterator[Features]:
        z = self.seen(x)
        for nodes, (rows, share) in zip(self.nodes, self.shares(z), strict=True):
            yield Features(forward([nodes], z[rows]), rows, share)

    def _folded(self, readouts: Sequence[Linear]) -> list[tuple[Node, Linear]]:
        return [nodes.folded(readout) for nodes, readout in zip(self.nodes, readouts, strict=True)]

    def __call__(self, x: Array, readouts: Sequence[Linear]) -> Array:
        z, regions = self.seen(x), self._folded(readouts)
        if self.router is None:
            return forward(regions[0], z)
        if namespace(z) is not np:  # A graph cannot skip the rows outside a region.
            shares = self.router(z)
            first, *others = (forward(own, z) * shares[:, [k]] for k, own in enumerate(regions))
            return sum(others, first)
        scores = np.zeros((len(z), len(readouts[0].bias)), z.dtype)
        for region, (rows, share) in zip(regions, self.shares(z), strict=True):
            if len(share):
                scores[rows] += forward(region, z[rows]) * like(share, z)[:, None]
        return scores

    def slopes(self, x: NDArray, readouts: Sequence[Linear], mixes: NDArray) -> NDArray:
        """Return each row's gradient of its own mix of the scores. Regions' edges are ignored."""
        z = self._viewed(x)
        slopes, regions = np.zeros(z.shape), self._folded(readouts)
        for (nodes, readout), (rows, share) in zip(regions, self.shares(z), strict=True):
            pull = (mixes[rows] * share[:, None]) @ readout.weights.T
            slopes[rows] += nodes.slopes(z[rows], pull)
        return slopes if self.view is None else self.view.slopes(x, slopes)


@stored("blend")
class Blend(Network):
    layers: tuple[Guided, ...]  # Linear ones, which are not counted, then one for each depth.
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

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.weights) + 1):
            yield replace(self, weights=self.weights[:depth], biases=self.biases[:depth])
