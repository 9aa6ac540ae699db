"""The estimators of the regularised extreme learning machine (RELM), and of FC-IMRELM."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.docstrings import documented
from imrelm.estimators.base import BaseELM, Grown
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.network.layers import Linear
from imrelm.network.network import Chain
from imrelm.settings import Settings


@dataclass(kw_only=True, eq=False, repr=False)
class _RELM(BaseELM):
    """A chain of layers, of which the first is random.

    One hidden layer has random weights, which stay fixed. The output weights are a ridge regression
    on its activations [1]_.

    Parameters
    ----------
    activation : {"sigmoid", "tanh", "relu"}, default="sigmoid"
        The activation function of the hidden nodes.
    nodes : {"auto", "uniform", "curved", "soft", "linear", "differences"}, default="auto"
        How the first layer is drawn: uniformly, as in the literature; as a mix of dense and sparse
        nodes; those with smaller weights; as ridge regression; or from differences of rows. "auto"
        chooses among the last four, and takes "curved" if `alpha` is given or inputs are few.

    Attributes
    ----------
    nodes_ : str
        The first layer's kind of nodes. With "linear", that layer is plain ridge regression.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer, as in scikit-learn's multilayer perceptron.

    References
    ----------
    .. [1] G.-B. Huang, H. Zhou, X. Ding and R. Zhang, "Extreme learning machine for regression and
       multiclass classification", IEEE Transactions on Systems, Man, and Cybernetics B, 2012.
    """

    activation: str = Settings.activation
    nodes: str = Settings.nodes

    _method = "relm"

    @property
    def nodes_(self) -> str:
        """The first layer's kind of nodes: the one that was asked for, or that "auto" chose."""
        return self._chain().nodes

    @property
    def coefs_(self) -> list[NDArray]:
        """The weights into each hidden layer, and then into the read-out."""
        return [linear.weights.copy() for linear in self._dense_maps()]

    @property
    def intercepts_(self) -> list[NDArray]:
        """The biases that go with `coefs_`."""
        return [linear.bias.copy() for linear in self._dense_maps()]

    def _encoding(self) -> Callable[[Cells], NDArray]:
        encode, entry = super()._encoding(), self._chain().entry
        return encode if entry is None else lambda cells: entry(encode(cells))

    def _chain(self) -> Chain:
        return cast(Chain, self._model.network)

    def _dense_maps(self) -> list[Linear]:
        *hidden, readout = self._chain().dense_maps()
        return [*hidden, readout.then(self._model.task.output_map())]


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RELMRegressor(Regressor, _RELM):
    """Regularised extreme learning machine for regression."""


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RELMClassifier(Classifier, _RELM):
    """Regularised extreme learning machine for classification."""


@dataclass(kw_only=True, eq=False, repr=False)
class _IMRELM(Grown, _RELM):
    """RELM, with layers added to it.

    It starts from one random hidden layer, and adds layers while the validation error falls. Every
    added layer is solved in closed form, by a forced positive-definite Cholesky factorisation [1]_.

    Parameters
    ----------
    activation : {"sigmoid", "tanh"}, default="sigmoid"
        The activation function of the hidden nodes. Added layers need its inverse.
    layer_alpha : float, default=None
        The ridge penalty on an added layer's weights. None takes the output layer's.

    References
    ----------
    .. [1] J. Liu and B. T. Le, "Incremental multiple hidden layers regularized extreme learning
       machine based on forced positive-definite Cholesky factorization", Mathematical Problems in
       Engineering, 2019. doi:10.1155/2019/6740523
    """

    layer_alpha: float | None = Settings.layer_alpha

    _method = "imrelm"


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class IMRELMRegressor(Regressor, _IMRELM):
    """FC-IMRELM for regression: an extreme learning machine that chooses its depth."""


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class IMRELMClassifier(Classifier, _IMRELM):
    """FC-IMRELM for classification: an extreme learning machine that chooses its depth."""
