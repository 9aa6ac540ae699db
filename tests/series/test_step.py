"""A live sensor: its answers do not depend on batches or restarts, and faults teach it nothing."""

import copy
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plants import INPUTS, historian, sensor

import imrelm
from imrelm import DataWarning, GuidedELMRegressor, RELMClassifier, RELMRegressor, SoftSensor

TABLE = historian(700, every=3)
OLD, NEW = TABLE[:400], TABLE[400:]
DELAY = pd.Timedelta("4min")


def lab(table):
    return table[["stamp", "quality"]].dropna()


@pytest.fixture(scope="module")
def fitted():
    return sensor(OLD, lab_delay=4)


@pytest.fixture
def live(fitted):
    return copy.deepcopy(fitted)


def lived(model, table, size=1, results=None):
    """Give rows a few at a time, each time with the results that the lab has finished."""
    waiting, answers = lab(table) if results is None else results, []
    for start in range(0, len(table), size):
        rows = table[start : start + size]
        due = waiting["stamp"] + DELAY <= rows["stamp"].max()
        answers.append(model.step(rows[INPUTS], waiting[due]))
        waiting = waiting[~due]
    model.step(None, waiting)
    return pd.concat([pd.DataFrame(vars(answer)) for answer in answers], ignore_index=True)


def assert_same(one, other, tolerance=1e-8):
    assert_allclose(one[["prediction"]], other[["prediction"]], atol=tolerance)
    assert_array_equal(one["status"], other["status"])


def test_before_any_result_a_step_is_a_prediction_with_its_history():
    model = sensor(OLD)
    whole = TABLE[380:420]
    expected = [model.predict(whole), *model.predict_interval(whole)]
    answer = model.step(NEW[:20][INPUTS])
    assert_allclose([answer.prediction, answer.low, answer.high], np.array(expected)[:, 20:])
    assert set(answer.status) == {"good"} and set(answer.reason) == {""}


@settings(max_examples=4)
@given(st.integers(2, 40))
def test_batches_do_not_matter(fitted, size):
    one, many = (lived(copy.deepcopy(fitted), NEW[:40], each) for each in (1, size))
    assert_same(one, many)
    assert_allclose(one[["low", "high"]], many[["low", "high"]], atol=1e-8)


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMRegressor])
def test_partial_fit_and_restarts_reach_the_same_predictions(kind, tmp_path):
    """But for the intervals: those of `partial_fit` rest on errors made a whole batch ahead."""
    stepped = sensor(OLD, kind(n_hidden=30, random_state=0), lab_delay=4)
    updated, restarted = copy.deepcopy(stepped), copy.deepcopy(stepped)
    lived(stepped, NEW[:60], 7)
    updated.partial_fit(NEW[:60][INPUTS], lab(NEW[:60]))
    for start in range(0, 60, 20):
        lived(restarted, NEW[start : start + 20], 20)
        imrelm.save(restarted, tmp_path / "m")
        restarted = imrelm.load(tmp_path / "m")
    expected = lived(stepped, NEW[60:80], 5)
    for other, alike in (updated, ["prediction"]), (restarted, ["prediction", "low"]):
        assert_allclose(lived(other, NEW[60:80], 5)[alike], expected[alike], atol=1e-7)
        assert_allclose(other.predict(NEW, lab(NEW)), stepped.predict(NEW, lab(NEW)), atol=1e-7)


def test_a_long_update_learns_its_first_results_in_blocks_to_the_same_end(live, monkeypatch):
    singly = copy.deepcopy(live).partial_fit(NEW[:60][INPUTS], lab(NEW[:60]))
    monkeypatch.setattr("imrelm.online.sensor._MOST_SINGLY", 5)
    live.partial_fit(NEW[:60][INPUTS], lab(NEW[:60]))
    assert_allclose(live.predict(NEW, lab(NEW)), singly.predict(NEW, lab(NEW)), atol=1e-7)
    lines = [own._model.pool.states[-1].lines[1].weights for own in (live, singly)]
    assert_allclose(*lines, atol=1e-7)


def test_a_batch_calibrates_the_intervals_by_the_errors_made_before_it():
    """After a shift of 1, only a few errors made one result ahead are as large as that."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = X[:, 0] + 0.05 * rng.normal(size=200) + (np.arange(200) >= 100)
    bare = RELMRegressor(n_hidden=5, forgetting=0.8, random_state=0)
    updated, stepped = (SoftSensor(bare, lags=0).fit(X[:100], y[:100]) for _ in range(2))
    updated.partial_fit(X[100:], y[100:])
    stepped.step(X[100:], y[100:])
    wide, narrow = (np.ptp(own.predict_interval(X), axis=0).mean() for own in (updated, stepped))
    assert wide > 1 and narrow < wide / 2


def test_a_result_serves_no_row_before_the_lab_could_have_given_it(live):
    other, changed = copy.deepcopy(live), NEW[:12].copy()
    changed.loc[402, "quality"] += 1
    one, two = (m.step(t[INPUTS], t["quality"]) for m, t in ((live, NEW[:12]), (other, changed)))
    assert_array_equal(one.prediction[:6], two.prediction[:6])
    assert one.prediction[6] != two.prediction[6]


def test_the_pool_follows_a_shift_and_the_intervals_hold():
    table = historian(1000)
    table.loc[400:, "quality"] += 0.5 * np.sin(np.arange(600) / 40)
    model, later = sensor(table[:400], lab_delay=4), table[400:]
    frozen = model.predict(table[INPUTS], table["quality"])[400:] - later["quality"]
    answer = model.step(later[INPUTS], later["quality"])
    assert np.std(answer.prediction - later["quality"]) < 0.5 * frozen.std()
    assert later["quality"].between(answer.low, answer.high).mean() == pytest.approx(0.9, abs=0.025)


def test_results_are_learnt_once_and_may_come_before_their_rows(live):
    early = lab(NEW[:6])
    live.step(None, early)
    assert len(live.log_) == 1
    live.step(NEW[:6][INPUTS])
    with pytest.warns(DataWarning, match="already learnt"):
        live.step(None, early)
    assert [entry["learnt"] for entry in live.log_[1:]] == [len(early)]


def test_a_late_result_serves_later_rows_though_its_file_ends_early(live):
    results, other = lab(NEW[:30]), copy.deepcopy(live)
    for model, rows in (live, NEW[:28]), (other, NEW[:30]):
        model.partial_fit(NEW[:30][INPUTS], results[:-2]).partial_fit(rows[INPUTS], results[-2:-1])
    assert_same(lived(live, NEW[30:33], 3), lived(other, NEW[30:33], 3))


def test_without_times_an_index_says_which_row_a_result_is_for():
    X, y = TABLE[["flow", "heat"]], historian(700)["quality"]
    model = SoftSensor(RELMRegressor(n_hidden=40, random_state=0), lags=7, lab_delay=4)
    other = copy.deepcopy(model.fit(X[:400], y[:400]))
    late = [
        model.step(X[i : i + 1], y[max(i - 4, 400) : i - 3]).prediction for i in range(400, 420)
    ]
    assert_allclose(np.concatenate(late), other.step(X[400:420], y[400:420]).prediction, atol=1e-8)


FAULTS = {
    "'heat' is stuck": lambda rows: rows.assign(heat=0.0),
    "'flow' is far outside": lambda rows: rows.assign(flow=rows["flow"] + 1000),
    "'heat' is far outside": lambda rows: rows.assign(heat=0.5 * rows["heat"] + 12),
    "all tags are frozen": lambda rows: rows.assign(flow=0.3, heat=0.1, quality=rows.quality * 0),
    "'flow' is stuck": lambda rows: rows.assign(flow=np.nan),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_fault_is_named_and_teaches_nothing(live, reason):
    broken, other = FAULTS[reason](NEW[:120]), copy.deepcopy(live)
    with pytest.warns(DataWarning, match="Left out"):
        answers = lived(live, broken, 30)
    assert set(answers["status"][20:]) == {"bad"}
    assert answers["reason"][20:].str.contains(reason).all()
    assert live.log_[-1]["learnt"] <= 5 and live.log_[-1]["refused"] >= 35
    assert (live.check(broken, y=lab(broken)).novelty[20:] > 1).all()
    live.step(NEW[120:130][INPUTS])
    assert set(lived(live, NEW[130:170], 40)["status"][25:]) == {"good"}
    other.step(broken[INPUTS], lab(broken), accept_unfamiliar=True)
    assert other.log_[-1]["learnt"] == 40


def test_rows_are_suspect_while_the_results_are_refused(live):
    shifted, whole = NEW[:30].assign(quality=NEW["quality"] + 500), copy.deepcopy(live)
    why = "the latest lab results were refused"
    with pytest.warns(DataWarning, match="Left out"):
        answers = lived(live, shifted)
        whole.partial_fit(shifted[INPUTS], lab(shifted))
    assert set(answers["status"][:10]) == {"good"} and set(answers["status"][14:]) == {"suspect"}
    for model in live, whole:
        doubted = lived(model, NEW[30:60])["reason"] == why
        assert doubted[0] and not doubted[8:].any()


def test_a_lone_number_is_the_result_of_a_lone_row(live):
    other = copy.deepcopy(live)
    live.step(NEW[:1][INPUTS], 0.5)
    other.step(NEW[:1][INPUTS], [0.5])
    assert live.log_[-1]["learnt"] == 1
    assert_same(lived(live, NEW[1:9]), lived(other, NEW[1:9]))


def test_a_tag_may_rest_where_it_often_has_but_nowhere_else():
    table = historian(1300, every=3)
    table["heat"] = table["heat"].where(table.index % 300 >= 30, 0.0)
    model = sensor(table[:1150], lags=1)
    assert "bad" not in model.step(table[1150:1250][INPUTS]).status
    assert model.step(table[1250:][INPUTS].assign(heat=0.5)).reason[-1] == "'heat' is stuck"


def test_a_missing_reading_is_suspect(live):
    answer = live.step(NEW[:3][INPUTS].assign(heat=[0.1, np.nan, 0.2]))
    assert answer.status.tolist() == ["good", "suspect", "good"]
    assert answer.reason[1] == "'heat' is missing" and np.isfinite(answer.prediction).all()


def test_a_lost_category_stays_suspect_and_an_empty_row_is_bad():
    table = TABLE.assign(mode=np.where(TABLE["flow"] > 0, "high", "low"))
    model, lost = sensor(table[:400], lags=1), table[400:460].assign(mode=None)
    assert set(model.step(lost, lost["quality"]).reason) == {"'mode' is missing"}
    empty = table[460:461].assign(mode=None, **dict.fromkeys(INPUTS[1:], np.nan))
    assert model.step(empty).status[0] == "bad"


@pytest.mark.parametrize(
    "stamp", ["2031-01-01", "2024-05-06 16:00", "2001-01-01", "2024-05-06 06:44", None]
)
def test_one_wrong_time_changes_nothing(live, stamp):
    other, stray = copy.deepcopy(live), NEW[:1].assign(stamp=pd.to_datetime([stamp]))
    found = live.step(pd.concat([NEW[:5], stray, NEW[5:20]])[INPUTS])
    assert found.status[5] != "good"
    assert_allclose(np.delete(found.prediction, 5), other.step(NEW[:20][INPUTS]).prediction)


@pytest.mark.parametrize("ahead", ["2h", "900D"])
def test_a_result_waits_out_a_wrong_clock(live, ahead):
    stray = NEW[:2].assign(stamp=NEW["stamp"] + pd.Timedelta(ahead))
    live.step(stray[INPUTS], lab(NEW[:9]))
    assert set(live.step(NEW[:20][INPUTS]).status) == {"good"}
    assert (live.log_[-1]["kind"], live.log_[-1]["learnt"]) == ("live", 3)


@pytest.mark.parametrize("slip", [0, 1e6])
def test_a_result_that_has_waited_is_offered_only_once(live, slip):
    """Its delay ends among the rows of one step, and not at their end."""
    result = lab(NEW)[:1]
    live.step(None, result.assign(quality=result["quality"] + slip))
    with pytest.warns(DataWarning) if slip else nullcontext():
        live.step(NEW[:20][INPUTS])
    live.step(NEW[20:22][INPUTS])
    assert live.log_[-1]["learnt"] + live.log_[-1]["refused"] == 1


def test_a_row_hours_ahead_in_an_update_costs_the_next_update_no_history(live):
    other, stray = copy.deepcopy(live), NEW[:1].assign(stamp=NEW["stamp"] + pd.Timedelta("5h"))
    for model, first in (live, pd.concat([NEW[:30], stray])), (other, NEW[:30]):
        for table in first, NEW[30:60]:
            model.partial_fit(table[INPUTS], table["quality"])
    assert_same(lived(live, NEW[60:80], 20), lived(other, NEW[60:80], 20))


def test_a_row_years_ahead_in_an_update_is_named_and_changes_nothing(live):
    other, stray = copy.deepcopy(live), NEW[2:3].assign(stamp=pd.Timestamp("2031-01-01"))
    with pytest.warns(DataWarning, match="2031-01-01 00:00:00 in X lies far beyond"):
        live.partial_fit((both := pd.concat([NEW[:30], stray]))[INPUTS], both["quality"])
    other.partial_fit(NEW[:30][INPUTS], NEW[:30]["quality"])
    for model in live, other:
        model.partial_fit(NEW[30:60][INPUTS], NEW[30:60]["quality"])
    assert_same(lived(live, NEW[60:80], 20), lived(other, NEW[60:80], 20))


def test_after_a_long_stop_a_result_bears_out_the_clock(live):
    later = NEW[:80].assign(stamp=NEW["stamp"] + pd.Timedelta("90D"))
    assert "clock" in live.step(later[:20][INPUTS]).reason[-1]
    assert lived(live, later[20:], 20)["status"].iloc[-1] == "good"


def test_classes_are_answered_and_learnt():
    grades = historian(700).assign(quality=lambda t: np.where(t["quality"] > 0, "high", "low"))
    model = sensor(grades[:400], RELMClassifier(n_hidden=40, random_state=0))
    answer = model.step(grades[400:450][INPUTS], grades[400:450]["quality"])
    assert np.mean(answer.prediction == grades["quality"][400:450]) > 0.8
    assert np.isnan(answer.low).all() and model.log_[-1]["learnt"] == 50


@pytest.mark.filterwarnings("ignore::imrelm.DataWarning")
@pytest.mark.parametrize("first_target", [0.5, 9999.0])
def test_a_stream_from_few_rows_ends_as_good_as_a_fit(first_target):
    table = historian(500)
    table.loc[0, "quality"] = first_target
    model = SoftSensor(RELMRegressor(n_hidden=40, random_state=0), time="stamp")
    for rows in np.split(np.arange(400), [20, 21, 40, 100, 200, 390]):
        model.partial_fit(table.iloc[rows][INPUTS], table["quality"][rows])
    new, whole = (table[400:], table["quality"][400:]), sensor(table[1:400], lags="auto")
    assert model.lags_ == whole.lags_ and model.score(*new) > whole.score(*new) - 0.02


def test_weights_count_in_the_refit_that_ends_a_warm_up():
    stream = SoftSensor(RELMRegressor(n_hidden=5, random_state=0), "stamp", lags=7)
    stream.partial_fit(OLD[INPUTS], lab(OLD))
    stream.partial_fit(NEW[INPUTS], lab(NEW), np.full(len(lab(NEW)), 3.0))
    assert not stream._model.warming_up
    assert_allclose(stream._model.state.moments[0].weight, len(lab(OLD)) + 3 * len(lab(NEW)))


def test_a_row_without_its_history_is_not_predicted_in_silence():
    with pytest.warns(DataWarning, match="use step"):
        sensor(OLD).predict(NEW[:1])


def test_the_log_has_the_fit_and_the_latest_updates(live):
    shifted = NEW[:30].assign(quality=NEW["quality"] + 0.3)
    fit, update = live.partial_fit(shifted[INPUTS], shifted["quality"]).log_
    assert (fit["kind"], fit["learnt"], fit["first"]) == ("fit", 134, "2024-05-06 00:00:00")
    assert (update["learnt"], update["refused"], update["last"]) == (10, 0, "2024-05-06 07:09:00")
    assert -0.35 < update["bias"] < -0.1 and update["error"] >= -update["bias"]
    bare, (X, y) = RELMRegressor(n_hidden=5), np.hsplit(historian()[["heat", "quality"]].values, 2)
    bare.fit(X, y)
    for i in range(205):
        bare.partial_fit(X[i : i + 1], y[i : i + 1])
    assert len(bare.log_) == 200 and bare.log_[0]["kind"] == "fit"


def test_a_model_saved_only_to_predict_takes_results_as_inputs(fitted, tmp_path):
    imrelm.save(fitted, tmp_path / "m", updatable=False)
    with pytest.warns(DataWarning, match="only as inputs"):
        answers = lived(imrelm.load(tmp_path / "m"), NEW[:60], 20)
    assert_allclose(answers["prediction"], fitted.predict(NEW[:60], lab(NEW[:60])))
    assert answers["status"].iloc[-1] == "good"
