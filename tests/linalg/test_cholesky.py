import doctest
import importlib

import numpy as np
import pytest
import reference
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from imrelm.linalg import forced_cholesky

SEEDS = st.integers(0, 2**32 - 1)


def rebuilt(factor):
    back = np.argsort(factor.permutation)
    return ((factor.lower * factor.diagonal) @ factor.lower.T)[back][:, back]


def symmetric(seed, n, shift):
    """The larger the shift, the fewer the negative eigenvalues."""
    B = np.random.default_rng(seed).normal(size=(n, n))
    return (B + B.T) / np.sqrt(8 * n) + shift * np.eye(n)


def test_the_docstrings_examples_hold():
    results = doctest.testmod(importlib.import_module("imrelm.linalg.cholesky"))
    assert results.attempted and not results.failed


def test_gill_murray_and_wright():
    factor = forced_cholesky([[1, 1, 2], [1, 1, 3], [2, 3, 1]])
    assert_allclose(factor.correction, [2.771236, 5.015611, 2.242641], atol=1e-6)
    assert_allclose(factor.diagonal, [3.771236, 5.750446, 1.121320], atol=1e-6)


def test_schnabel_and_eskow():
    A = np.array(
        [
            [1890.3, -1705.6, -315.8, 3000.3],
            [-1705.6, 1538.3, 284.9, -2706.6],
            [-315.8, 284.9, 52.5, -501.2],
            [3000.3, -2706.6, -501.2, 4760.8],
        ]
    )
    factor = forced_cholesky(A)
    assert_allclose(factor.correction, [1.033377, 0.960827, 0.556386, 0], atol=1e-6)
    assert_array_equal(factor.permutation + 1, [4, 1, 2, 3])
    assert factor.correction.max() / -np.linalg.eigvalsh(A)[0] == pytest.approx(2.733, abs=1e-3)


def test_one_negative_pivot():
    factor = forced_cholesky([[4, 2, 1], [2, 6, 3], [1, 3, -0.004]])
    assert_allclose(factor.correction, [0, 0, 3.008], atol=1e-12)


@settings(max_examples=25)
@example(0, 140, 0)
@example(0, 140, 0.9)
@example(0, 270, 0.3)
@given(SEEDS, st.sampled_from([1, 2, 5, 20]), st.sampled_from([-1, 0, 0.3, 0.9, 2]))
def test_blocked_equals_scalar(seed, n, shift):
    A = symmetric(seed, n, shift)
    factor = forced_cholesky(A)
    assert_allclose(rebuilt(factor), A + np.diag(factor.correction), atol=1e-10)
    assert (factor.diagonal > 0).all() and (factor.correction >= 0).all()
    if n <= 140:
        lower, diagonal, order, correction = reference.forced_cholesky(A)
        assert_array_equal(factor.permutation, order)
        assert_allclose(factor.lower, lower, atol=1e-6)
        assert_allclose(factor.diagonal, diagonal, rtol=1e-6)
        assert_allclose(factor.correction, correction, atol=1e-6)


@pytest.mark.parametrize("diagonal", [[1, 1, 4, -1, -1], [0, 0, 0], [-2, 2, 2]])
def test_ties_go_to_the_first(diagonal):
    A = np.diag(diagonal)
    assert_array_equal(forced_cholesky(A).permutation, reference.forced_cholesky(A)[2])


@pytest.mark.parametrize("negative", [0, 1])
def test_a_nearly_definite_matrix_takes_the_scalar_steps(negative):
    B = np.random.default_rng(0).normal(size=(30, 26))
    A = B[:, 1:] @ B[:, 1:].T - negative * np.outer(B[:, 0], B[:, 0])
    factor, (_, diagonal, order, correction) = forced_cholesky(A), reference.forced_cholesky(A)
    assert_allclose(rebuilt(factor), A + np.diag(factor.correction), atol=1e-10)
    assert_array_equal(factor.permutation[:25], order[:25])  # Later pivots may be rounding.
    assert_allclose(factor.diagonal, diagonal, atol=1e-9)
    assert_allclose(factor.correction, correction, atol=1e-9)


def test_a_definite_matrix_is_not_changed():
    A, B = symmetric(0, 200, 2), np.random.default_rng(0).normal(size=(200, 3))
    kept = A.copy(), B.copy()
    factor = forced_cholesky(A)
    assert not factor.correction.any()
    assert_allclose(A @ factor.solve(B), B, atol=1e-10)
    assert_allclose(A @ factor.solve(B[:, 0]), B[:, 0], atol=1e-10)
    assert_array_equal(A, kept[0])
    assert_array_equal(B, kept[1])


@pytest.mark.parametrize("n", [1, 64, 150])
def test_many_right_sides_at_once_equal_one_at_a_time(n):
    rng = np.random.default_rng(0)
    H, B = rng.normal(size=(400, n)), rng.normal(size=(n, 200))
    fresh = forced_cholesky(H.T @ H)
    for factor in fresh, fresh.update(H[:3]), fresh.downdate(H[:3]):
        assert_allclose(factor.solve(B).T, [factor.solve(b) for b in B.T], atol=1e-14)


def test_a_singular_gram_matrix_gives_the_least_squares_fit():
    rng = np.random.default_rng(0)
    H, t = rng.normal(size=(400, 20)) @ rng.normal(size=(20, 300)), rng.normal(size=400)
    factor = forced_cholesky(H.T @ H)
    assert factor.correction.max() < 1e-10 * np.abs(H.T @ H).max()
    assert_allclose(H @ factor.solve(H.T @ t), H @ np.linalg.pinv(H, rcond=1e-10) @ t, atol=1e-8)


@pytest.mark.parametrize(
    ("A", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.ones(3), "square"),
        (np.ones((0, 0)), "square"),
        ([[1, 2], [3, 1]], r"symmetric, but A\[0, 1\]"),
        ([[1, np.nan], [np.nan, 1]], r"finite, but A\[0, 1\]"),
        ([[1, 0], [0, np.inf]], r"finite, but A\[1, 1\]"),
        ([[1j]], "real numbers"),
    ],
)
def test_bad_input_is_named(A, message):
    with pytest.raises(ValueError, match=message):
        forced_cholesky(A)


def test_asymmetry_of_rounding_is_accepted():
    A = symmetric(0, 5, 2)
    A[0, 1] *= 1 + 1e-14
    assert_allclose(rebuilt(forced_cholesky(A)), A)


@given(SEEDS, st.sampled_from([1, 7, 150]), st.sampled_from([1, 3, 100]))
def test_update_and_downdate_equal_a_new_factor(seed, n, k):
    A, rows = symmetric(seed, n, 3), np.random.default_rng(seed).normal(size=(k, n))
    factor = forced_cholesky(A)
    start = rebuilt(factor)
    larger = factor.update(rows)
    assert_allclose(rebuilt(larger), start + rows.T @ rows, atol=1e-9)
    assert_allclose(rebuilt(larger.downdate(rows)), start, atol=1e-9)
    assert_array_equal(rebuilt(factor), start)


def test_a_downdate_past_definiteness_is_forced():
    A, row = symmetric(0, 6, 2), np.full(6, 3.0)
    factor = forced_cholesky(A).downdate(row)
    assert factor.correction.any() and (factor.diagonal > 0).all()
    assert_allclose(rebuilt(factor), A - np.outer(row, row) + np.diag(factor.correction), atol=1e-9)


def test_wrong_sizes_are_named():
    factor = forced_cholesky(np.eye(3))
    with pytest.raises(ValueError, match="3 rows"):
        factor.solve(np.ones(2))
    with pytest.raises(ValueError, match="3 columns"):
        factor.update(np.ones((1, 2)))
