"""Holding out whole groups tunes a model for new ones, so an input that names them is warned of."""

import numpy as np
import pandas as pd
import pytest
from samples import small

from imrelm import DataWarning, RELMRegressor

GROUP = np.arange(100) % 20
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=100), "size": RNG.normal(size=20)[GROUP]})


@pytest.mark.parametrize("customer", [[f"c{own}" for own in GROUP], 100 + GROUP])
def test_an_input_that_names_the_group_is_warned_of(customer):
    with pytest.warns(DataWarning, match="'customer' names the group"):
        small(RELMRegressor).fit(TABLE.assign(customer=customer), TABLE.a, groups=GROUP)


@pytest.mark.filterwarnings("error")
def test_a_property_of_the_groups_is_not():
    table = TABLE.assign(region=[f"r{own % 4}" for own in GROUP])
    assert small(RELMRegressor).fit(table, TABLE.a, groups=GROUP).score(table, TABLE.a) > 0.5
