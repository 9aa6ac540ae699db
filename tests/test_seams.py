"""A new kind of node needs one class and one line."""

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth

from imrelm import GuidedELMRegressor, load, save, to_onnx
from imrelm.linalg.arrays import namespace
from imrelm.methods.guided import method
from imrelm.methods.guided.members import KernelRidge
from imrelm.network.layers import Node
from imrelm.network.stacked import Guided
from imrelm.records import stored


@stored("toy waves")
class Waves(Node):
    frequencies: np.ndarray

    @classmethod
    def drawn(cls, sampler):
        return Guided(None, None, (cls(np.kron(np.eye(sampler.x.shape[1]), np.arange(1.0, 12))),))

    def __call__(self, x):
        return namespace(x).sin(x @ self.frequencies)

    def slopes(self, x, pull):
        return (pull * np.cos(x @ self.frequencies)) @ self.frequencies.T


def assert_travels(model, X, folder):
    save(model, folder / "m")
    assert_array_equal(load(folder / "m").predict(X), model.predict(X))
    to_onnx(model, folder / "m.onnx")
    (predicted,) = onnxruntime.InferenceSession(folder / "m.onnx").run(None, {"X": X})
    assert_allclose(predicted, model.predict(X), atol=1e-7)


def test_a_toy_node_trains_saves_loads_and_exports(monkeypatch, tmp_path):
    monkeypatch.setattr(method, "KINDS", (KernelRidge(Waves.drawn),))
    X = smooth(300)[0]
    y = np.sin(11 * X[:, 1])
    model = small(GuidedELMRegressor, standardize=False, max_layers=2).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.99 and model.feature_importances_[1] > 0.9
    assert_travels(model, X, tmp_path)
