"""The method written slowly and literally: dense weights, `pinv` and a scalar Algorithm 1."""

import numpy as np
from scipy.special import expit, logit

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


def mrelm(X, T, X_new, W, b, alpha, depth, layer_alpha=None, weights=None):
    """Grow `depth` sigmoid layers from the first one's W and b, and score X_new."""
    limit = logit(0.95)
    H, H_new = expit(X @ W + b), expit(X_new @ W + b)
    beta, intercept = ridge(H, T, alpha, weights)
    for _ in range(depth - 1):
        ideal = (T - np.average(T, axis=0, weights=weights)) @ np.linalg.pinv(beta, rcond=1e-9)
        ideal = 0.05 + 0.9 * (ideal - ideal.min()) / (ideal.max() - ideal.min())
        W, b = ridge(H, logit(ideal), alpha if layer_alpha is None else layer_alpha, weights)
        H, H_new = (expit(np.clip(h @ W + b, -limit, limit)) for h in (H, H_new))
        beta, intercept = ridge(H, T, alpha, weights)
    return H_new @ beta + intercept
