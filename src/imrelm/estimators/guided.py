"""The estimators of guided models: an additive model, boosted trees and kernel ridge, stacked."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike, NDArray

from imrelm.docstrings import documented
from imrelm.estimators.base import Grown
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.methods.guided.method import GUIDED_DEFAULTS
from imrelm.settings import Settings


@dataclass(kw_only=True, eq=False, repr=False)
class _Guided(Grown):
    """A guided model of any task.

    The members are a generalised additive model [1]_, gradient-boosted oblivious trees [2]_, and
    kernel ridge and random-feature layers whose metric is learnt from the gradients of earlier
    layers [3]_. Non-negative stacking on out-of-fold scores combines them [4]_.

    The kernels' centres are training rows, so share the model only as you would share the data.

    Parameters
    ----------
    n_hidden : int, default=500
        The size of each layer. A kernel ridge layer has up to 32 local models with half this many
        centres each, and boosting grows up to twice this many trees in each of five folds.
    max_layers : int, default=5
        The most layers that "auto" tries.
    patience : int, default=4
        Growth stops after this many layers without an improvement.
    text : "auto", list of str or int, or None, default="auto"
        The columns of free text, by name or position. "auto" finds them, and None reads none. The
        model keeps their words and some whole texts.
    monotonic_cst : dict or array-like of shape (n_features,), default=None
        For numeric columns, by name or in order: 1 if the prediction must never fall as the column
        rises, −1 if it must never rise, and 0 for no constraint. It binds every target of a
        regressor. A classifier must have two classes, and it binds the second one's probability.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each input column's share in the layers' outputs.

    References
    ----------
    .. [1] T. Hastie and R. Tibshirani, "Generalized additive models", Statistical Science, 1986.
    .. [2] L. Prokhorenkova and others, "CatBoost: unbiased boosting with categorical features",
       NeurIPS, 2018.
    .. [3] A. Radhakrishnan and others, "Mechanism for feature learning in neural networks and
       backpropagation-free machine learning models", Science, 2024.
    .. [4] L. Breiman, "Stacked regressions", Machine Learning, 1996.
    """

    n_hidden: int = GUIDED_DEFAULTS["n_hidden"]
    max_layers: int = GUIDED_DEFAULTS["max_layers"]
    patience: int = GUIDED_DEFAULTS["patience"]
    text: str | Sequence[str | int] | None = GUIDED_DEFAULTS["text"]
    monotonic_cst: dict[str, int] | ArrayLike | None = None

    _method = "guided"

    @property
    def feature_importances_(self) -> NDArray:
        """Each input column's share in the layers' outputs, in the columns' order."""
        assert self._model.importances is not None
        return self._schema.by_label(self._model.importances.copy())


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GuidedELMRegressor(_Guided, Regressor):
    """A stack of an additive model, boosted trees and kernel ridge layers, for regression.

    Parameters
    ----------
    loss : {"squared_error", "poisson", "gamma"}, default="squared_error"
        The loss to minimise: "poisson" suits counts, and "gamma" positive amounts. Both use a log
        link.
    """

    loss: str = Settings.loss


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GuidedELMClassifier(_Guided, Classifier):
    """A stack of an additive model, boosted trees and kernel ridge layers, for classification."""
