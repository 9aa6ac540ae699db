"""A simulated plant, for the tests of soft sensors."""

import numpy as np
import pandas as pd

from imrelm import RELMRegressor, SoftSensor

INPUTS = ["stamp", "flow", "heat"]


def historian(rows=400, every=1, dead=5, seed=0, start="2024-05-06"):
    """The quality follows the flow after a dead time, and is known once in `every` minutes."""
    rng = np.random.default_rng(seed)
    flow, heat = rng.normal(size=(2, rows + dead)).round(4)
    quality = (flow[:rows] + 0.5 * heat[dead:] + 0.05 * rng.normal(size=rows)).round(4)
    return pd.DataFrame(
        {
            "stamp": pd.date_range(start, periods=rows, freq="min"),
            "flow": flow[dead:],
            "heat": heat[dead:],
            "quality": np.where(np.arange(rows) % every, np.nan, quality),
        }
    )


def sensor(table, estimator=None, **options):
    estimator = estimator or RELMRegressor(n_hidden=40, random_state=0)
    model = SoftSensor(estimator, **{"time": "stamp", "lags": 7} | options)
    return model.fit(table.drop(columns="quality"), table["quality"])
