"""The estimators of guided models: an additive model, boosted trees and kernel ridge, stacked."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike, NDArray

from imrelm.estimators.base import BaseELM
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.methods.guided.method import GUIDED_DEFAULTS
from imrelm.settings import Settings


@dataclass(kw_only=True, eq=False, repr=False)
class _Guided(BaseELM):
    n_hidden: int = GUIDED_DEFAULTS["n_hidden"]
    n_layers: int | str = Settings.n_layers
    max_layers: int = GUIDED_DEFAULTS["max_layers"]
    patience: int = GUIDED_DEFAULTS["patience"]
    tol: float = Settings.tol
    text: str | Sequence[str | int] | None = GUIDED_DEFAULTS["text"]
    monotonic_cst: dict[str, int] | ArrayLike | None = None

    @property
    def feature_importances_(self) -> NDArray:
        """Each input column's share in the layers' outputs, in the columns' order."""
        importances = self._model.importances
        assert importances is not None
        return self._model.encoder.schema.by_label(importances.copy())


@dataclass(kw_only=True, eq=False, repr=False)
class GuidedELMRegressor(_Guided, Regressor):
    """A stack of an additive model, boosted trees and kernel ridge layers, for regression.

    The members are a generalised additive model [1]_, gradient-boosted oblivious trees [2]_, and
    kernel ridge and random-feature layers whose metric is learnt from the gradients of earlier
    layers [3]_. Non-negative stacking on out-of-fold scores combines them [4]_.

    The kernels' centres are training rows, so share the model only as you would share the data.

    Parameters
    ----------
    n_hidden : int, default=500
        The size of each layer. A kernel ridge layer has up to 32 local models with half this many
        centres each, and boosting grows up to twice this many trees in each of five folds.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    n_layers : int or "auto", default="auto"
        The number of hidden layers. "auto" adds layers while the validation error falls.
    max_layers : int, default=5
        The most layers that "auto" tries.
    patience : int, default=4
        Growth stops after this many layers without an improvement.
    tol : float, default=0.005
        The relative fall in the validation loss that counts as an improvement.
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        For numeric columns, by name or in order: 1 if the prediction must never fall as the column
        rises, −1 if it must never rise, and 0 for no constraint. It binds every target.
    loss : {"squared_error", "poisson", "gamma"}, default="squared_error"
        What to minimise. "poisson" suits counts, and "gamma" positive amounts. Both use a log link.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    text : "auto", list of str or int, or None, default="auto"
        The columns of free text, by name or position. "auto" finds them, and None reads none. The
        model keeps their words and some whole texts.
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
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each input column's share in the layers' outputs.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] T. Hastie and R. Tibshirani, "Generalized additive models", Statistical Science, 1986.
    .. [2] L. Prokhorenkova and others, "CatBoost: unbiased boosting with categorical features",
       NeurIPS, 2018.
    .. [3] A. Radhakrishnan and others, "Mechanism for feature learning in neural networks and
       backpropagation-free machine learning models", Science, 2024.
    .. [4] L. Breiman, "Stacked regressions", Machine Learning, 1996.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from imrelm import GuidedELMRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GuidedELMRegressor(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.3
    True
    """

    loss: str = Settings.loss

    _method = "guided"


@dataclass(kw_only=True, eq=False, repr=False)
class GuidedELMClassifier(_Guided, Classifier):
    """A stack of an additive model, boosted trees and kernel ridge layers, for classification.

    The members are a generalised additive model [1]_, gradient-boosted oblivious trees [2]_, and
    kernel ridge and random-feature layers whose metric is learnt from the gradients of earlier
    layers [3]_. Non-negative stacking on out-of-fold scores combines them [4]_.

    The kernels' centres are training rows, so share the model only as you would share the data.

    Parameters
    ----------
    n_hidden : int, default=500
        The size of each layer. A kernel ridge layer has up to 32 local models with half this many
        centres each, and boosting grows up to twice this many trees in each of five folds.
    alpha : float or "auto", default="auto"
        The ridge penalty, which is 1/C in the ELM literature. It is absolute, as in scikit-learn's
        `Ridge`. "auto" chooses it for each layer by the validation error.
    n_layers : int or "auto", default="auto"
        The number of hidden layers. "auto" adds layers while the validation error falls.
    max_layers : int, default=5
        The most layers that "auto" tries.
    patience : int, default=4
        Growth stops after this many layers without an improvement.
    tol : float, default=0.005
        The relative fall in the validation loss that counts as an improvement.
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        For numeric columns, by name or in order: 1 if the probability of `classes_[1]` must never
        fall as the column rises, −1 if it must never rise, and 0 for no constraint. It needs two
        classes.
    class_weight : "balanced" or dict, default=None
        A weight for each class. "balanced" gives all classes the same total weight.
    spectra : str or list of str or int, default=None
        The columns that are the channels of a spectrum: "auto", "FIRST:LAST", or their names or
        positions. Scatter correction and derivatives are then chosen for them.
    text : "auto", list of str or int, or None, default="auto"
        The columns of free text, by name or position. "auto" finds them, and None reads none. The
        model keeps their words and some whole texts.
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
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each input column's share in the layers' outputs.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] T. Hastie and R. Tibshirani, "Generalized additive models", Statistical Science, 1986.
    .. [2] L. Prokhorenkova and others, "CatBoost: unbiased boosting with categorical features",
       NeurIPS, 2018.
    .. [3] A. Radhakrishnan and others, "Mechanism for feature learning in neural networks and
       backpropagation-free machine learning models", Science, 2024.
    .. [4] L. Breiman, "Stacked regressions", Machine Learning, 1996.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import GuidedELMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GuidedELMClassifier(n_hidden=50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _method = "guided"
