"""Slow and literal oracles: a scalar Algorithm 1, and the textbook MRELM with our departures."""

from itertools import islice

import numpy as np

from imrelm.network.layers import Linear
from imrelm.textbook import _MRELM

EPS = np.finfo(float).eps


def forced_cholesky(A):
    """Return L, D, the pivot order and E."""
    c = np.array(A, dtype=float)
    n = len(c)
    gamma = max(abs(c[i, i]) for i in range(n))
    xi = max((abs(c[i, j]) for i in range(n) for j in range(n) if i != j), default=0.0)
    beta2 = max(gamma, xi / max(1, np.sqrt(n * n - 1)), EPS)
    delta = n * EPS * max(gamma + xi, 1)
    L, D, E, order = np.zeros((n, n)), np.zeros(n), np.zeros(n), np.arange(n)
    for j in range(n):
        q = max(range(j, n), key=lambda i: abs(c[i, i]))
        for rows in c, c.T, L, order:
            rows[[j, q]] = rows[[q, j]]
        theta = max((abs(c[i, j]) for i in range(j + 1, n)), default=0.0)
        D[j] = max(delta, abs(c[j, j]), theta**2 / beta2)
        E[order[j]] = D[j] - c[j, j]
        for i in range(j + 1, n):
            L[i, j] = c[i, j] / D[j]
            c[i, j + 1 :] -= L[i, j] * c[j + 1 :, j]
    return L + np.eye(n), D, order, E


def ridge(H, T, alpha, weights=None):
    """Return the weights and the unpenalised intercept."""
    w = np.ones(len(H)) if weights is None else weights
    h_mean, t_mean = np.average(H, axis=0, weights=w), np.average(T, axis=0, weights=w)
    H, T = (H - h_mean) * np.sqrt(w)[:, None], (T - t_mean) * np.sqrt(w)[:, None]
    if alpha == 0:
        beta = np.linalg.pinv(H, rcond=1e-12) @ T
    else:
        beta = np.linalg.pinv(H.T @ H + alpha * np.eye(H.shape[1]), hermitian=True) @ (H.T @ T)
    return beta, t_mean - h_mean @ beta


class Departed(_MRELM):
    """The textbook's steps, but for those where docs/method.md lists a departure."""

    def __init__(self, alpha, layer_alpha=None, weights=None, activation="sigmoid"):
        super().__init__(activation, alpha)
        self.layer_alpha, self.weights = alpha if layer_alpha is None else layer_alpha, weights

    def readout(self, H, T):  # It has an intercept,
        return Linear(*ridge(H, T, self.alpha, self.weights))

    def ideal(self, T, beta):  # so β fits centred targets, and one-hot ones cost it a rank.
        centred = T - np.average(T, axis=0, weights=self.weights)
        return centred @ np.linalg.pinv(beta, rcond=1e-9)

    def layer(self, H, wanted):  # It is penalised.
        return Linear(*ridge(H, wanted, self.layer_alpha, self.weights))

    def output(self, layer, H):  # It is clipped.
        return np.clip(super().output(layer, H), *self.range)


def mrelm(X, T, X_new, W, b, alpha, depth, *departures, **options):
    """Grow `depth` layers from the first one's W and b, and score X_new."""
    method = Departed(alpha, *departures, **options)
    maps = next(islice(method.grow(method.g(X @ W + b), T), depth - 1, None))
    return method.scores(maps, method.g(X_new @ W + b))
