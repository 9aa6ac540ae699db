"""What a fitted network offers, and the paper's kind: a chain of layers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from imrelm.linalg.arrays import Array
from imrelm.network.layers import Dense, Linear, Step, forward


class Network(ABC):
    """Frozen feature maps, each under a final read-out. Only those read-outs learn online."""

    @property
    @abstractmethod
    def features(self) -> list[tuple[Step, ...]]:
        """The steps from the encoded inputs to each final read-out."""

    @abstractmethod
    def read(self, features: Sequence[Array]) -> Array:
        """Turn the outputs of `features` into scores."""

    @abstractmethod
    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        """Replace the final read-outs."""

    @abstractmethod
    def stages(self) -> Iterator["Network"]:
        """Give the network as it stood at each depth."""

    def __call__(self, x: Array) -> Array:
        return self.read([forward(steps, x) for steps in self.features])


@dataclass(frozen=True)
class Chain(Network):
    """Layers in series. Each added layer is reached through a narrow linear code."""

    layers: tuple[Dense, ...]
    codes: tuple[Linear, ...]  # One between each two layers.
    readouts: tuple[Linear, ...]  # One for each depth.

    @property
    def features(self) -> list[tuple[Step, ...]]:
        added = zip(self.codes, self.layers[1:], strict=True)
        return [(self.layers[0], *(step for pair in added for step in pair))]

    def read(self, features: Sequence[Array]) -> Array:
        return self.readouts[-1](features[0])

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        return replace(self, readouts=(*self.readouts[:-1], *readouts))

    def stages(self) -> Iterator[Network]:
        for depth in range(1, len(self.layers) + 1):
            yield Chain(self.layers[:depth], self.codes[: depth - 1], self.readouts[:depth])

    def dense_maps(self) -> list[Linear]:
        """Multiply the codes out: the weights into each layer, and then the read-out."""
        maps = [layer.linear for layer in self.layers]
        for i, code in enumerate(self.codes, start=1):
            expand = maps[i]
            maps[i] = code if expand is None else code.then(expand)
        return [linear for linear in (*maps, self.readouts[-1]) if linear is not None]
