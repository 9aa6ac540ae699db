import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import classes, data_for, small, smooth
from sklearn.datasets import load_digits
from sklearn.metrics import root_mean_squared_error as rmse

from imrelm import GuidedELMRegressor, IMRELMClassifier, IMRELMRegressor, RELMClassifier


@pytest.mark.filterwarnings("ignore:There are values far outside")  # Some pixels are nearly blank.
def test_layers_help_with_many_classes_and_growth_stops():
    X, y = load_digits(return_X_y=True)
    model = small(IMRELMClassifier, n_hidden=60, max_layers=30).fit(X[::2], y[::2])
    errors = [np.mean(stage != y[1::2]) for stage in model.staged_predict(X[1::2])]
    assert 1 < model.n_layers_ == len(errors) == len(model.history_) - model.patience
    assert errors[-1] < 0.9 * errors[0]
    assert [record["kept"] for record in model.history_] == [True] * len(errors) + [False] * 2
    assert set(model.history_[0]) == {"layer", "error", "alpha", "correction", "seconds", "kept"}


def test_stages_equal_shallower_models():
    X, y = smooth(200)
    stages = small(IMRELMRegressor, n_layers=3).fit(X, y).staged_predict(X)
    for depth, stage in enumerate(stages, start=1):
        assert_allclose(stage, small(IMRELMRegressor, n_layers=depth).fit(X, y).predict(X))


def test_random_labels_keep_one_layer():
    def depth(seed):
        rng = np.random.default_rng(seed)
        model = IMRELMClassifier(n_hidden=90, random_state=seed)
        return model.fit(rng.normal(size=(60, 10)), rng.integers(0, 2, 60)).n_layers_

    assert sum(depth(seed) == 1 for seed in range(10)) >= 8


@pytest.mark.parametrize(("rows", "inputs", "slope", "seed"), [(100, 3, 0, 4), (400, 5, 0.3, 5)])
def test_added_layers_find_no_gain_in_noise(rows, inputs, slope, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + 3000, inputs))
    y = slope * X[:, 0] + rng.normal(size=len(X))
    model = IMRELMRegressor(n_hidden=300, random_state=seed).fit(X[:rows], y[:rows])
    assert model.history_[model.n_layers_ - 1]["error"] > 0.9  # The noise is 1.


@pytest.mark.parametrize("kind", [IMRELMRegressor, GuidedELMRegressor])
def test_the_reported_error_is_near_the_test_error(kind):
    (X, y), (X_test, y_test) = smooth(400, noise=0.5), smooth(4000, seed=1, noise=0.5)
    model = small(kind, n_hidden=100).fit(X, y)
    reported = model.history_[model.n_layers_ - 1]["error"]
    assert reported == pytest.approx(rmse(y_test, model.predict(X_test)), rel=0.12)


@pytest.mark.parametrize("kind", [IMRELMRegressor, GuidedELMRegressor])
def test_validation_rows_give_the_history(kind):
    (X, y), (X_val, y_val) = smooth(200), smooth(80, seed=1)
    model = small(kind).fit(X, y, X_val=X_val, y_val=y_val)
    for record, stage in zip(
        model.history_[: model.n_layers_], model.staged_predict(X_val), strict=True
    ):
        assert record["error"] == pytest.approx(rmse(y_val, stage), rel=1e-4)
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X_val)


@pytest.mark.parametrize("kind", [IMRELMRegressor, GuidedELMRegressor])
def test_groups_stop_repeated_specimens_from_lowering_the_error(kind):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = (
        rng.normal(size=(40, 4))[groups] + rng.normal(0, 0.01, (200, 4)),
        rng.normal(size=40)[groups],
    )
    assert min(r["error"] for r in small(kind, n_hidden=100).fit(X, y).history_) < 0.3
    held = small(kind, n_hidden=100).fit(X, y, groups=[f"specimen {g}" for g in groups])
    assert min(record["error"] for record in held.history_) > 0.5
    with pytest.raises(ValueError, match="one group"):
        held.fit(X, y, groups=np.zeros(200))


@pytest.mark.parametrize("beyond_subsample", [False, True])
def test_ordered_validates_on_the_last_rows_and_then_learns_them(beyond_subsample, request):
    if beyond_subsample:
        request.getfixturevalue("small_subsample")
    X, y = smooth(500)
    y[400:] += 3
    options = {"alpha": 0.1, "n_layers": 2}
    ordered = small(IMRELMRegressor, ordered=True, **options).fit(X, y)
    assert ordered.history_[0]["error"] > 2
    assert_allclose(ordered.predict(X), small(IMRELMRegressor, **options).fit(X, y).predict(X))


def test_the_subsample_tops_up_rare_classes_and_weighs_them_back(small_subsample):
    X, y = classes(5000, count=2)
    y[:8] = 2
    order = np.argsort(y, kind="stable")
    outcomes = small(RELMClassifier).fit(X[order], y[order])._model.calibration.outcomes
    assert outcomes.target[:, 2].sum() == 8
    shares = np.average(outcomes.target, axis=0, weights=outcomes.weight)
    assert_allclose(shares, np.bincount(y) / 5000, rtol=0.25)


@pytest.mark.parametrize("kind", [RELMClassifier, GuidedELMRegressor])
def test_a_width_beyond_memory_is_refused(kind):
    with pytest.raises(ValueError, match=r"GiB of memory.*Lower n_hidden"):
        kind(n_hidden=10**11).fit(*data_for(kind, 50))


def test_verbose_shows_each_layer(capsys):
    model = small(IMRELMClassifier, verbose=True).fit(*classes(100))
    out, err = capsys.readouterr()
    assert not out and err.count("left-out error") == len(model.history_) and "Kept" in err


def test_layers_above_an_exact_fit_have_no_left_out_error():
    model = small(IMRELMRegressor, n_hidden=200, alpha=0, n_layers=3).fit(*smooth(40, noise=1))
    assert [record["error"] for record in model.history_] == [np.inf] * 3
    with pytest.raises(ValueError, match="alpha above 0"):
        model.predict_interval(smooth(5)[0])
