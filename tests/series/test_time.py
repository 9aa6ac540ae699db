"""What a row may see of the others, however the export is ordered or broken."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plants import INPUTS, historian, sensor

from imrelm import DataWarning
from imrelm.data.cells import HOUR
from imrelm.series.features import run_starts, window_ends, window_means
from imrelm.series.timeline import Spool, monotonic_times
from imrelm.series.timing import spans

MINUTE = pd.Timedelta("1min")


@pytest.fixture(scope="module")
def model():
    return sensor(historian())


@pytest.fixture(scope="module")
def with_lab():
    table = historian(450, every=3)
    return sensor(table.assign(quality=table["quality"] + np.arange(450) / 150), lab_delay="10min")


def same(one, other):
    np.testing.assert_allclose(one, other, rtol=0, atol=1e-9)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 20), st.sampled_from([1, 2, 4]))
def test_windows_equal_a_literal_loop(seed, max_lag, per_octave):
    rng, ends = np.random.default_rng(seed), window_ends(max_lag, per_octave)
    times = np.cumsum(rng.choice([0, 0.7, 1, 1, 1, 1.3, 3, 12], 50))
    x = np.where(rng.random(50) < 0.2, np.nan, rng.normal(size=50))
    at = np.flatnonzero(rng.random(50) < 0.6)
    found = window_means(x[:, None], times, 1.01, at, run_starts(times, 10)[at], [ends])
    assert [age for near, far in spans(ends) for age in range(near, far + 1)] == [
        *range(1, max_lag + 1)
    ]
    for row, got in zip(at, found, strict=True):
        past = [
            i
            for i in range(row)
            if times[i + 1] > times[i] and np.diff(times[i : row + 1]).max() <= 10
        ]
        ages = np.round((times[row] - times[past]) / 1.01)
        inside = (x[past][(near <= ages) & (ages <= far)] for near, far in spans(ends))
        known = (values[~np.isnan(values)] for values in inside)
        means = pd.Series([x[row], *(own.mean() if len(own) else np.nan for own in known)])
        same(got, means.bfill().ffill())


def test_a_spool_on_disk_gives_rows_in_any_order(monkeypatch):
    monkeypatch.setattr("imrelm.series.timeline._MEMORY_BYTES", 1000)
    monkeypatch.setattr("imrelm.series.timeline._PAGE_BYTES", 200)
    rng, spool = np.random.default_rng(0), Spool(3)
    rows, wanted = rng.normal(size=(200, 3)), rng.integers(200, size=90)
    for part in np.array_split(rows, 3):
        spool.append(part)
        spool.take(np.array([0]))
    assert np.array_equal(spool.take(wanted), rows[wanted])


def test_no_later_row_changes_a_prediction(with_lab):
    table, other = historian(120, 3, seed=1), historian(120, 3, seed=2)
    mixed = pd.concat([table[:70], other[70:]])
    before, after = with_lab.predict(table), with_lab.predict(mixed)
    same(before[:70], after[:70])
    assert (before[70:] != after[70:]).all()


@pytest.mark.parametrize("apart", [False, True])
def test_a_result_counts_from_the_moment_it_arrives(with_lab, apart):
    def predicted(table):
        lab = table[["stamp", "quality"]].dropna() if apart else table["quality"]
        return with_lab.predict(table[INPUTS], lab)

    table = historian(120, 3, seed=1)
    changed = table.assign(quality=table["quality"] + (table.index == 60))
    assert np.flatnonzero(np.abs(predicted(table) - predicted(changed)) > 1e-9)[0] == 70


def test_without_a_delay_a_row_never_sees_its_own_result():
    table = historian(200)
    model, changed = (
        sensor(table, lab_delay=0),
        table.assign(quality=table["quality"] + (table.index == 60)),
    )
    assert np.flatnonzero(np.abs(model.predict(table) - model.predict(changed)) > 1e-9)[0] == 61


@pytest.mark.filterwarnings("ignore:No row has all the history")
def test_rows_one_at_a_time_equal_the_batch(with_lab):
    table = historian(150, 3, seed=1)
    table["stamp"] += pd.to_timedelta(np.random.default_rng(0).integers(-15, 15, 150), "s")
    table = table.drop(index=[*range(90, 110), 130, 131])
    lab, history = table[["stamp", "quality"]].dropna(), (with_lab.lags_ + 1) * MINUTE
    batch = with_lab.predict(table[INPUTS], lab)
    for row in range(3, len(table), 11):
        now = table["stamp"].iloc[row]
        recent = table.loc[table["stamp"].between(now - history, now), INPUTS]
        same(with_lab.predict(recent, lab[lab["stamp"] <= now - 10 * MINUTE])[-1], batch[row])


def test_blocks_equal_the_whole(with_lab, monkeypatch):
    table = historian(100, 3, seed=1).sample(frac=1, random_state=0)
    whole, short = with_lab.predict(table), with_lab.short_history(table)
    for module in "timeline", "plant":
        monkeypatch.setattr(f"imrelm.series.{module}.block_rows", lambda width: 11)
    same(with_lab.predict(table), whole)
    assert np.array_equal(with_lab.short_history(table), short)


@pytest.mark.parametrize("order", [np.arange(400)[::-1], np.random.default_rng(0).permutation(400)])
def test_the_order_of_an_export_does_not_matter(model, order):
    table = historian()
    same(sensor(table.iloc[order]).predict(table.iloc[order]), model.predict(table)[order])


def test_uneven_steps_go_by_time(model):
    table = historian(seed=1)
    kept = np.random.default_rng(0).random(400) > 0.3
    has_cause = kept & np.roll(kept, 5) & (table.index > 10)
    errors = model.predict(table[kept]) - table["quality"][kept]
    assert errors[has_cause[kept]].std() < 0.3 < errors.std()


def test_overlapping_exports_equal_a_clean_one(model):
    table = historian()
    overlapping = pd.concat([table[:200], table[140:]])  # By an hour, like a change of the clock.
    with pytest.warns(DataWarning, match="60 results that came twice"):
        same(sensor(overlapping).predict(overlapping), model.predict(table)[overlapping.index])


@pytest.mark.parametrize("step", [1, -1])
def test_an_hour_that_repeats_keeps_its_order(with_lab, step):
    table = historian(300, 3, seed=1, start="2024-10-26 23:00")[::step]
    local = table["stamp"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    expected = with_lab.predict(table)
    same(with_lab.predict(table.assign(stamp=local.dt.tz_localize(None))), expected)
    with pytest.warns(DataWarning, match="time zone"):
        same(with_lab.predict(table.assign(stamp=local)), expected)


def test_no_window_spans_a_shutdown():
    model, table = sensor(historian(), lags=31), historian(160, seed=1)
    table = table.drop(index=range(60, 75))
    same(model.predict(table)[60:], model.predict(table[60:]))
    short = [*range(31), *range(60, 91)]
    assert np.flatnonzero(model.short_history(table)).tolist() == short


def test_a_stale_result_is_not_used(with_lab):
    table = historian(200, 3, seed=1)
    table.loc[100:, "quality"] = np.nan
    unknown = with_lab.predict(table[INPUTS], np.full(200, np.nan))
    same(with_lab.predict(table)[150:], unknown[150:])
    assert with_lab.short_history(table)[150:].all() and not with_lab.short_history(table)[99]


def test_a_lab_is_joined_to_the_row_before_each_sample():
    table = historian(600, every=4)
    lab = table[["stamp", "quality"]].dropna()[::-1]
    lab["stamp"] += pd.Timedelta("50s")  # Nearer to the next row.
    column = sensor(table)
    joined = sensor(table).fit(table[INPUTS], lab)
    same(joined.predict(table), column.predict(table))


@pytest.mark.parametrize(("minutes", "late"), [(10, 1), (5, 3), (5, 7), (20, 1)])
def test_a_row_out_of_place_is_no_change_of_the_clock(minutes, late):
    order = np.insert(np.delete(np.arange(50), 20), 20 + late, 20)
    stamps = order * minutes * HOUR / 60
    times, clock = monotonic_times(stamps, lambda *_: False)
    assert np.array_equal(times, stamps) and not len(clock.changes)


def test_different_rows_may_share_a_stamp_and_a_result():
    table = historian(200)
    table = table.assign(stamp=table["stamp"].dt.floor("10min"), quality=table["quality"].round())
    assert sensor(table, lags=0)._model.rows == 200


def test_rows_after_a_long_stretch_without_readings_lack_history(model, monkeypatch):
    monkeypatch.setattr("imrelm.series.timeline.block_rows", lambda width: 4)
    table = historian(100, seed=1)
    table.loc[[*range(20, 25), *range(40, 60)], ["flow", "heat"]] = np.nan
    assert np.flatnonzero(model.short_history(table)).tolist() == [*range(7), *range(50, 67)]


def test_a_coarser_export_than_in_training_is_warned_of(model):
    with pytest.warns(DataWarning, match="5 min apart, but those of training were 1 min apart"):
        model.predict(historian()[::5])


def test_an_export_with_a_row_for_each_tag_is_warned_of():
    table = historian(100)
    with pytest.warns(DataWarning, match="a row for each tag"):
        sensor(table.melt(["stamp", "quality"]))


@pytest.mark.filterwarnings("ignore::imrelm.DataWarning")
@pytest.mark.parametrize("start", [0, 500])
def test_no_result_is_doubled_after_a_change_of_the_clock(start):
    table = historian(600, 7, start="2024-10-26 19:00")
    local = table["stamp"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    table["stamp"] = local.dt.tz_localize(None)
    lab = table[["stamp", "quality"]].dropna()
    model = sensor(table[:500], lab_delay="10min")
    plant = model._plant(table[INPUTS][start:], lab, continues=True)
    assert sorted(plant.results.y[:, 0]) == sorted(lab["quality"])
