"""Soft sensors: regression on a plant's time series, with lagged inputs and delayed lab results.

`files` and `frames` read the input, with `lab` for the results, and `checks` and `layouts` for
likely mistakes. `clock`, `timeline` and `plant` sort the rows and join the results to them, within
`groups`, and `holding` fills the columns that are logged on change. `windows` computes the lag
features, and `lags` selects them. `source` hands the rows to training, and `timing` holds what a
model file keeps of all this.
"""
