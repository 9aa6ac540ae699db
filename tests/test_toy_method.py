"""A new method is one class and one line of registration."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from samples import smooth

from imrelm.methods import METHODS
from imrelm.network.layers import Dense, Linear
from imrelm.network.network import Chain
from imrelm.training.method import Method, Stage


class Ramps(Method):
    """Least squares on max(x, 0) and max(−x, 0), which together give any line or kink at 0."""

    def grow(self, problem, seed, chosen=None):
        rows, eye = problem.subsample, np.eye(problem.subsample.x.shape[1])
        layer = Dense(Linear(np.hstack([eye, -eye]), np.zeros(2 * len(eye))), "relu")
        design = np.column_stack([layer(rows.x), np.ones(len(rows))])
        solution = np.linalg.lstsq(design, rows.target)[0]
        network = Chain((layer,), (), (Linear(solution[:-1], solution[-1]),))
        yield Stage(network, network(problem.validation.x), alpha=1e-6)


@pytest.mark.parametrize("flag", ["", "--ordered"])
def test_a_toy_method_fits_predicts_updates_and_exports(imrelm, monkeypatch, flag):
    monkeypatch.setitem(METHODS, "ramps", Ramps())
    X = smooth(400)[0]
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.abs(X[:, 0]) + X[:, 1])
    table[:300].to_csv("old.csv", index=False)
    table[300:].to_csv("new.csv", index=False)
    table[300:].assign(y=table["y"] + 1).to_csv("higher.csv", index=False)

    assert imrelm(f"fit old.csv --target y --method ramps {flag} --json").json["method"] == "ramps"
    assert imrelm("evaluate old.imrelm new.csv --json").json["r2"] > 0.98
    assert imrelm("update old.imrelm higher.csv").status == 0
    assert imrelm("evaluate old.imrelm new.csv --json").json["bias"] == pytest.approx(
        0.25, abs=0.05
    )
    assert imrelm("export old.imrelm old.onnx").status == 0
    (exported,) = onnxruntime.InferenceSession("old.onnx").run(None, {"X": X[300:]})
    predicted = np.array(imrelm("predict old.imrelm new.csv").out.split()[1:], float)
    np.testing.assert_allclose(exported, predicted, atol=1e-9)
