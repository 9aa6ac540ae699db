"""Between estimators and model files."""

from dataclasses import fields
from typing import Any

from imrelm.estimators import guided, paper  # noqa: F401  They define the subclasses for `load`.
from imrelm.estimators.base import BaseELM
from imrelm.estimators.sensor import SoftSensor
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.model.model import Model
from imrelm.storage.atomic import PathLike
from imrelm.storage.file import read_model, write_model


def save(model: BaseELM | SoftSensor, path: PathLike, *, updatable: bool = True) -> None:
    """Write a fitted estimator to a file, which is replaced whole or not at all.

    Parameters
    ----------
    model : estimator or SoftSensor
        One of imrelm's fitted estimators.
    path : str or path-like
        The file to write.
    updatable : bool, default=True
        Whether to keep what only `partial_fit` needs, which is often most of the file.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import RELMClassifier, save
    >>> model = RELMClassifier(n_hidden=20).fit(*load_iris(return_X_y=True))
    >>> save(model, "iris.imrelm", updatable=False)
    """
    fitted = fitted_model(model)
    write_model(fitted if updatable else fitted.without_state(), path)


def load(path: PathLike) -> Any:
    """Read an estimator from a model file. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or `imrelm fit` wrote.

    Returns
    -------
    estimator or SoftSensor
        The fitted estimator.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from imrelm import RELMClassifier, load, save
    >>> save(RELMClassifier(n_hidden=20).fit(*load_iris(return_X_y=True)), "iris.imrelm")
    >>> load("iris.imrelm").classes_
    array([0, 1, 2])
    """
    model = read_model(path)
    method = model.settings.method
    base = Regressor if model.task.has_intervals else Classifier
    kinds = {kind._method: kind for kind in base.__subclasses__()}
    # A method with no estimator of its own gets the parameters and answers that all share.
    kind: Any = kinds.get(method) or type(base.__name__, (base,), {"_method": method})
    estimator = kind(**{f.name: vars(model.settings).get(f.name, f.default) for f in fields(kind)})
    estimator._fitted = model
    return SoftSensor._around(estimator) if model.series else estimator


def fitted_model(estimator: BaseELM | SoftSensor) -> Model:
    """Return the model inside a fitted estimator, and refuse any other object."""
    if not isinstance(estimator, BaseELM | SoftSensor):
        raise TypeError(
            f"Expected one of imrelm's estimators, not {type(estimator).__name__}. For a search, "
            "pass its best_estimator_. A pipeline's other steps cannot be kept: pickle it, or fit "
            "the estimator on the raw columns, which it scales and encodes itself."
        )
    return estimator._model
