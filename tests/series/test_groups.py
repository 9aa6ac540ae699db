"""Each line or batch of a table is a series of its own."""

import copy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plants import historian, sensor

import imrelm
from imrelm import DataWarning, GuidedELMRegressor, RELMRegressor, SoftSensor

X, LAB = ["stamp", "unit", "flow", "heat"], ["stamp", "unit", "quality"]


def lines(rows=300):
    """Two lines that take turns, 7 s apart."""
    one, other = (historian(rows, every=3, seed=seed) for seed in (0, 1))
    other = other.assign(stamp=other["stamp"] + pd.Timedelta("7s"), quality=other["quality"] + 1)
    both = pd.concat([one.assign(unit="A"), other.assign(unit="B")])
    return both.sort_values("stamp", ignore_index=True)


def batches(numbers=range(15), rows=40):
    """Numbered batches, whose clocks restart."""
    each = (historian(rows, 3, seed=n).assign(stamp=np.arange(rows), unit=n) for n in numbers)
    return pd.concat(each, ignore_index=True)


TABLES = {"lines": lines(), "batches": batches()}
both = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


def grouped(table, estimator=None, **options):
    return sensor(table, estimator, group="unit", **options)


@both
@pytest.mark.parametrize("options", [{}, {"lab_delay": 2}, {"time": None}], ids=str)
def test_a_group_has_the_same_features_among_others_as_alone(table, options, monkeypatch):
    monkeypatch.setattr("imrelm.series.timeline.block_rows", lambda width: 50)
    table = table.drop(columns="stamp") if "time" in options else table
    model = grouped(table, **options)
    features, short = model.encode(table), model.short_history(table)
    for _, own in table.groupby("unit"):
        assert_array_equal(features[own.index], model.encode(own))
        assert short[own.index[:7]].all() and not short[own.index[-1]]
    assert model.score(table, table["quality"]) > 0.8


def test_one_group_is_the_series_without_groups():
    table = historian(300, every=3)
    named = table.assign(unit="A")
    expected = sensor(table, lab_delay=2).predict(table)
    assert_allclose(grouped(named, lab_delay=2).predict(named), expected, atol=1e-9)


@both
def test_a_lab_s_table_is_joined_within_the_group_in_any_order(table):
    expected, lab = grouped(table, lab_delay=2), table[LAB].dropna().sample(frac=1, random_state=0)
    lab["unit"] = lab["unit"].map(
        lambda name: name.lower() if isinstance(name, str) else 1.0 * name
    )
    model = SoftSensor(**expected.get_params(deep=False)).fit(table[X], lab)
    assert_allclose(model.predict(table[X], lab), expected.predict(table), atol=1e-9)
    with pytest.raises(ValueError, match="y needs a column 'unit'"):
        model.predict(table[X], lab.drop(columns="unit"))


@both
@pytest.mark.parametrize("delay", [None, 4])
def test_steps_of_any_size_reach_the_predictions_of_partial_fit(table, delay, tmp_path):
    fitted, new, last = grouped(table[:400], lab_delay=delay), table[400:550], table[550:]
    updated = copy.deepcopy(fitted).partial_fit(new[X], new[LAB].dropna())
    expected, said, ends = updated.step(last[X]), [], []
    for size in 150, 7:
        live, parts = copy.deepcopy(fitted), [new[i : i + size] for i in range(0, 150, size)]
        said.append(np.hstack([live.step(p[X], p[LAB].dropna()).prediction for p in parts]))
        imrelm.save(live, tmp_path / "model")
        answer = imrelm.load(tmp_path / "model").step(last[X])
        assert_allclose(answer.prediction, expected.prediction, atol=1e-8)
        ends.append(answer.high)  # Those of partial_fit rest on errors made a batch ahead.
    assert_allclose(*said, atol=1e-8)
    assert_allclose(*ends, atol=1e-8)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_run_goes_on_from_its_file_as_if_it_had_not_stopped(start, tmp_path):
    """It is saved with results that wait, and just after one line's clock has jumped."""
    table = TABLES["lines"]
    live = SoftSensor(RELMRegressor(n_hidden=20, random_state=0), "stamp", 7, 2, "unit", "heat")
    getattr(live, start)(table[X][:400], table["quality"][:400])
    live.step(table[X][400:440], table[LAB][400:460].dropna())
    live.step(table[X][440:441].assign(stamp=pd.Timestamp("2030-01-01")))
    assert live._series.waiting and live._series.groups["a"].jump
    imrelm.save(live, tmp_path / "saved")
    imrelm.save(loaded := imrelm.load(tmp_path / "saved"), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "saved").read_bytes()
    new, results = table[X][440:490], table[LAB][460:490].dropna()
    one, other = (pd.DataFrame(vars(own.step(new, results))) for own in (live, loaded))
    pd.testing.assert_frame_equal(one, other, rtol=1e-8)


@both
def test_before_any_result_a_step_is_a_prediction(table):
    model = grouped(table[:420])
    assert_allclose(model.step(table[420:][X]).prediction, model.predict(table)[420:], atol=1e-9)


def test_a_result_waits_for_the_rows_of_its_own_group():
    table = TABLES["batches"]
    model, new = grouped(table[:560]), table[560:]
    model.step(None, new[LAB].dropna())
    assert len(model.log_) == 1
    model.step(new[X])
    assert model.log_[-1]["learnt"] == new["quality"].count()


def test_what_is_learnt_is_known_by_group_and_the_history_is_bounded(monkeypatch, tmp_path):
    for module in "timing", "pool":
        monkeypatch.setattr(f"imrelm.series.{module}.MOST_GROUPS", 3)
    model, sizes = grouped(batches(range(40))), []
    for numbers in range(40, 46), range(46, 52):
        new = batches(numbers)
        assert model.partial_fit(new, new["quality"]).log_[-1]["learnt"] == 6 * 14
        imrelm.save(model, tmp_path / "model")
        kept = np.load(tmp_path / "model")
        sizes.append(len(kept.files))
    assert sizes[1] <= sizes[0] + 2
    with pytest.warns(DataWarning, match="Skipped 28 rows"):
        model.partial_fit(again := batches([0, 51]), again["quality"])


def test_a_bias_and_a_stuck_tag_stay_on_their_line():
    table = lines(500)
    model, new = grouped(table[:400]), table[400:].copy()
    on_b = (new["unit"] == "B").to_numpy()
    new["quality"] += np.where(on_b, 0.5, -0.5)
    errors = model.step(new[X], new[LAB].dropna()).prediction - new["quality"]
    assert errors[-200:].groupby(new["unit"]).mean().abs().max() < 0.1

    new.loc[on_b, "heat"] = 0.1
    reasons = grouped(table[:400]).step(new[X]).reason
    assert reasons[on_b][-1] == "'heat' is stuck" and not any("stuck" in r for r in reasons[~on_b])


def test_a_tag_that_one_line_lacks_is_no_fault():
    table = TABLES["lines"].assign(extra=lambda t: (t["heat"] ** 2).where(t["unit"] == "A"))
    assert "bad" not in grouped(table[:500]).step(table[500:]).status


def test_values_are_held_within_their_group():
    full = TABLES["lines"].assign(aim=lambda t: t.index // 50 + 20.0 * (t["unit"] == "B"))
    logged = full.assign(aim=full["aim"].where(full.groupby("unit")["aim"].diff() != 0))
    one, other = grouped(full[:520]), grouped(logged[:520][::-1], hold="aim")
    assert_allclose(other.predict(logged[520:]), one.predict(full[520:]), atol=1e-9)
    assert_allclose(other.step(logged[520:]).prediction, one.step(full[520:]).prediction, atol=1e-9)


def test_a_line_s_name_is_an_input_and_a_batch_s_is_not():
    for kind, width in ("lines", 4), ("batches", 2):
        assert grouped(TABLES[kind], lags=0).encode(TABLES[kind]).shape[1] == width
    model, new = grouped(TABLES["batches"]), batches([99])
    assert model.score(new, new["quality"]) > 0.8
    with pytest.raises(ValueError, match="unit"):
        model.predict(new.drop(columns="unit"))
    new = historian(30, start="2024-06-01").assign(unit="C")
    assert np.isfinite(grouped(TABLES["lines"]).step(new).prediction).all()


@pytest.mark.parametrize("kind", [RELMRegressor, GuidedELMRegressor])
def test_validation_does_not_reward_knowing_a_batch(kind):
    """Each batch has a level of its own, which its recipe gives away but does not explain."""
    rng, table = np.random.default_rng(0), batches(range(12), rows=60)
    level = np.repeat(rng.choice([-1.0, 1.0], 12), 60)
    table[["flow", "heat"]] = np.repeat(rng.normal(size=(12, 2)), 60, axis=0)
    table["quality"] = (level + 0.01 * rng.normal(size=720)) + 0 * table["quality"]
    model = grouped(table.sort_values(["stamp", "unit"]), kind(random_state=0), lags=0)
    assert model.history_[model.n_layers_ - 1]["error"] > 0.7


def test_a_stream_of_batches_starts_from_the_first():
    model = SoftSensor(RELMRegressor(n_hidden=40, random_state=0), "stamp", 7, group="unit")
    for number in range(8):
        model.partial_fit(new := batches([number], 90), new["quality"])
    new = batches([99], 90)
    assert model.score(new, new["quality"]) > 0.8


def test_a_row_needs_its_group():
    table = TABLES["lines"].assign(unit=lambda t: t["unit"].where(t.index != 501))
    with pytest.raises(ValueError, match="row 501 needs a group in 'unit'"):
        grouped(table)
    answer = grouped(table[:500]).step(table[500:504])
    assert list(answer.reason) == ["", "its group is missing", "", ""]


@both
def test_without_the_argument_one_warning_names_it(table):
    with pytest.warns(DataWarning, match="group='unit'") as caught:
        sensor(table)
    assert len(caught) == 1


def test_a_column_that_only_cycles_is_no_group():
    table = historian(300).assign(stamp=pd.bdate_range("2024-01-01", periods=300))
    assert sensor(table.assign(day=table["stamp"].dt.day_name(), turn=table.index % 3)).lags_ == 7


def test_an_index_of_group_and_time():
    table = TABLES["lines"]
    indexed = table.set_index(["unit", "stamp"])[::-1]
    model, lab = grouped(indexed, time=None), indexed["quality"].dropna()
    expected = grouped(table).score(table, table["quality"])
    assert model.score(indexed, lab) == model.score(table, table["quality"])
    assert model.score(indexed, lab) == pytest.approx(expected, abs=0.05)
    with pytest.warns(DataWarning, match="group='unit'"):
        sensor(indexed, time=None)


def test_onnx_takes_batches_and_refuses_lines(tmp_path):
    table = TABLES["batches"]
    imrelm.to_onnx(model := grouped(table), path := tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(path)
    kind = np.float32 if "float" in session.get_inputs()[0].type else float
    found = session.run(None, {"X": table[["flow", "heat"]].to_numpy(kind)[None, -8:]})[0]
    assert_allclose(found.ravel(), model.predict(table)[-1:], atol=1e-4)
    with pytest.raises(ValueError, match="only numbers, unlike 'unit'"):
        imrelm.to_onnx(grouped(TABLES["lines"]), path)
