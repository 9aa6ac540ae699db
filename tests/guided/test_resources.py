"""A guided fit leaves no thread behind, and no model that dwarfs its data."""

import threading
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import small, smooth

from imrelm import GuidedELMRegressor, load, save
from imrelm.methods.guided import boosting, members, method
from imrelm.methods.guided.stacking import Stacker
from imrelm.network.radial import Stretched
from imrelm.validation.splitter import FOLDS


def test_on_one_core_the_trees_grow_in_their_turn(monkeypatch):
    """Or their time would be put down to the first layer."""
    fitted, fit = [], members.KernelRidge.fit

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(method, "one_blas_thread", lambda: nullcontext(1))
    monkeypatch.setattr(members.KernelRidge, "fit", lambda *a: fitted.append(a[0]) or fit(*a))
    monkeypatch.setattr(members.BoostedTrees, "fit", stop)
    with pytest.raises(KeyboardInterrupt):
        small(GuidedELMRegressor, n_layers=2).fit(*smooth(100))
    assert any(recipe.is_kernel for recipe in fitted)


def test_ctrl_c_stops_the_trees(monkeypatch):
    growing, interrupted = threading.Event(), threading.Event()
    threads, draws = [], boosting._draws

    def a_few_trees(*arguments):
        threads.append(threading.current_thread())
        growing.set()
        interrupted.wait(60)
        return draws(*arguments)

    def interrupt(*_):
        growing.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(method, "one_blas_thread", lambda: nullcontext(2))
    monkeypatch.setattr(boosting, "_draws", a_few_trees)
    monkeypatch.setattr(members.KernelRidge, "fit", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:  # As in a notebook, the traceback lives on.
        small(GuidedELMRegressor, n_layers=2).fit(*smooth(100))
    interrupted.set()
    threads[0].join(60)
    assert caught.traceback and len(threads) == FOLDS and not threads[0].is_alive()


def test_a_model_of_few_wide_rows_is_a_few_times_their_size(tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.random((60, 3))
    X, y = amounts @ rng.random((3, 1100)), np.sin(3 * amounts[:, 0]) + amounts[:, 1]
    model = GuidedELMRegressor(n_hidden=200, n_layers=1, random_state=0).fit(X[:30], y[:30])
    save(model, path := tmp_path / "spectra.imrelm")
    assert path.stat().st_size < 8 * X[:30].nbytes
    loaded, saved = (own.partial_fit(X[30:40], y[30:40]) for own in (load(path), model))
    assert_allclose(loaded.predict(X), saved.predict(X))


def test_stretched_rows_follow_the_metric():
    rng = np.random.default_rng(0)
    directions, x, pull = (rng.normal(size=size) for size in ((5, 2), (2, 5), (1, 7)))
    view, step = Stretched(rng.normal(size=5), directions), x[0] - x[1]
    moved = view(x)[0] - view(x)[1]
    assert_allclose(moved @ moved, step @ (directions @ directions.T + np.eye(5)) @ step)
    assert_allclose(view.slopes(x[:1], pull) @ step, pull @ moved)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_stack_is_weighed_on_every_fold(loss, monkeypatch):
    rows, call = [], Stacker.__call__
    monkeypatch.setattr(
        Stacker, "__call__", lambda s, m: rows.append(len(m[0].scores)) or call(s, m)
    )
    X = smooth(60)[0]
    model = small(GuidedELMRegressor, n_layers=1, loss=loss)
    model.fit(X, np.exp(X[:, 0]), groups=np.arange(60) // 3)
    assert rows[-1] == 60
