"""The paper's models."""

from numpy.typing import NDArray

from imrelm.estimators.base import BaseELM
from imrelm.estimators.parameters import Seed, documented
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.model.settings import Settings
from imrelm.network.layers import Linear
from imrelm.network.network import Chain


class _Chained(BaseELM):
    @property
    def coefs_(self) -> list[NDArray]:
        """The weights into each hidden layer and then the read-out, as in scikit-learn's MLP."""
        return [linear.weights.copy() for linear in self._dense_maps()]

    @property
    def intercepts_(self) -> list[NDArray]:
        """The biases that go with `coefs_`."""
        return [linear.bias.copy() for linear in self._dense_maps()]

    def _dense_maps(self) -> list[Linear]:
        network = self._model.network
        assert isinstance(network, Chain)
        *hidden, readout = network.dense_maps()
        return [*hidden, readout.then(self._model.targets.output_map())]


@documented
class RELMClassifier(Classifier, _Chained):
    """A regularised extreme learning machine for classes: one random layer, one ridge solve."""

    _method = "relm"

    def __init__(
        self,
        *,
        n_hidden: int = Settings.n_hidden,
        alpha: float | str = "auto",
        activation: str = "sigmoid",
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
class RELMRegressor(Regressor, _Chained):
    """A regularised extreme learning machine for quantities: one random layer, one ridge solve."""

    _method = "relm"

    def __init__(
        self,
        *,
        n_hidden: int = Settings.n_hidden,
        alpha: float | str = "auto",
        activation: str = "sigmoid",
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
class IMRELMClassifier(Classifier, _Chained):
    """FC-IMRELM for classes: adds layers in closed form while the left-out error falls."""

    _method = "imrelm"

    def __init__(
        self,
        *,
        n_hidden: int = Settings.n_hidden,
        alpha: float | str = "auto",
        layer_alpha: float | None = None,
        activation: str = "sigmoid",
        n_layers: int | str = "auto",
        max_layers: int = Settings.max_layers,
        patience: int = Settings.patience,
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
class IMRELMRegressor(Regressor, _Chained):
    """FC-IMRELM for quantities: adds layers in closed form while the left-out error falls."""

    _method = "imrelm"

    def __init__(
        self,
        *,
        n_hidden: int = Settings.n_hidden,
        alpha: float | str = "auto",
        layer_alpha: float | None = None,
        activation: str = "sigmoid",
        n_layers: int | str = "auto",
        max_layers: int = Settings.max_layers,
        patience: int = Settings.patience,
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
