"""Other learners, set up as the benchmarks use them."""

import hpelm
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

from benchmarks.suite import Split


def new_hpelm(inputs: int, outputs: int, kind: type = hpelm.ELM, **options: object) -> hpelm.ELM:
    np.random.seed(0)  # noqa: NPY002  hpelm draws from the global generator.
    model = kind(inputs, outputs, **options)
    model.add_neurons(1000, "sigm")
    return model


def tuned_hpelm(split: Split) -> NDArray:
    """Predict with 1000 nodes on standardised data, and a penalty chosen by 5 folds."""
    scaler, y = StandardScaler().fit(split.X), split.y
    X = scaler.transform(split.X)
    T = np.eye(y.max() + 1)[y] if split.classification else (y[:, None] - y.mean()) / y.std()
    norms = np.logspace(-7, 2, 10)
    H, losses = new_hpelm(X.shape[1], T.shape[1]).project(X), np.zeros(len(norms))
    for train, test in KFold(5).split(X):
        values, vectors = np.linalg.eigh(H[train].T @ H[train])
        right, held = vectors.T @ (H[train].T @ T[train]), H[test] @ vectors
        losses += [np.square(held / (values + norm) @ right - T[test]).sum() for norm in norms]
    model = new_hpelm(X.shape[1], T.shape[1], norm=norms[losses.argmin()])
    model.train(X, T)
    scores = model.predict(scaler.transform(split.X_test))
    return scores.argmax(axis=1) if split.classification else scores[:, 0] * y.std() + y.mean()
