"""What a score costs when the target is known, and the link from scores to expected targets."""

from abc import ABC, abstractmethod

from numpy.typing import NDArray

from imrelm.linalg.arrays import Array
from imrelm.records import stored


class Loss(ABC):
    @abstractmethod
    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        """Return the cost of each score."""

    @abstractmethod
    def mean(self, scores: Array) -> Array:
        """Undo the link."""


@stored("squared error")
class SquaredError(Loss):
    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        return (target - scores) ** 2

    def mean(self, scores: Array) -> Array:
        return scores
