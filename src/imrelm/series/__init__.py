"""Soft sensors: regression on a plant's time series, with lagged inputs and delayed lab results.

`files` and `frames` read the input, with `lab` for the results and `checks` for likely mistakes.
`timeline` sorts each group's rows by time, and `plant` joins the results to them. `features`
derives the lags that `lags` selects, and `source` hands the rows to training. `timing` holds what a
model file keeps of all this. A live sensor adds its `history`, its `faults` and its `pool`.
"""
