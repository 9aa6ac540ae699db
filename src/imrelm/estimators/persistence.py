"""Between estimators and model files."""

import inspect
from typing import Any

from imrelm.estimators.base import BaseELM
from imrelm.estimators.guided import GuidedELMClassifier, GuidedELMRegressor
from imrelm.estimators.paper import IMRELMClassifier, IMRELMRegressor, RELMClassifier, RELMRegressor
from imrelm.estimators.sensor import SoftSensor
from imrelm.model.model import Model
from imrelm.storage.atomic import PathLike
from imrelm.storage.file import read_model, write_model

_ESTIMATORS: dict[str, dict[str, type[BaseELM]]] = {
    "relm": {"classifier": RELMClassifier, "regressor": RELMRegressor},
    "imrelm": {"classifier": IMRELMClassifier, "regressor": IMRELMRegressor},
    "guided": {"classifier": GuidedELMClassifier, "regressor": GuidedELMRegressor},
}


def save(model: BaseELM | SoftSensor, path: PathLike, *, updatable: bool = True) -> None:
    """Write a fitted estimator to a file, which is replaced whole or not at all.

    `updatable=False` leaves out what only `partial_fit` needs, which is often most of the file.
    """
    fitted = fitted_model(model)
    write_model(fitted if updatable else fitted.without_state(), path)


def load(path: PathLike) -> Any:
    """Read an estimator from a file that `save` or `imrelm fit` wrote. No code in it is run."""
    model = read_model(path)
    kind = _ESTIMATORS[model.settings.method][model.task.estimator_type]
    names = inspect.signature(kind).parameters
    estimator = kind(
        **{name: value for name, value in vars(model.settings).items() if name in names}
    )
    estimator._fitted = model
    return SoftSensor._around(estimator) if model.series else estimator


def fitted_model(estimator: BaseELM | SoftSensor) -> Model:
    if not isinstance(estimator, BaseELM | SoftSensor):
        raise TypeError(
            f"Expected one of imrelm's estimators, not {type(estimator).__name__}. For a search, "
            "pass its best_estimator_. A pipeline's other steps cannot be kept: pickle it, or fit "
            "the estimator on the raw columns, which it scales and encodes itself."
        )
    return estimator._model
