"""What a fitted network offers, and the paper's kind: a chain of layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from numpy.typing import NDArray

from imrelm.linalg.arrays import Array
from imrelm.linalg.moments import Form, Moments
from imrelm.network.layers import Dense, Linear, Step, forward
from imrelm.network.nodes import Unbounded
from imrelm.records import stored

Places = slice | NDArray
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Features:
    """What one read-out takes in: the nodes' outputs on some rows, and the share of each row."""

    values: Array
    rows: Places = field(default_factory=lambda: EVERY_ROW)
    share: NDArray | float = 1.0
    # Turns targets into the ones that the read-out learns, with a factor on each row's weight.
    working: Callable[[NDArray], tuple[NDArray, NDArray]] | None = None

    def moments(self, target: NDArray, weight: NDArray, form: Form) -> Moments:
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

    @abstractmethod
    def stages(self) -> Iterator["Network"]:
        """Give the network as it stood at each depth."""


@stored("chain")
class Chain(Network):
    """Layers in series. Each added layer is reached through a narrow linear code."""

    layers: tuple[Dense, ...]
    codes: tuple[Linear, ...]  # One between each two layers.
    readouts: tuple[Linear, ...]  # One for each depth.
    entry: Unbounded | None = None  # Before the first layer.

    @property
    def _steps(self) -> list[Step]:
        added = zip(self.codes, self.layers[1:], strict=True)
        first = [self.entry, self.layers[0]] if self.entry else [self.layers[0]]
        return [*first, *(step for pair in added for step in pair)]

    def __call__(self, x: Array) -> Array:
        return forward([*self._steps, self.readouts[-1]], x)

    def features(self, x: Array) -> Iterator[Features]:
        yield Features(forward(self._steps, x))

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        return replace(self, readouts=(*self.readouts[:-1], *readouts))

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.layers) + 1):
            parts = self.layers[:depth], self.codes[: depth - 1], self.readouts[:depth]
            yield Chain(*parts, self.entry)

    def dense_maps(self) -> list[Linear]:
        """Multiply the codes out: the weights into each layer, and then the read-out."""
        maps = [layer.linear for layer in self.layers]
        for i, code in enumerate(self.codes, start=1):
            expand = maps[i]
            maps[i] = code if expand is None else code.then(expand)
        return [linear for linear in (*maps, self.readouts[-1]) if linear is not None]
