"""The paper's models."""

from typing import Any

from numpy.typing import NDArray

from imrelm.estimators.base import BaseELM
from imrelm.estimators.parameters import with_parameters
from imrelm.estimators.tasks import Classifier, Regressor
from imrelm.network.layers import Linear
from imrelm.network.network import Chain
from imrelm.settings import Settings


@with_parameters
class _Chained(BaseELM):
    activation: str = Settings.activation

    @property
    def coefs_(self) -> list[NDArray]:
        """The weights into each hidden layer and then the read-out, as in scikit-learn's MLP."""
        return [linear.weights.copy() for linear in self._dense_maps()]

    @property
    def intercepts_(self) -> list[NDArray]:
        """The biases that go with `coefs_`."""
        return [linear.bias.copy() for linear in self._dense_maps()]

    def encode(self, X: Any) -> NDArray:
        """Return the numbers that enter the first layer."""
        model, entry = self._model, self._chain().entry
        if entry is None:
            return super().encode(X)
        return self._mapped(X, lambda cells: entry(model.encoder(cells, model.settings.dtype)))

    def _chain(self) -> Chain:
        network = self._model.network
        assert isinstance(network, Chain)
        return network

    def _dense_maps(self) -> list[Linear]:
        *hidden, readout = self._chain().dense_maps()
        return [*hidden, readout.then(self._model.task.output_map())]


@with_parameters
class RELMClassifier(Classifier, _Chained):
    """A regularised extreme learning machine for classes: one random layer, one ridge solve."""

    _method = "relm"


@with_parameters
class RELMRegressor(Regressor, _Chained):
    """A regularised extreme learning machine for quantities: one random layer, one ridge solve."""

    _method = "relm"


@with_parameters
class _Grown(_Chained):
    layer_alpha: float | None = Settings.layer_alpha
    n_layers: int | str = Settings.n_layers
    max_layers: int = Settings.max_layers
    patience: int = Settings.patience
    tol: float = Settings.tol


@with_parameters
class IMRELMClassifier(Classifier, _Grown):
    """FC-IMRELM for classes: adds layers in closed form while the left-out error falls."""

    _method = "imrelm"


@with_parameters
class IMRELMRegressor(Regressor, _Grown):
    """FC-IMRELM for quantities: adds layers in closed form while the left-out error falls."""

    _method = "imrelm"
