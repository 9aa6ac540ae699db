"""Boosted trees: the compiled loops equal the plain maths, on any number of threads."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth
from threadpoolctl import threadpool_limits

from imrelm import GuidedELMRegressor, save
from imrelm.linalg.compiler import compiled
from imrelm.methods.guided import tree_growing
from imrelm.methods.guided.boosting import Boosting, BoostingFolds, Ranking, boost_trees
from imrelm.network import trees
from imrelm.network.losses import SquaredError


def boosted(rows, outputs, **options):
    rng = np.random.default_rng(0)
    z = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(3, size=rows)])
    target = np.sin(z @ rng.normal(size=(4, outputs))) + rng.normal(0, 0.5, (rows, outputs))
    ranking, start = Ranking.of(list(z.T)), np.zeros((5, rows, outputs))
    folds = BoostingFolds.of(np.arange(rows) % 5, ranking(z.T), target, start, rng.random(rows))
    options = Boosting(gain_factors=np.ones(4), **options)
    found, scores = boost_trees(SquaredError(), folds, options, rng)
    return z, ranking.ensemble(found, outputs), scores


def test_threads_grow_and_stop_the_same_trees():
    z, alone, scores = boosted(1500, 2, trees=400, patience=8)
    with threadpool_limits(2, "blas"):
        _, together, same = boosted(1500, 2, trees=400, patience=8)
    assert 5 < len(alone.firsts) < 5 * 400
    assert_array_equal(same, scores)
    assert_array_equal(together(z), alone(z))


@pytest.mark.parametrize("seed", range(5))
def test_each_split_has_the_most_gain_of_its_candidates(seed):
    rng = np.random.default_rng(seed)
    ranks, rows = rng.integers(240, size=(6, 300), dtype=np.uint8), np.arange(300, dtype=np.uint32)
    g, h = rng.standard_normal(300, np.float32), rng.random(300, np.float32)
    pool, shifts = rng.permutation(6)[:5], rng.integers(16, size=5, dtype=np.uint8)
    candidates, factors = rng.integers(5, size=(4, 3), dtype=np.uint8), rng.uniform(0.5, 1, 6)
    choices = pool, shifts, candidates
    found = tree_growing.choose_splits(ranks, (rows, g, h), choices, factors, 3.0)

    def gain(column, cut):
        before, after = (
            (np.bincount(own, g) ** 2 / (np.bincount(own, h) + 3)).sum()
            for own in (leaf, 2 * leaf + (ranks[column] > cut))
        )
        return (after - before) * factors[column]

    leaf = np.zeros(300, int)
    for drawn, column, cut, claimed in zip(candidates, *found, strict=True):
        most = max(gain(pool[k], c) for k in drawn for c in range(15 - shifts[k], 256, 16))
        assert_allclose([gain(column, cut), claimed], most, rtol=1e-3)
        leaf = 2 * leaf + (ranks[column] > cut)


def test_a_sample_of_rows_is_unbiased():
    rng = np.random.default_rng(0)
    residual, curvature = rng.standard_normal((2, 50), np.float32), rng.random((2, 50), np.float32)
    terms = residual, curvature, rng.random(50, np.float32) + np.float32(0.5)
    projection, sums = np.float32([0.6, -0.8]), np.zeros((2, 50))
    for offset in np.arange(1000) / 1000:
        rows, *sampled = tree_growing.sample_rows(terms, projection, 15.0, offset)
        assert len(rows) <= 16
        sums[:, rows] += np.array(sampled) / 1000
    whole = np.array([projection @ residual, projection**2 @ curvature]) * terms[2]
    assert_allclose(sums, whole, rtol=0.05)


@pytest.mark.parametrize(("outputs", "depth", "dtype"), [(1, 6, "f8"), (3, 6, "f4"), (2, 2, "f8")])
def test_compiled_evaluation_equals_that_by_arrays(outputs, depth, dtype, monkeypatch):
    z, grown, _ = boosted(500, outputs, trees=60, depth=depth)
    values = np.random.default_rng(0).normal(size=grown.values.shape).astype(dtype)
    values.flags.writeable = False
    grown = trees.ObliviousTrees(grown.columns, grown.threshold, grown.picks, grown.firsts, values)
    odd = np.concatenate([grown.threshold, [np.nan, np.inf, -np.inf]])
    z = np.vstack([*[z] * 4, np.tile(odd[:, None], 4)]).astype(dtype)
    by_loops = [grown(z[:rows]) for rows in (0, 1, 2, 257, len(z))]
    monkeypatch.setattr(trees, "_compiling_pays", lambda _: False)
    for own in by_loops:
        assert_array_equal(own, grown(z[: len(own)]), strict=True)


def test_numba_is_loaded_only_once_it_pays(tmp_path):
    X = smooth(200)[0]
    save(
        small(GuidedELMRegressor, n_layers=2).fit(X, np.sign(X[:, 0] * X[:, 1])), tmp_path / "model"
    )
    code = """
import sys, numpy, imrelm, imrelm.cli
model = imrelm.load(sys.argv[1])
X = numpy.zeros((100, model.n_features_in_))
first = model.predict(X)
assert "numba" not in sys.modules
imrelm.network.trees._LOOKUPS_TO_LOAD = 0
assert (model.predict(X) == first).all() and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=True)


def test_loops_compile_with_no_folder_for_a_cache():
    assert compiled(eval("lambda x: x + 1"))(1) == 2  # With no file, Numba finds no folder either.
