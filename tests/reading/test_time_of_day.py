"""A time of day is an input, in seconds, but never a series' whole time."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from imrelm import RELMRegressor, SoftSensor
from imrelm.errors import InputError

from .reading import open_text, read

STAMPS = pd.Series(pd.date_range("2024-01-01", periods=200, freq="17min"))
TABLE = pd.DataFrame({"day": STAMPS.dt.normalize(), "clock": STAMPS.dt.time})
Y = np.sin((STAMPS - TABLE["day"]).dt.total_seconds() / 2e4).rename("y")


def test_it_is_learnt_alike_from_a_frame_and_from_files(imrelm):
    assert RELMRegressor(n_hidden=30, random_state=0).fit(TABLE[["clock"]], Y).score(TABLE, Y) > 0.9
    table = TABLE[["clock"]].assign(y=Y)
    table.to_parquet("a.parquet")
    table.to_csv("a.csv", index=False)
    table.to_excel("a.xlsx", index=False)
    assert imrelm("fit a.parquet --target y --method relm --n-hidden 30").status == 0
    duckdb.sql(
        "COPY (SELECT (clock::TIME || '+00')::TIMETZ AS clock, y FROM 'a.parquet') TO 'utc.parquet'"
    )
    for name in "a.parquet", "utc.parquet", "a.csv", "a.xlsx":
        assert imrelm(f"evaluate a.imrelm {name} --json").json["r2"] > 0.9


def test_it_is_not_mixed_with_plain_numbers_nor_taken_for_a_gap_code(tmp_path):
    table = open_text(tmp_path, "a,b\n06:30:00,0\n00:00:00,1\n", na=["00:00:00"])
    assert read(table) == {"a": [23400, None], "b": [0, 1]}
    with pytest.raises(InputError, match=r"'6\.5' has no colon"):
        read(open_text(tmp_path, "a,b\n06:30:00,0\n6.5,1\n"))


@pytest.mark.parametrize(
    ("time", "why"), [("day", "has only the day"), ("clock", "needs its date")]
)
def test_a_sensor_refuses_either_half_of_a_stamp(time, why):
    with pytest.raises(InputError, match=why):
        SoftSensor(RELMRegressor(n_hidden=5), time=time, lags=1).fit(TABLE.assign(x=Y), Y)
