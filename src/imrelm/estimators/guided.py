"""The models with guided layers."""

from numpy.typing import NDArray

from imrelm.estimators.base import BaseELM
from imrelm.estimators.parameters import with_parameters
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.methods.guided.method import GUIDED_DEFAULTS
from imrelm.settings import Settings


@with_parameters
class _Guided(BaseELM):
    n_hidden: int = GUIDED_DEFAULTS["n_hidden"]
    n_layers: int | str = Settings.n_layers
    max_layers: int = GUIDED_DEFAULTS["max_layers"]
    patience: int = GUIDED_DEFAULTS["patience"]
    tol: float = Settings.tol

    @property
    def feature_importances_(self) -> NDArray:
        """Each input column's share in the layers' outputs, in the columns' order."""
        importances = self._model.importances
        assert importances is not None
        return self._model.encoder.schema.by_label(importances.copy())


@with_parameters
class GuidedELMClassifier(_Guided, Classifier):
    """Guided layers for classes: grids, an additive layer and smooth layers, blended."""

    _method = "guided"


@with_parameters
class GuidedELMRegressor(_Guided, Regressor):
    """Guided layers for quantities: grids, an additive layer and smooth layers, blended."""

    loss: str = Settings.loss

    _method = "guided"
