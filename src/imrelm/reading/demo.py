"""The data sets that come with scikit-learn, as tables."""

import numpy as np

from imrelm.errors import InputError
from imrelm.reading.held import HeldTable
from imrelm.reading.options import ReadOptions

_SETS = ("breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine")


class DemoTable(HeldTable):
    """demo:NAME is a whole set, demo:NAME:test every fourth row and demo:NAME:train the rest."""

    def __init__(self, data: str) -> None:
        super().__init__(data, ReadOptions())
        name, _, part = data.removeprefix("demo:").partition(":")
        if name not in _SETS or part not in ("", "train", "test"):
            raise InputError(
                f"There is no {data}. The demos are {', '.join(_SETS)}, each also with :train or "
                ":test after its name."
            )
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{name}")()
        y = bunch.target
        self.targets = list(bunch.target_names) if y.ndim == 2 else ["target"]
        if y.ndim == 1 and "target_names" in bunch:
            y = np.array([str(label) for label in bunch.target_names], dtype=object)[y]
        self.names = (*map(str, bunch.feature_names), *self.targets)
        lines = np.arange(1, len(y) + 1)
        self.lines = lines[(lines % 4 == 0) == (part == "test")] if part else lines
        columns = (column[self.lines - 1] for column in (*bunch.data.T, *y.reshape(len(y), -1).T))
        self.columns = dict(zip(self.names, columns, strict=True))
