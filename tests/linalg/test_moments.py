import functools
import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from imrelm.linalg.moments import Moments
from imrelm.linalg.threads import map_blocks, split

rng = np.random.default_rng(0)
X, Y, W = rng.normal(1e4, 1, (300, 6)), rng.normal(size=(300, 2)), rng.uniform(0.1, 2, 300)


def of(rows, form="square"):
    return Moments.of(X[rows].copy(), Y[rows], W[rows], form)


def check(moments, rows, scale=1.0):
    w = W[rows] * scale
    x, y = (a[rows] - np.average(a[rows], axis=0, weights=w) for a in (X, Y))
    assert_allclose(moments.weight, w.sum())
    assert_allclose(moments.x_mean, np.average(X[rows], axis=0, weights=w))
    assert_allclose(moments.gram, x.T * w @ x, atol=1e-7)
    assert_allclose(moments.cross, x.T * w @ y, atol=1e-7)


@given(st.sets(st.integers(1, 299), max_size=200), st.sampled_from(["square", "rows"]))
def test_blocks_equal_the_whole(cuts, form):
    parts = [of(rows, form) for rows in np.split(np.arange(300), sorted(cuts))]
    check(functools.reduce(operator.add, parts), slice(None))


@given(st.integers(1, 290), st.sampled_from(["square", "rows"]))
def test_taking_rows_out_equals_never_having_them(cut, form):
    check(of(slice(None)) - of(slice(cut), form), slice(cut, None))


def test_scaling_equals_scaled_weights():
    check((of(slice(100)) + of(slice(100, 103), "rows")) * 0.3, slice(103), 0.3)


@given(st.integers(0, 1000), st.integers(1, 50))
def test_split_covers_each_row_once(rows, most):
    parts = [range(rows)[part] for part in split(rows, most)]
    assert [row for part in parts for row in part] == list(range(rows))
    assert all(0 < len(part) <= most for part in parts)


def test_threads_keep_the_order_and_give_blas_its_threads_back():
    import scipy.linalg  # noqa: F401

    def threads(_=None):
        return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        assert list(map_blocks(lambda i: i * i, range(50))) == [i * i for i in range(50)]
        assert list(map_blocks(threads, range(3))) == [{1}] * 3
        assert threads() == before
