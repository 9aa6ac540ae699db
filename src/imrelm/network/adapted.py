"""A frozen stack, and a random layer that learns its errors online."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear, forward
from imrelm.network.losses import Loss
from imrelm.network.network import Features, Network
from imrelm.network.stacked import Guided, Stacked
from imrelm.records import stored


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

    def _values(self, x: Array, scores: Array) -> Array:
        nodes = forward(self.layer.nodes, self.layer.seen(x))
        return namespace(x).concatenate([nodes, scores], axis=1)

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
        working = functools.partial(self.loss.working, scores=scores.astype(float))
        return Features(self._values(x, scores), working=working)

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        return replace(self, readout=readouts[0])

    def stages(self) -> Iterator[Network]:
        yield from list(self.frozen.stages())[:-1]
        yield self
