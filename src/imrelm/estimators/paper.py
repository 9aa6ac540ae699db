"""The estimators of the regularised extreme learning machine (RELM), and of FC-IMRELM."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.estimators.base import BaseELM
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.network.layers import Linear
from imrelm.network.network import Chain
from imrelm.settings import Settings


@dataclass(kw_only=True, eq=False, repr=False)
class _Chained(BaseELM):
    activation: str = Settings.activation
    nodes: str = Settings.nodes

    @property
    def nodes_(self) -> str:
        """The first layer's kind of nodes: the one that was asked for, or that "auto" chose."""
        return self._chain().nodes

    @property
    def coefs_(self) -> list[NDArray]:
        """The weights into each hidden layer and then the read-out, as in scikit-learn's MLP."""
        return [linear.weights.copy() for linear in self._dense_maps()]

    @property
    def intercepts_(self) -> list[NDArray]:
        """The biases that go with `coefs_`."""
        return [linear.bias.copy() for linear in self._dense_maps()]

    def _encoding(self) -> Callable[[Cells], NDArray]:
        encode, entry = super()._encoding(), self._chain().entry
        return encode if entry is None else lambda cells: entry(encode(cells))

    def _chain(self) -> Chain:
        network = self._model.network
        assert isinstance(network, Chain)
        return network

    def _dense_maps(self) -> list[Linear]:
        *hidden, readout = self._chain().dense_maps()
        return [*hidden, readout.then(self._model.task.output_map())]


@dataclass(kw_only=True, eq=False, repr=False)
class RELMRegressor(Regressor, _Chained):
    """Regularised extreme learning machine for regression.

    One hidden layer has random weights, which stay fixed. The output weights are a ridge regression
    on its activations [1]_.

    Parameters
    ----------
    n_hidden : int or "auto", default=1000
        The number of nodes in each hidden layer. "auto" chooses up to 1000, by validation.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    nodes : {"auto", "uniform", "curved", "soft", "linear", "differences"}, default="auto"
        How the first layer is drawn: uniformly, as in the literature; as a mix of dense and sparse
        nodes; those with smaller weights; as ridge regression; or from differences of rows. "auto"
        chooses among the last four, and takes "curved" if `alpha` is given or inputs are few.
    activation : {"sigmoid", "tanh", "relu"}, default="sigmoid"
        The activation function of the hidden nodes.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    ordered : bool, default=False
        Whether the rows are in time order. If so, the last fifth is the validation set.
    forgetting : float, default=1.0
        The forgetting factor, in (0, 1]. Each new row multiplies the weight of earlier rows by it.
    window : int, default=None
        The length of the sliding window, in rows. The model stores those rows.
    standardize : bool, default=True
        Whether to scale numeric inputs robustly, and to clip their extremes softly.
    dtype : {"float64", "float32"}, default="float64"
        The floating-point precision. "float32" is faster.
    device : str, default="cpu"
        Where to compute: "cpu", or through PyTorch "cuda", "cuda:N" or "torch:cpu".
    random_state : int, RandomState or Generator, default=None
        Controls the random weights and the subsample. Pass an int for repeatable results.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Attributes
    ----------
    nodes_ : str
        The first layer's kind of nodes. With "linear", that layer is plain ridge regression.
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer, as in scikit-learn's multilayer perceptron.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] G.-B. Huang, H. Zhou, X. Ding and R. Zhang, "Extreme learning machine for regression and
       multiclass classification", IEEE Transactions on Systems, Man, and Cybernetics B, 2012.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from imrelm import RELMRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = RELMRegressor(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.3
    True
    """

    _method = "relm"


@dataclass(kw_only=True, eq=False, repr=False)
class RELMClassifier(Classifier, _Chained):
    """Regularised extreme learning machine for classification.

    One hidden layer has random weights, which stay fixed. The output weights are a ridge regression
    on its activations [1]_.

    Parameters
    ----------
    n_hidden : int or "auto", default=1000
        The number of nodes in each hidden layer. "auto" chooses up to 1000, by validation.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    nodes : {"auto", "uniform", "curved", "soft", "linear", "differences"}, default="auto"
        How the first layer is drawn: uniformly, as in the literature; as a mix of dense and sparse
        nodes; those with smaller weights; as ridge regression; or from differences of rows. "auto"
        chooses among the last four, and takes "curved" if `alpha` is given or inputs are few.
    activation : {"sigmoid", "tanh", "relu"}, default="sigmoid"
        The activation function of the hidden nodes.
    class_weight : "balanced" or dict, default=None
        A weight for each class. "balanced" gives all classes the same total weight.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    ordered : bool, default=False
        Whether the rows are in time order. If so, the last fifth is the validation set.
    forgetting : float, default=1.0
        The forgetting factor, in (0, 1]. Each new row multiplies the weight of earlier rows by it.
    window : int, default=None
        The length of the sliding window, in rows. The model stores those rows.
    standardize : bool, default=True
        Whether to scale numeric inputs robustly, and to clip their extremes softly.
    dtype : {"float64", "float32"}, default="float64"
        The floating-point precision. "float32" is faster.
    device : str, default="cpu"
        Where to compute: "cpu", or through PyTorch "cuda", "cuda:N" or "torch:cpu".
    random_state : int, RandomState or Generator, default=None
        Controls the random weights and the subsample. Pass an int for repeatable results.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    nodes_ : str
        The first layer's kind of nodes. With "linear", that layer is plain ridge regression.
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer, as in scikit-learn's multilayer perceptron.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] G.-B. Huang, H. Zhou, X. Ding and R. Zhang, "Extreme learning machine for regression and
       multiclass classification", IEEE Transactions on Systems, Man, and Cybernetics B, 2012.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import RELMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RELMClassifier(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _method = "relm"


@dataclass(kw_only=True, eq=False, repr=False)
class _Grown(_Chained):
    layer_alpha: float | None = Settings.layer_alpha
    n_layers: int | str = Settings.n_layers
    max_layers: int = Settings.max_layers
    patience: int = Settings.patience
    tol: float = Settings.tol


@dataclass(kw_only=True, eq=False, repr=False)
class IMRELMRegressor(Regressor, _Grown):
    """FC-IMRELM for regression: an extreme learning machine that chooses its depth.

    It starts from one random hidden layer, and adds layers while the validation error falls. Every
    added layer is solved in closed form, by a forced positive-definite Cholesky factorisation [1]_.

    Parameters
    ----------
    n_hidden : int or "auto", default=1000
        The number of nodes in each hidden layer. "auto" chooses up to 1000, by validation.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    nodes : {"auto", "uniform", "curved", "soft", "linear", "differences"}, default="auto"
        How the first layer is drawn: uniformly, as in the literature; as a mix of dense and sparse
        nodes; those with smaller weights; as ridge regression; or from differences of rows. "auto"
        chooses among the last four, and takes "curved" if `alpha` is given or inputs are few.
    layer_alpha : float, default=None
        The ridge penalty on an added layer's weights. None takes the output layer's.
    activation : {"sigmoid", "tanh"}, default="sigmoid"
        The activation function of the hidden nodes. Added layers need its inverse.
    n_layers : int or "auto", default="auto"
        The number of hidden layers. "auto" adds layers while the validation error falls.
    max_layers : int, default=10
        The most layers that "auto" tries.
    patience : int, default=2
        Growth stops after this many layers without an improvement.
    tol : float, default=0.005
        The relative fall in the validation loss that counts as an improvement.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    ordered : bool, default=False
        Whether the rows are in time order. If so, the last fifth is the validation set.
    forgetting : float, default=1.0
        The forgetting factor, in (0, 1]. Each new row multiplies the weight of earlier rows by it.
    window : int, default=None
        The length of the sliding window, in rows. The model stores those rows.
    standardize : bool, default=True
        Whether to scale numeric inputs robustly, and to clip their extremes softly.
    dtype : {"float64", "float32"}, default="float64"
        The floating-point precision. "float32" is faster.
    device : str, default="cpu"
        Where to compute: "cpu", or through PyTorch "cuda", "cuda:N" or "torch:cpu".
    random_state : int, RandomState or Generator, default=None
        Controls the random weights and the subsample. Pass an int for repeatable results.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Attributes
    ----------
    nodes_ : str
        The first layer's kind of nodes. With "linear", that layer is plain ridge regression.
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer, as in scikit-learn's multilayer perceptron.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] J. Liu and B. T. Le, "Incremental multiple hidden layers regularized extreme learning
       machine based on forced positive-definite Cholesky factorization", Mathematical Problems in
       Engineering, 2019. doi:10.1155/2019/6740523

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from imrelm import IMRELMRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = IMRELMRegressor(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.3
    True
    """

    _method = "imrelm"


@dataclass(kw_only=True, eq=False, repr=False)
class IMRELMClassifier(Classifier, _Grown):
    """FC-IMRELM for classification: an extreme learning machine that chooses its depth.

    It starts from one random hidden layer, and adds layers while the validation error falls. Every
    added layer is solved in closed form, by a forced positive-definite Cholesky factorisation [1]_.

    Parameters
    ----------
    n_hidden : int or "auto", default=1000
        The number of nodes in each hidden layer. "auto" chooses up to 1000, by validation.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    nodes : {"auto", "uniform", "curved", "soft", "linear", "differences"}, default="auto"
        How the first layer is drawn: uniformly, as in the literature; as a mix of dense and sparse
        nodes; those with smaller weights; as ridge regression; or from differences of rows. "auto"
        chooses among the last four, and takes "curved" if `alpha` is given or inputs are few.
    layer_alpha : float, default=None
        The ridge penalty on an added layer's weights. None takes the output layer's.
    activation : {"sigmoid", "tanh"}, default="sigmoid"
        The activation function of the hidden nodes. Added layers need its inverse.
    n_layers : int or "auto", default="auto"
        The number of hidden layers. "auto" adds layers while the validation error falls.
    max_layers : int, default=10
        The most layers that "auto" tries.
    patience : int, default=2
        Growth stops after this many layers without an improvement.
    tol : float, default=0.005
        The relative fall in the validation loss that counts as an improvement.
    class_weight : "balanced" or dict, default=None
        A weight for each class. "balanced" gives all classes the same total weight.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    ordered : bool, default=False
        Whether the rows are in time order. If so, the last fifth is the validation set.
    forgetting : float, default=1.0
        The forgetting factor, in (0, 1]. Each new row multiplies the weight of earlier rows by it.
    window : int, default=None
        The length of the sliding window, in rows. The model stores those rows.
    standardize : bool, default=True
        Whether to scale numeric inputs robustly, and to clip their extremes softly.
    dtype : {"float64", "float32"}, default="float64"
        The floating-point precision. "float32" is faster.
    device : str, default="cpu"
        Where to compute: "cpu", or through PyTorch "cuda", "cuda:N" or "torch:cpu".
    random_state : int, RandomState or Generator, default=None
        Controls the random weights and the subsample. Pass an int for repeatable results.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    nodes_ : str
        The first layer's kind of nodes. With "linear", that layer is plain ridge regression.
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    coefs_, intercepts_ : list of ndarray
        The weights and biases of each layer, as in scikit-learn's multilayer perceptron.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] J. Liu and B. T. Le, "Incremental multiple hidden layers regularized extreme learning
       machine based on forced positive-definite Cholesky factorization", Mathematical Problems in
       Engineering, 2019. doi:10.1155/2019/6740523

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import IMRELMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = IMRELMClassifier(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _method = "imrelm"
