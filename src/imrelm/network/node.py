"""What every kind of node offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from numpy.typing import NDArray

from imrelm.linalg.arrays import Array


class Node(ABC):
    """A frozen map from rows to rows. Its fields, under `@stored`, are what a model file keeps."""

    least_alpha: ClassVar[float] = 0.0  # Its read-out's least penalty, over the mean eigenvalue.
    in_strips: ClassVar[bool] = True  # False if it does better with many rows at once.

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Return the outputs. Use only `namespace(x)`, so that PyTorch and ONNX can follow."""

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        """Turn `pull`, a gradient with respect to the outputs, into one with respect to x."""
        raise NotImplementedError

    def built(self, view: Callable[[Array], Array], xp: Any) -> "Node":
        """Return the nodes to compute with in the namespace `xp`, if less than those is stored."""
        return self

    def folded(self, readout: Any) -> tuple["Node", Any]:
        """Return nodes and a read-out that give the same scores more cheaply."""
        return self, readout
