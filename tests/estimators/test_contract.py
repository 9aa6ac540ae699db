"""What users of scikit-learn expect."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from samples import CLASSIFIERS, ESTIMATORS, REGRESSORS, classes, data_for, outputs, small, smooth
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from imrelm import (
    GuidedELMClassifier,
    GuidedELMRegressor,
    IMRELMClassifier,
    IMRELMRegressor,
    RELMClassifier,
    RELMRegressor,
)

# The six estimators share all but the method and the task, so these three cover each of both.
COVERING = [RELMRegressor, IMRELMClassifier, GuidedELMRegressor]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]

# The checks' tiny, random or sorted tables earn these warnings.
odd_data = pytest.mark.filterwarnings("ignore::imrelm.DataWarning")


def tiny(kind, **parameters):
    guided = kind in (GuidedELMClassifier, GuidedELMRegressor)
    depth = {"max_layers": 2} if hasattr(kind, "max_layers") else {}
    return small(kind, n_hidden=10 if guided else 20, **depth, **parameters)


def expected_failures(estimator):
    if not isinstance(estimator, GuidedELMClassifier | GuidedELMRegressor):
        return {}
    return dict.fromkeys(WEIGHT_CHECKS, "Folds and kernel centres are drawn from the rows.")


@odd_data
@parametrize_with_checks([*map(tiny, ESTIMATORS)], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@odd_data
@pytest.mark.parametrize("check", WEIGHT_CHECKS)
@pytest.mark.parametrize("kind", [IMRELMClassifier, IMRELMRegressor])
def test_weights_are_repeats_at_a_fixed_penalty_and_depth(kind, check):
    getattr(estimator_checks, check)(kind.__name__, small(kind, alpha=0.01, n_layers=2))


def test_iris_in_meta_estimators():
    iris, kind = load_iris(), IMRELMClassifier
    X, y = iris.data, iris.target_names[iris.target]
    assert cross_val_score(tiny(kind), X, y, cv=3).mean() > 0.9
    for model in (
        GridSearchCV(tiny(kind), {"n_hidden": np.array([10, 30])}, cv=2),
        VotingClassifier([("a", tiny(kind)), ("b", tiny(GuidedELMClassifier))], voting="soft"),
        AdaBoostClassifier(small(kind, n_hidden=10), n_estimators=3, random_state=0),
    ):
        assert np.mean(model.fit(X, y).predict(X) == y) > 0.9


@pytest.mark.parametrize("kind", COVERING)
def test_the_seed_decides_and_models_share_nothing(kind):
    X, y = data_for(kind, 100)
    first = small(kind).fit(X, y)
    before = outputs(first, X)
    other = small(kind, random_state=np.random.default_rng(1)).fit(X, y)
    assert not np.allclose(outputs(other, X), before)
    for same in first, small(kind).fit(X, y), pickle.loads(pickle.dumps(first)):
        assert_array_equal(outputs(same, X), before)


@pytest.mark.parametrize("kind", COVERING)
def test_the_input_type_does_not_matter(kind, small_subsample):
    X, y = data_for(kind, 300)
    X = np.round(3 * X) * (np.abs(X) > 0.5)
    expected = outputs(tiny(kind, dtype="float64").fit(X, y), X)
    for form in np.int64, np.float32, scipy.sparse.csc_array, np.asfortranarray, np.ndarray.tolist:
        model = tiny(kind, dtype="float64").fit(form(X), y)
        assert_allclose(outputs(model, form(X)), expected, atol=1e-7)


@pytest.mark.parametrize("kind", COVERING)
def test_float32_is_as_good(kind):
    (X, y), test = data_for(kind, 600), data_for(kind, 600, seed=1)
    single, double = (small(kind, dtype=dtype).fit(X, y) for dtype in ("float32", np.float64))
    assert single.encode(X).dtype == np.float32
    assert single.score(*test) > double.score(*test) - 0.02


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_class_weights_are_sample_weights(kind):
    X, y = classes(200)
    for asked, each in ({0: 2.5}, [2.5, 1, 1]), ("balanced", 200 / 3 / np.bincount(y)):
        weighted = tiny(kind, dtype="float64").fit(X, y, np.take(each, y))
        by_class = tiny(kind, dtype="float64", class_weight=asked).fit(X, y)
        assert_allclose(outputs(by_class, X), outputs(weighted, X), atol=1e-6)
    with pytest.raises(ValueError, match="class_weight names '7'"):
        small(kind, class_weight={7: 2}).fit(X, y)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_multilabel(kind):
    X = smooth(300)[0]
    Y = X[:, :3] > 0
    model = small(kind).fit(X, Y)
    assert model.predict(X).dtype == bool and np.mean(model.predict(X) == Y) > 0.9
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))
    with pytest.raises(ValueError, match="only if each is 0 or 1"):
        model.fit(X, Y * 2)


@pytest.mark.parametrize(
    ("kind", "targets"), [(RELMRegressor, 1), (IMRELMRegressor, None), (GuidedELMRegressor, 2)]
)
def test_intervals_cover(kind, targets):
    model = small(kind).fit(*smooth(500, targets, noise=0.5))
    X, y = smooth(3000, targets, seed=1, noise=0.5)
    for coverage in 0.5, 0.9:
        low, high = model.predict_interval(X, coverage)
        assert low.shape == high.shape == y.shape
        assert_allclose(((low <= y) & (y <= high)).mean(axis=0), coverage, atol=0.05)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_intervals_need_enough_rows(kind):
    X, y = smooth(9)
    model = small(kind).fit(X, y)
    assert (np.diff(model.predict_interval(X, 0.9), axis=0) > 0).all()
    with pytest.raises(ValueError, match="at least 19 rows, but the model holds 9"):
        model.predict_interval(X, 0.95)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, 90)


@pytest.mark.parametrize(
    "wrong",
    [
        {"n_hidden": 0},
        {"n_hidden": 2.5},
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "best"},
        {"n_layers": 0},
        {"tol": 1},
        {"forgetting": 0},
        {"window": 0},
        {"dtype": "float16"},
        {"device": "gpu"},
        {"random_state": -1},
    ],
)
def test_a_bad_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        IMRELMRegressor(**wrong).fit(*smooth(20))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "None in row 1"),
        (np.array(["a", 1, "b"], dtype=object), "all text or all numbers"),
        ([0, np.nan, 1], "NaN in row 1"),
        ([0.5, 1, 2], "Use a regressor"),
        ([1, 1, 1], "only one class, 1"),
        ([0, 1], "X has 3 rows"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        RELMClassifier().fit(np.eye(3), y)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="more than 1,000 classes"):
        RELMClassifier().fit(np.zeros((2000, 1)), np.arange(2000))
