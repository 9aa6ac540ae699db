"""Whether a soft sensor's stack should be weighed on all forward folds.

python -m benchmarks.stacking FOLDER    # with debutanizer.csv.gz and sru.csv.gz
"""

import warnings
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks.harness import in_parallel, main
from benchmarks.plant import Case, cases, simulated_case
from benchmarks.suite import summarise
from imrelm import DataWarning, GuidedELMRegressor
from imrelm.methods.guided.method import GuidedMethod
from imrelm.training.method import Method


def pooling(folder: Path) -> None:
    """soft sensors' test RMSE with stacking on all forward folds, over that on the last alone"""

    def measure(case: Case, seed: int) -> float:
        errors = []
        for pooled in GuidedMethod.pooled, Method.pooled:
            with patch.object(GuidedMethod, "pooled", pooled):
                sensor = case.fitted(GuidedELMRegressor(random_state=seed))
                errors.append(case.error(sensor.predict(case.X, case.y if case.delay else None)))
        return errors[0] / errors[1]

    runs = [
        (case, seed)
        for seed in range(3)
        for case in (*cases(folder), simulated_case(2 * seed), simulated_case(2 * seed + 1))
    ]
    names = [(case.name, seed) for case, seed in runs]
    ratios = pd.Series(dict(zip(names, in_parallel(measure, runs), strict=True)))
    print(ratios.unstack().round(3).to_string(), summarise(ratios), sep="\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    main(pooling, needs_data=True)
