"""The interface of a fitted network, and the paper's feed-forward network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array
from imrelm.linalg.moments import GramForm, Moments
from imrelm.network.layers import Dense, Linear, Step, forward
from imrelm.network.univariate import Unbounded
from imrelm.records import stored

Places = slice | NDArray
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Features:
    """What one read-out takes in: the nodes' outputs on some rows, and the share of each row."""

    values: Array
    rows: Places = field(default_factory=lambda: EVERY_ROW)
    share: NDArray | float = 1.0
    # Gives the working response and weights, as in iteratively reweighted least squares.
    working: Callable[[NDArray], tuple[NDArray, NDArray]] | None = None

    def moments(self, target: NDArray, weight: NDArray, form: GramForm) -> Moments:
        """Measure them against the targets of all the rows. This overwrites `values`."""
        target, factor = self.working(target) if self.working else (target[self.rows], self.share)
        return Moments.of(self.values, target, weight[self.rows] * factor, form)


class Layer(Protocol):
    def features(self, x: Array) -> Iterator[Features]: ...


class Network(ABC):
    """Frozen feature maps, each under a final read-out. Only those read-outs learn online."""

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Turn encoded inputs into scores."""

    @abstractmethod
    def features(self, x: Array) -> Iterator[Features]:
        """Give what enters each final read-out."""

    @abstractmethod
    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        """Replace the final read-outs."""

    def solved(self, cross: NDArray, solve: Callable[[NDArray], NDArray]) -> NDArray:
        """Return a final read-out's weights, given the solver of its ridge regression."""
        return solve(cross)

    @property
    def online_readout(self) -> Linear | None:
        """All that updates change, in the form that `under_each` takes."""
        return None

    def under_each(self, x: Array, readouts: Sequence[Linear | None]) -> list[Array]:
        """Return its scores as they were under each of these, for the price of one pass."""
        return [self(x)] * len(readouts)

    def described(self) -> dict[str, Any]:
        """Return the facts of a model's description that its settings do not give."""
        return {}

    @abstractmethod
    def stages(self) -> Iterator["Network"]:
        """Give the network as it stood at each depth."""


@stored("chain")
class Chain(Network):
    """Layers in series. Each added layer has low-rank weights: a code, and then a basis.

    Of an added layer, only the picked nodes are computed, and only they have outgoing weights.
    """

    layers: tuple[Dense, ...]
    codes: tuple[Linear, ...]  # From each layer to the few inputs of the next one's basis.
    readouts: tuple[Linear, ...]  # One for each depth.
    entry: Unbounded | None = None  # Before the first layer.
    picks: tuple[NDArray | None, ...] = ()  # For each layer. None, or no entry, means all nodes.
    mix: Linear | None = None  # Makes the top layer's picks stand for all its nodes in updates.
    drawn: str | None = None  # The first layer's kind of nodes. Formats 1 and 2 do not have it.

    @property
    def nodes(self) -> str:
        """The first layer's kind of nodes. An old file's shows in its entry and its biases."""
        if self.drawn or not self.entry:
            return self.drawn or "curved"
        assert self.layers[0].linear
        return "linear" if np.isin(self.layers[0].linear.bias, (0, 1)).all() else "soft"

    @property
    def width(self) -> int:
        """The nodes in each layer."""
        assert self.layers[0].linear
        return len(self.layers[0].linear.bias)

    def described(self) -> dict[str, Any]:
        return {"n_hidden": self.width, "nodes": self.nodes}

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The maps from encoded inputs to the top layer's picked nodes."""
        pairs = zip_longest(self.layers, self.picks)
        first, *added = (layer if picks is None else layer.only(picks) for layer, picks in pairs)
        steps = self.entry, first, *chain(*zip(self.codes, added, strict=True))
        return tuple(step for step in steps if step)

    def __call__(self, x: Array) -> Array:
        return forward([*self.steps, self.readouts[-1]], x)

    def features(self, x: Array) -> Iterator[Features]:
        yield Features(forward([*self.steps, self.mix] if self.mix else self.steps, x))

    @property
    def online_readout(self) -> Linear:
        return self.readouts[-1]

    def under_each(self, x: Array, readouts: Sequence[Linear | None]) -> list[Array]:
        hidden = forward(self.steps, x)
        return [(readout or self.online_readout)(hidden) for readout in readouts]

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        (readout,) = readouts
        readout = self.mix.then(readout) if self.mix else readout
        return replace(self, readouts=(*self.readouts[: len(self.codes)], readout))

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.layers) + 1):
            parts = self.layers[:depth], self.codes[: depth - 1], self.readouts[:depth]
            yield Chain(*parts, self.entry, self.picks[:depth], drawn=self.drawn)

    def narrowed(self, width: int) -> Self:
        """Keep the first so many nodes of a single layer that has no read-out yet."""
        return replace(self, layers=(self.layers[0].only(slice(width)),))

    def dense_maps(self) -> list[Linear]:
        """Multiply the codes out: the weights into each layer, and then the read-out."""
        first, *expands = (layer.linear for layer in self.layers)
        assert first
        maps = [first]
        outgoing = *self.codes, self.readouts[-1]
        for out, expand, picks in zip_longest(outgoing, expands, self.picks):
            if picks is not None:
                weights = np.zeros((self.width, len(out.bias)), out.weights.dtype)
                weights[picks] = out.weights
                out = Linear(weights, out.bias)
            maps.append(out.then(expand) if expand else out)
        return maps
