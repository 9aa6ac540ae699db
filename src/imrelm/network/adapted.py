"""A frozen stack, and a random layer that learns its errors online."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.linalg.signs import with_signs
from imrelm.network.layers import Linear, forward
from imrelm.network.losses import Loss
from imrelm.network.network import Features, Network
from imrelm.network.stacked import Guided, Stacked
from imrelm.records import stored

_MOST_TAKEN = 0.9  # Nearer to all of a score, only rounding would be left of its direction.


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
        working = functools.partial(self.loss.working, scores=scores.astype(float))
        return Features(self._values(x, scores), working=working)

    def with_readouts(self, readouts: Sequence[Linear]) -> Self:
        return replace(self, readout=readouts[0])

    def stages(self) -> Iterator[Network]:
        yield from list(self.frozen.stages())[:-1]
        yield self
