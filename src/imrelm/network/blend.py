"""The guided kind of network: layers side by side, whose outputs are averaged with weights."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, namespace, to_numpy
from imrelm.linalg.threads import map_blocks
from imrelm.network.layers import Dense, Linear, forward, outputs
from imrelm.network.network import EVERY_ROW, Features, Network, Places
from imrelm.network.nodes import Bumps, Gates, Radial, Router, Stairs, Unbent

Nodes = Linear | Dense | Gates | Radial


@dataclass(frozen=True)
class Centres:
    """Radial nodes as they are kept: by the training rows that they sit on."""

    rows: NDArray
    width: float
    squared: bool


@dataclass(frozen=True)
class Guided:
    """A guided layer. It may be cut into cells, each with its own nodes and read-out."""

    view: Linear | Stairs | Unbent | None  # How the router and the nodes see the inputs.
    router: Router | None
    cells: tuple[Linear | Dense | Gates | Centres, ...]

    @cached_property
    def nodes(self) -> list[Nodes]:
        def built(cell: Linear | Dense | Gates | Centres) -> Nodes:
            if not isinstance(cell, Centres):
                return cell
            return Radial.around(self.seen(cell.rows), cell.width, cell.squared)

        return list(map_blocks(built, self.cells))

    def seen(self, x: Array) -> Array:
        return x if self.view is None else outputs([self.view], x)

    def shares(self, z: Array) -> list[tuple[Places, NDArray]]:
        """Return the rows in each cell, and how much of each row belongs there."""
        if self.router is None:
            return [(EVERY_ROW, np.ones(len(z)))]
        columns = to_numpy(self.router(z)).T
        return [(np.flatnonzero(shares), shares[shares > 0]) for shares in columns]

    def features(self, x: Array) -> Iterator[Features]:
        z = self.seen(x)
        for nodes, (rows, share) in zip(self.nodes, self.shares(z), strict=True):
            yield Features(forward([nodes], z[rows]), rows, share)

    def with_readouts(self, readouts: Sequence[Linear]) -> list[tuple[Nodes | Bumps, Linear]]:
        """Pair each cell's nodes with its read-out, into which any whitening is folded."""
        return [
            (nodes.bumps, Linear(nodes.whitening @ readout.weights, readout.bias))
            if isinstance(nodes, Radial)
            else (nodes, readout)
            for nodes, readout in zip(self.nodes, readouts, strict=True)
        ]

    def __call__(self, x: Array, readouts: Sequence[Linear]) -> Array:
        z, cells = self.seen(x), self.with_readouts(readouts)
        if self.router is None:
            return forward(cells[0], z)
        if namespace(z) is not np:  # A graph cannot skip the rows outside a cell.
            shares = self.router(z)
            first, *others = (forward(cell, z) * shares[:, [k]] for k, cell in enumerate(cells))
            return sum(others, first)
        scores = np.zeros((len(z), len(readouts[0].bias)), z.dtype)
        for cell, (rows, share) in zip(cells, self.shares(z), strict=True):
            if len(share):
                scores[rows] += forward(cell, z[rows]) * like(share, z)[:, None]
        return scores


@dataclass(frozen=True)
class Blend(Network):
    layers: tuple[Guided, ...]  # Linear ones, which are not counted, then one for each depth.
    readouts: tuple[tuple[Linear, ...], ...]  # For each cell of each layer.
    weights: tuple[tuple[float, ...], ...]  # For each depth, of its layers. They sum to 1.

    @property
    def used(self) -> list[int]:
        return [i for i, weight in enumerate(self.weights[-1]) if weight]

    def features(self, x: Array) -> Iterator[Features]:
        for i in self.used:
            yield from self.layers[i].features(x)

    def __call__(self, x: Array) -> Array:
        weights = self.weights[-1]
        first, *others = (self.layers[i](x, self.readouts[i]) * weights[i] for i in self.used)
        return sum(others, first)

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        new, by_layer = iter(readouts), list(self.readouts)
        for i in self.used:
            by_layer[i] = tuple(itertools.islice(new, len(by_layer[i])))
        return replace(self, readouts=tuple(by_layer))

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.weights) + 1):
            yield replace(self, weights=self.weights[:depth])
