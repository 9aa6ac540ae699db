"""A frame's times may be in its index, in any of pandas' types, or in several columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plants import historian, sensor

from imrelm import DataWarning

DAYS = pd.date_range("2024-01-01", periods=200)
TABLE = historian(200).assign(stamp=DAYS)
ZONED = DAYS.tz_localize("UTC").tz_convert("Europe/Berlin")
INDEXES = {
    "dates": pd.Index(DAYS.date),
    "two offsets": pd.Index([pd.Timestamp(day.isoformat()) for day in ZONED], dtype=object),
    "text with offsets": pd.Index([day.isoformat() for day in ZONED]),
    "text": DAYS.strftime("%Y-%m-%d"),
    "periods": DAYS.to_period("D"),
    "durations": DAYS - DAYS[0],
    "categories": pd.CategoricalIndex(DAYS),
    "arrow": DAYS.astype("timestamp[ms][pyarrow]"),
    "arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "levels": pd.MultiIndex.from_product([["plant"], DAYS]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_newest_first_index_is_the_time(index):
    table = TABLE.drop(columns="stamp").set_axis(index)[::-1]
    model = sensor(table, time=None)
    assert_allclose(model.predict(table)[::-1], sensor(TABLE).predict(TABLE), atol=1e-9)
    assert model.score(table, table["quality"][::2]) > 0.8


def test_an_index_of_names_is_no_time():
    table = TABLE.drop(columns="stamp")
    named = table.set_axis([f"sample {200 - i}" for i in range(200)])
    assert_allclose(
        sensor(named, time=None).predict(named), sensor(table, time=None).predict(table)
    )


@pytest.mark.parametrize("dated", [True, False])
def test_a_clock_beside_each_tag_is_named(dated):
    table = historian(200) if dated else historian(200).assign(stamp=np.arange(200.0))
    first = table["stamp"][0]
    with pytest.warns(DataWarning, match=r"'stamp\.1' run at another rate than 'stamp'"):
        sensor(table.assign(**{"stamp.1": first + 5 * (table["stamp"] - first)}))


def test_another_date_that_keeps_pace_is_no_clock():
    assert sensor(TABLE.assign(due=DAYS + pd.Timedelta(days=30))).lags_ == 7
