import pickle
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from plants import INPUTS, historian, sensor
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import imrelm
from imrelm import DataWarning, GuidedELMRegressor, RELMClassifier, RELMRegressor, SoftSensor

SMALL = RELMRegressor(n_hidden=40, random_state=0)


@pytest.fixture(scope="module")
def guided():
    return sensor(
        historian(600, 2),
        GuidedELMRegressor(n_hidden=20, max_layers=2, random_state=0),
        lags="auto",
    )


def test_auto_finds_the_dead_time_and_reports_an_honest_error(guided):
    later = historian(400, seed=1)
    errors = (guided.predict(later) - later["quality"])[10:]
    low, high = guided.predict_interval(later)
    assert guided.lags_ == 7 and errors.std() < 0.08
    assert 0.8 < guided.history_[guided.n_layers_ - 1]["error"] / errors.std() < 1.4
    assert later["quality"].between(low, high)[10:].mean() > 0.85


def test_auto_finds_the_lag_of_an_input_that_acts_through_its_square():
    table = historian(200)
    assert sensor(table.assign(quality=table["flow"].shift(6) ** 2), lags="auto").lags_ == 7


def with_idle_inputs(table, count):
    noise = np.random.default_rng(1).normal(size=(len(table), count))
    return table.join(pd.DataFrame(noise).add_prefix("idle"))


def test_an_input_gets_no_lags_just_because_another_needs_them():
    table = with_idle_inputs(historian(160), 3)
    model = sensor(table, lags="auto")
    assert model.lags_ == 7 and model.encode(table).shape[1] <= 5 + 7


def test_lags_that_fit_only_noise_are_not_kept():
    assert sensor(with_idle_inputs(historian(64, dead=0), 5), lags="auto").lags_ == 0


def test_lags_go_back_to_the_last_known_result_if_that_costs_little():
    table = historian(1000, dead=0).drop(columns="heat")
    assert sensor(table, lags="auto", lab_delay=1).lags_ == 1


def test_results_that_share_a_validation_rows_lags_do_not_train_its_model():
    def reported(rows):
        table = historian(200)
        table.loc[rows, "quality"] = table.loc[rows[::-1], "quality"].to_numpy()
        # With a window, only the last fifth validates: the rows from 160.
        return sensor(table, clone(SMALL).set_params(window=1000)).history_[0]["error"]

    assert reported(range(153, 160)) == pytest.approx(clean := reported([]), rel=1e-4)
    assert reported(range(146, 153)) != pytest.approx(clean, rel=1e-2)


def test_answers_speak_of_the_users_columns(guided):
    table = historian(40, seed=1)[INPUTS]
    base, contributions = guided.explain(table)
    assert contributions.shape == table.shape and not contributions[:, 0].any()
    np.testing.assert_allclose(base + contributions.sum(axis=1), guided.predict(table))
    assert guided.feature_importances_.argmax() == 1 and list(guided.feature_names_in_) == INPUTS
    table.loc[20, "flow"] = 60.0
    novelty, column = guided.check(table)
    assert (novelty[20:26] > 1).all() and set(column[20:26]) == {"flow"}


def test_a_column_of_lists_is_one_column_in_the_answers():
    table = historian(100, dead=0)
    table.insert(1, "scan", list(np.random.default_rng(1).normal(size=(100, 3))))
    small = GuidedELMRegressor(n_hidden=10, max_layers=1, random_state=0)
    model = sensor(table, small, lags=1, lab_delay=2)
    base, contributions = model.explain(table[:9])
    np.testing.assert_allclose(base + contributions.sum(axis=1), model.predict(table[:9]))
    assert contributions.shape == (9, 5) and len(model.feature_importances_) == 5
    assert model.feature_names_in_[model.feature_importances_.argmax()] == "flow"
    assert set(model.check(table.assign(scan=table["scan"] + 50)).column) == {"scan"}


def test_it_clones_pickles_saves_and_loads(tmp_path):
    table = historian()
    model = sensor(table, lab_delay=pd.Timedelta("5min"))
    imrelm.save(model, tmp_path / "whole")
    imrelm.save(model, tmp_path / "lean", updatable=False)
    loaded = imrelm.load(tmp_path / "whole")
    refitted = clone(loaded).fit(table, table["quality"])  # The target is in X, but no input.
    for copy in loaded, imrelm.load(tmp_path / "lean"), pickle.loads(pickle.dumps(model)), refitted:
        assert isinstance(copy, SoftSensor)
        np.testing.assert_allclose(copy.predict(table), model.predict(table))


def test_a_search_takes_a_mostly_empty_target():
    table = historian(300, every=2)
    search = GridSearchCV(SoftSensor(SMALL, "stamp"), {"lags": [0, 7]}, cv=TimeSeriesSplit(2))
    assert search.fit(table[INPUTS], table["quality"]).best_params_ == {"lags": 7}


def test_arrays_indexes_and_other_frames_give_the_same():
    table = historian(every=2)
    X, y, expected = table[INPUTS], table["quality"], sensor(table).predict(table)
    indexed, minutes = table.set_index("stamp"), np.column_stack([table.index, X[INPUTS[1:]]])
    for time, rows, results in (
        (None, X[INPUTS[1:]].to_numpy(), y.to_numpy()),
        (0, minutes, y.astype("Float64")),
        (None, indexed[INPUTS[1:]], indexed["quality"].dropna()),
        ("stamp", pl.from_pandas(X), pl.from_pandas(table[["stamp", "quality"]])),
    ):
        model = SoftSensor(SMALL, time, lags=7).fit(rows, results)
        np.testing.assert_allclose(model.predict(rows), expected)


def test_classes_categories_and_counters():
    table = historian(every=2).assign(id=range(400))
    grade = pd.Series(np.where(table["quality"] > 0, "high", "low")).where(table["quality"].notna())
    model = SoftSensor(RELMClassifier(n_hidden=60, random_state=0), "stamp", lags=7)
    with pytest.warns(DataWarning, match="Columns left out: 'id'"):
        model.fit(table[[*INPUTS, "id"]].assign(shift=list("aabb") * 100), grade)
    later = table[INPUTS].assign(shift="a")
    assert is_classifier(model) and not hasattr(model, "predict_interval")
    assert model.score(later, grade) > 0.85 and model.predict_proba(later).shape == (400, 2)


@pytest.mark.parametrize("time", ["stamp", None])
def test_updates_do_not_depend_on_how_rows_are_cut(time):
    table = historian(400, 2)[(INPUTS if time else INPUTS[1:]) + ["quality"]]

    def updated(*parts):
        model = sensor(table[:300], time=time, lab_delay=4)
        for start, stop in parts:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Skipped")
                model.partial_fit(table[start:stop], table["quality"][start:stop])
        return model.predict(table)

    whole = updated((0, 400))
    assert np.abs(whole - updated()).max() > 1e-3
    np.testing.assert_allclose(updated((300, 304), (304, 400)), whole, atol=1e-8)
    np.testing.assert_allclose(updated((280, 350), (330, 400), (0, 400)), whole, atol=1e-8)


@pytest.mark.parametrize(("rows", "value"), [(slice(290, 310), 0.5), (slice(280, 280), np.nan)])
def test_without_times_an_overlap_is_found_despite_frozen_or_empty_rows(rows, value):
    table = historian(400, 2).drop(columns="stamp")
    table.loc[rows, ["flow", "heat"]] = value
    model = sensor(table[:300], time=None)
    with pytest.warns(DataWarning, match="Skipped 150 rows"):
        assert model.partial_fit(table, table["quality"], accept_unfamiliar=True)._model.rows == 200


def test_results_that_the_historian_holds_are_warned_of():
    with pytest.warns(DataWarning, match="repeat the one before"):
        sensor(historian(150, 5).ffill())
    table = historian(150)
    sensor(table.assign(quality=table["quality"].clip(lower=0.5)))  # Below a limit of detection.


def test_results_with_only_some_targets_are_counted():
    table = historian(120, 2)
    lab = table[["stamp", "quality"]].assign(density=table["heat"][::6])
    with pytest.warns(DataWarning, match="40 results of y with only some"):
        assert SoftSensor(SMALL, "stamp", lags=0).fit(table[INPUTS], lab)._model.rows == 20


def test_late_and_outlying_results_can_still_be_learnt():
    table = historian(400, 2)
    lab = table[["stamp", "quality"]].dropna()
    model = sensor(table).fit(table[INPUTS][:300], lab[:150].drop(index=296))
    lab.loc[350, "quality"] = 1e4
    with pytest.warns(DataWarning, match="Skipped 149 rows|Left out 1 row"):
        model.partial_fit(table[INPUTS][300:], lab)
    assert model._model.rows == 199
    with pytest.warns(DataWarning, match="Skipped 199 rows"):
        model.partial_fit(table[INPUTS], lab, accept_wild=True)
    assert model._model.rows == 200


def test_an_outlying_result_is_no_input_of_an_update_either():
    table = historian(400, 2)
    slip = table["quality"].mask(table.index == 350, 1e4)
    model, clean = (sensor(table[:300], lab_delay=4) for _ in range(2))
    with pytest.warns(DataWarning, match="Left out 1 row"):
        model.partial_fit(table[300:], slip[300:])
    without = table["quality"].mask(table.index == 350)
    clean.partial_fit(table[300:], without[300:])
    np.testing.assert_allclose(model.predict(table), clean.predict(table))
    with pytest.warns(DataWarning, match="as no row's input"):
        np.testing.assert_allclose(model.predict(table, slip), clean.predict(table, without))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1}, "lags must be"),
        ({"lab_delay": "soon"}, "such as 2h"),
        ({"lab_delay": "2h", "time": "heat"}, "needs a time column of dates"),
        ({"time": "when"}, "no time column 'when'"),
    ],
)
def test_bad_parameters_say_why(options, message):
    with pytest.raises(ValueError, match=message):
        sensor(historian(60), **options)


def test_onnx_takes_the_last_rows(guided, tmp_path):
    table = historian(60, seed=1)
    table.loc[[20, 21, 40], "flow"] = np.nan
    imrelm.to_onnx(guided, tmp_path / "m.onnx", interval=0.9, check=True)
    rows = np.vstack([np.full((7, 2), np.nan), table[["flow", "heat"]]])
    X = np.lib.stride_tricks.sliding_window_view(rows, 8, axis=0).transpose(0, 2, 1)
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X})
    expected = guided.predict(table), *guided.predict_interval(table), *guided.check(table)
    np.testing.assert_allclose(found[:4], expected[:4], atol=1e-6)
    assert list(found[4]) == list(expected[4])
    with pytest.raises(ValueError, match="earlier lab results"):
        imrelm.to_onnx(sensor(historian(100), lab_delay=3), tmp_path / "m.onnx")


@pytest.mark.parametrize("apart", [False, True])
def test_rows_without_a_result_are_history_for_the_next_update(apart):
    table = historian(307, 6)

    def updated(*parts):
        model = sensor(table[:300], lab_delay=4)
        for part in parts:
            lab = part[["stamp", "quality"]].dropna() if apart else part["quality"]
            model.partial_fit(part[INPUTS], lab)
        return model.predict(table)

    rows = [table[:0], *(table[row : row + 1] for row in range(300, 307))]
    np.testing.assert_allclose(updated(*rows), updated(table[300:]), atol=1e-8)


def test_a_late_result_needs_no_new_row():
    table = historian(200, 2)
    lab = table[["stamp", "quality"]].dropna()
    model = sensor(table).fit(table[INPUTS], lab[:-1]).partial_fit(table[INPUTS][:0], lab[-1:])
    assert model._model.rows == 100


def test_the_target_is_no_input_in_another_case_either():
    table = historian(100)
    X = table.rename(columns={"quality": "Quality "})
    model = SoftSensor(SMALL, "stamp", lags=7).fit(X, table["quality"])
    assert list(model.feature_names_in_) == INPUTS


def test_a_reading_far_out_of_range_is_named_once_and_its_lags_are_not():
    table = historian(40, seed=1)
    table.loc[20, "heat"] = 60.0
    with pytest.warns(DataWarning, match=r"range in 'heat' \(1 of the rows\)\.$"):
        sensor(historian()).predict(table)


def test_a_result_of_9999_is_no_input():
    model, table = sensor(historian(), lab_delay=2), historian(40, seed=1)
    slip = table["quality"].mask(table.index == 20, 9999.0)
    with pytest.warns(DataWarning, match="first 9999, in row 20"):
        found = model.predict(table, slip)
    np.testing.assert_array_equal(found, model.predict(table, slip.where(slip < 9999)))


def test_several_targets_are_told_apart_by_name_in_any_case():
    table = historian(100).eval("density = 100 + heat")
    X, y = table[INPUTS], table[["quality", "density"]]
    model = SoftSensor(SMALL, "stamp", lags=0, lab_delay=2).fit(X, y)
    swapped = table[["density", "quality"]].rename(columns=str.title)
    assert model.score(X, swapped) == model.score(X, y)
    with pytest.warns(DataWarning, match="first 9999, in row 20"):
        model.predict(X, y.assign(density=y["density"].mask(y.index == 20, 9999.0)))


def test_a_step_warns_of_results_in_another_order_than_their_rows():
    table = historian(110)
    with pytest.warns(DataWarning, match="in another order"):
        sensor(table[:100]).step(table[INPUTS][100:], table["quality"][100:][::-1])


def test_results_may_be_none_with_weights_or_one_without_an_axis():
    table = historian(101)
    model = sensor(table[:100]).partial_fit(table[INPUTS][:0], table["quality"][:0], np.empty(0))
    model.step(table[INPUTS][100:], np.array(table["quality"][100]))
    assert model.log_[-1]["learnt"] == 1
