"""The models with guided layers."""

from numpy.typing import NDArray

from imrelm.estimators.base import BaseELM
from imrelm.estimators.parameters import Seed, documented
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.model.settings import GUIDED_DEFAULTS, Settings


class _Guided(BaseELM):
    @property
    def feature_importances_(self) -> NDArray:
        """Each input column's share of the network's squared slope, in the columns' order."""
        importances = self._model.importances
        assert importances is not None
        return importances.copy()


@documented
class GuidedELMClassifier(Classifier, _Guided):
    """Guided layers for classes: each is aimed by the slopes of the network before it."""

    _method = "guided"

    def __init__(
        self,
        *,
        n_hidden: int = GUIDED_DEFAULTS["n_hidden"],
        alpha: float | str = "auto",
        n_layers: int | str = "auto",
        max_layers: int = GUIDED_DEFAULTS["max_layers"],
        patience: int = GUIDED_DEFAULTS["patience"],
        tol: float = Settings.tol,
        class_weight: str | dict | None = None,
        ordered: bool = False,
        forgetting: float = 1.0,
        window: int | None = None,
        standardize: bool = True,
        dtype: str = "float64",
        device: str = "cpu",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())


@documented
class GuidedELMRegressor(Regressor, _Guided):
    """Guided layers for quantities: each is aimed by the slopes of the network before it."""

    _method = "guided"

    def __init__(
        self,
        *,
        n_hidden: int = GUIDED_DEFAULTS["n_hidden"],
        alpha: float | str = "auto",
        n_layers: int | str = "auto",
        max_layers: int = GUIDED_DEFAULTS["max_layers"],
        patience: int = GUIDED_DEFAULTS["patience"],
        tol: float = Settings.tol,
        ordered: bool = False,
        forgetting: float = 1.0,
        window: int | None = None,
        standardize: bool = True,
        dtype: str = "float64",
        device: str = "cpu",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())
