"""Extreme learning machines as published, to serve as baselines.

============  ===========  ===========
``n_layers``  ``alpha=0``  ``alpha>0``
============  ===========  ===========
1             ELM          RELM
2             TELM         MRELM
more          MELM         MRELM
============  ===========  ===========

Equations are numbered as in section 2 of Liu and Le (2019), but here rows are samples. Each step
that cannot work as written there is marked "As published".
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from imrelm.errors import InputError
from imrelm.network.layers import Linear, uniform_weights
from imrelm.settings import Settings

__all__ = ["ELMClassifier", "ELMRegressor"]

# Each activation g, its inverse, and the middle nine tenths of its range.
_ACTIVATIONS: dict[str, tuple[Callable, Callable, tuple[float, float]]] = {
    "sigmoid": (expit, logit, (0.05, 0.95)),
    "tanh": (np.tanh, np.arctanh, (-0.9, 0.9)),
    "sine": (np.sin, np.arcsin, (-0.9, 0.9)),
}


class _MRELM:
    """The equations, one to a method, so that a test or a benchmark can replace a single step."""

    def __init__(self, activation: str, alpha: float) -> None:
        self.g, self.g_inverse, self.range = _ACTIVATIONS[activation]
        self.alpha = alpha

    def grow(self, H: NDArray, T: NDArray) -> Iterator[list[Linear]]:
        """Yield, for each depth, the maps above the first layer H. The last is the read-out."""
        added: list[Linear] = []
        while True:
            readout = self.readout(H, T)
            yield [*added, readout]
            added.append(self.layer(H, self.inverted(self.ideal(T, readout.weights))))
            H = self.output(added[-1], H)

    def scores(self, maps: list[Linear], H: NDArray) -> NDArray:
        """Pass the first layer's output H through the maps (16)."""
        for layer in maps[:-1]:
            H = self.output(layer, H)
        return maps[-1](H)

    def readout(self, H: NDArray, T: NDArray) -> Linear:
        """Fit the output weights β, which have no intercept (5, 10, 15)."""
        return Linear(self.solve(H, T, self.alpha), np.zeros(T.shape[1]))

    def ideal(self, T: NDArray, beta: NDArray) -> NDArray:
        """Return H* = Tβ⁺, the output that the next layer should give (7)."""
        return T @ self.solve(beta.T, np.eye(T.shape[1])).T

    def inverted(self, ideal: NDArray) -> NDArray:
        """Return g⁻¹(H*), the input that would give it."""
        # As published, this is undefined: about half of H* is negative, where the sigmoid has no
        # inverse. So the whole matrix is first mapped affinely into the range of g.
        low, high = self.range
        return self.g_inverse(low + (high - low) * (ideal - ideal.min()) / (np.ptp(ideal) or 1.0))

    def layer(self, H: NDArray, wanted: NDArray) -> Linear:
        """Fit the next layer's bias and weights, [1 H]⁺·g⁻¹(H*), with no penalty (8, 13)."""
        solution = self.solve(np.column_stack([np.ones(len(H)), H]), wanted)
        return Linear(solution[1:], solution[0])

    def output(self, layer: Linear, H: NDArray) -> NDArray:
        """Return an added layer's output (9, 14)."""
        return self.g(layer(H))

    def solve(self, A: NDArray, B: NDArray, alpha: float = 0.0) -> NDArray:
        """Return the ridge regression of B on A (5a, 5b), which with no penalty is A⁺B."""
        rows, columns = A.shape
        if alpha == 0:
            # As published, A⁺ is (AᵀA)⁻¹Aᵀ or Aᵀ(AAᵀ)⁻¹. But an added layer has low rank, so
            # neither inverse exists. The singular value decomposition needs none.
            return np.linalg.lstsq(A, B)[0]
        if rows < columns:
            return A.T @ np.linalg.solve(A @ A.T + alpha * np.eye(rows), B)
        return np.linalg.solve(A.T @ A + alpha * np.eye(columns), A.T @ B)


@dataclass(eq=False, repr=False)
class _ELM(BaseEstimator):
    n_hidden: int = 100
    n_layers: int = 1
    alpha: float = 0.0
    activation: str = "sigmoid"
    random_state: Any = None

    def _fit(self, X: NDArray, T: NDArray) -> Self:
        sizes = {"n_hidden": self.n_hidden, "n_layers": self.n_layers, "alpha": self.alpha}
        settings = Settings.of(**sizes)
        for name, value in sizes.items():
            settings.require(name, "a number", value != "auto")
        if self.activation not in _ACTIVATIONS:
            raise InputError(f"activation must be sigmoid, tanh or sine, not {self.activation!r}.")
        self._method = _MRELM(self.activation, self.alpha)
        first = uniform_weights(np.random.default_rng(self.random_state), X.shape[1], self.n_hidden)
        depths = self._method.grow(self._method.g(first(X)), T)
        maps = first, *next(islice(depths, self.n_layers - 1, None))
        self.coefs_, self.intercepts_ = [m.weights for m in maps], [m.bias for m in maps]
        return self

    def _scores(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        first, *maps = map(Linear, self.coefs_, self.intercepts_)
        return self._method.scores(maps, self._method.g(first(X)))


class ELMRegressor(MultiOutputMixin, RegressorMixin, _ELM):
    """ELM, RELM, TELM, MELM or MRELM for regression, as published [1]_.

    The first layer's weights and biases are uniform from −1 to 1. Inputs and targets are taken as
    they are, and the output has no intercept. So scale both first, usually to −1 to 1.

    Parameters
    ----------
    n_hidden : int, default=100
        The number of nodes in each hidden layer.
    n_layers : int, default=1
        The number of hidden layers.
    alpha : float, default=0
        The ridge penalty on the output weights, 1/C. With 0 they come from the pseudo-inverse.
    activation : {"sigmoid", "tanh", "sine"}, default="sigmoid"
        The activation function of the hidden nodes.
    random_state : int or Generator, default=None
        Controls the first layer. An int draws the one that `nodes="uniform"` gives RELM and IMRELM.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each hidden layer, and then of the output, whose biases are 0.
    n_features_in_ : int
        The number of input columns.

    References
    ----------
    .. [1] J. Liu and B. T. Le, Mathematical Problems in Engineering, 2019, section 2.
       doi:10.1155/2019/6740523

    Examples
    --------
    >>> import numpy as np
    >>> from imrelm.textbook import ELMRegressor
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.sinc(3 * X[:, 0])
    >>> ELMRegressor(n_hidden=20, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on rows of finite numbers, and one target or several for each."""
        inputs, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._target_shape = targets.shape[1:]
        return self._fit(inputs, targets.reshape(len(inputs), -1).astype(float))

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the outputs, shaped as the targets were."""
        return self._scores(X).reshape(-1, *self._target_shape)


class ELMClassifier(ClassifierMixin, _ELM):
    """ELM, RELM, TELM, MELM or MRELM for classification, as published [1]_.

    The first layer's weights and biases are uniform from −1 to 1, and the targets are a 0/1 column
    for each class. Inputs are taken as they are, so scale them first, usually to −1 to 1.

    Parameters
    ----------
    n_hidden : int, default=100
        The number of nodes in each hidden layer.
    n_layers : int, default=1
        The number of hidden layers.
    alpha : float, default=0
        The ridge penalty on the output weights, 1/C. With 0 they come from the pseudo-inverse.
    activation : {"sigmoid", "tanh", "sine"}, default="sigmoid"
        The activation function of the hidden nodes.
    random_state : int or Generator, default=None
        Controls the first layer. An int draws the one that `nodes="uniform"` gives RELM and IMRELM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each hidden layer, and then of the output, whose biases are 0.
    n_features_in_ : int
        The number of input columns.

    References
    ----------
    .. [1] J. Liu and B. T. Le, Mathematical Problems in Engineering, 2019, section 2.
       doi:10.1155/2019/6740523

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from imrelm.textbook import ELMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> mrelm = ELMClassifier(n_layers=3, alpha=0.1, random_state=0).fit(X[::2] / 16, y[::2])
    >>> mrelm.score(X[1::2] / 16, y[1::2]) > 0.9
    True
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on rows of finite numbers, and a label for each."""
        inputs, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, places = np.unique(labels, return_inverse=True)
        return self._fit(inputs, np.eye(len(self.classes_))[places])

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return each class's output or, of two classes, the second's lead."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the class with the largest output."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]
