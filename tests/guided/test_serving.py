"""The short cuts in fitting and serving guided models change no result."""

import io
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import small, smooth
from threadpoolctl import threadpool_limits

from imrelm import GuidedELMRegressor, save
from imrelm.linalg.ridge import ridge_factor
from imrelm.methods.guided import kernel_ridge, members
from imrelm.network.radial import Centres
from imrelm.network.stacked import Stacked
from imrelm.storage import file
from imrelm.storage.file import Distinct
from imrelm.training.ridge import readout

X, Y = smooth(150, 2)
Y[:, 0] += X[:, 2] > 0.5


@pytest.fixture(scope="module")
def model():
    return small(GuidedELMRegressor, n_layers=5).fit(X, Y)


def test_a_compacted_network_equals_the_whole_at_each_depth(model, monkeypatch, tmp_path):
    monkeypatch.setattr(Stacked, "compacted", lambda self: self)
    whole = small(GuidedELMRegressor, n_layers=5).fit(X, Y)
    assert_allclose([*model.staged_predict(X)], [*whole.staged_predict(X)], atol=1e-9)
    save(model, tmp_path / "compacted"), save(whole, tmp_path / "whole")
    assert (tmp_path / "compacted").stat().st_size < (tmp_path / "whole").stat().st_size


def test_a_row_alone_equals_that_row_among_many(model):
    many = np.tile(X, (10, 1))
    alone = [model.predict(row[None])[0] for row in many[::150]]
    assert_allclose(alone, model.predict(many)[::150], atol=1e-9)


def test_a_loaded_model_holds_its_centres_once(model):
    file.dump(model._model, stream := io.BytesIO())
    layers = file.restore(stream, "it").network.frozen.layers
    centres = [own for layer in layers for own in layer.regions if isinstance(own, Centres)]
    assert len(centres) > 1 and len({id(own.rows) for own in centres}) == 1
    assert len(centres[0].rows) <= len(X)


def test_arrays_are_kept_once_and_narrowed_only_without_loss():
    count, kept = np.arange(300), Distinct()
    arrays = [count, count * 1000, count * 2**40, count / 4, count / 3, count * 1e300, count * 0.0]
    assert [kept.place(each.copy()) for each in arrays * 2] == [*range(7)] * 2
    assert [each.itemsize for each in kept.arrays] == [2, 4, 8, 4, 8, 8, 4]
    for narrow, array in zip(kept.arrays, arrays, strict=True):
        assert_array_equal(narrow, array)


def test_trees_in_the_background_give_the_same_model(model, monkeypatch):
    grow, threads = members.boost_trees, []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return grow(*arguments)

    monkeypatch.setattr(members, "boost_trees", watched)
    with threadpool_limits(2, "blas"):
        beside = small(GuidedELMRegressor, n_layers=5).fit(X, Y)
    assert threads[0] is not threading.current_thread()
    assert_allclose(beside.predict(X), model.predict(X), atol=1e-9)


def test_a_read_out_without_some_rows_in_dual_form_equals_the_primal(monkeypatch):
    without, checked = kernel_ridge._without, []

    def compared(ridge, hidden, alpha):
        found, rows = without(ridge, hidden, alpha), ridge.problem.subsample[~hidden]
        rest = kernel_ridge.Moments.of(ridge.own[~hidden], rows.target, rows.weight)
        expected = readout(rest, ridge_factor(rest.gram, alpha).solve(rest.cross))
        assert_allclose(found(ridge.own), expected(ridge.own), atol=1e-7)
        checked.append(len(ridge.own) < ridge.own.shape[1])
        return found

    monkeypatch.setattr(kernel_ridge, "_without", compared)
    small(GuidedELMRegressor, n_layers=4).fit(X[:30], Y[:30], np.linspace(1, 5, 30))
    assert any(checked)
