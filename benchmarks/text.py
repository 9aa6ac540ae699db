"""Guided models on tables with free text, beside CatBoost and a linear model on TF-IDF."""

import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import in_parallel, main
from benchmarks.learners import LEARNERS, errors, for_peers
from benchmarks.suite import Split, catalogue, load_raw
from imrelm import DataWarning


def load_text(folder: Path, name: str, seed: int) -> tuple[Split, list[str]]:
    """Split as the raw suite does, but leave the columns of text undeclared."""
    split, texts = load_raw(folder, name, seed), catalogue(folder).loc[name, "text"].split(";")
    kinds = dict.fromkeys(texts, object)
    return replace(split, X=split.X.astype(kinds), X_test=split.X_test.astype(kinds)), texts


def linear(split: Split, X: pd.DataFrame, texts: list[str]) -> Any:
    """Words and pairs, one-hots and scaled numbers, with a penalty from cross-validation."""
    columns = make_column_transformer(
        *((TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), t) for t in texts),
        (OneHotEncoder(handle_unknown="ignore"), list(X.select_dtypes("category"))),
        (make_pipeline(SimpleImputer(), StandardScaler()), list(X.select_dtypes("number"))),
    )
    if split.classification:
        grid = {"C": [0.3, 1, 3, 10, 30]}
        search = GridSearchCV(LogisticRegression(solver="liblinear"), grid, scoring="roc_auc")
    else:
        search = GridSearchCV(Ridge(), {"alpha": [0.1, 0.3, 1, 3, 10]})
    return make_pipeline(columns, search)


def words(split: Split, X: pd.DataFrame, texts: list[str]) -> Any:
    """The same on the text alone, as one penalty may not suit the other columns too."""
    return linear(split, X[texts], texts)


def catboost(split: Split, X: pd.DataFrame, texts: list[str]) -> Any:
    columns = {"cat_features": list(X.select_dtypes("category")), "text_features": texts}
    quiet = {"verbose": False, "allow_writing_files": False}
    kind = LEARNERS["catboost"][split.classification]
    return kind(random_state=0, thread_count=1, **quiet, **columns)


def guided(split: Split, X: pd.DataFrame, texts: list[str]) -> Any:
    return LEARNERS["guided"][split.classification](random_state=0)


def measure(learner: Callable, split: Split, texts: list[str]) -> dict[str, float]:
    X, X_test = split.X, split.X_test
    if learner is not guided:
        X, X_test = (for_peers(part).fillna(dict.fromkeys(texts, "")) for part in (X, X_test))
    started = time.process_time()
    model = learner(split, X, texts).fit(X, split.y)
    seconds, name = time.process_time() - started, learner.__name__
    return {name: errors(split, model, X_test)[""], f"{name} s": seconds}


def accuracy(folder: Path) -> None:
    """errors and CPU seconds with seed 0. Only the peers are told which columns are text"""
    found: dict[str, dict[str, float]] = {name: {} for name in catalogue(folder).index}
    for learner in guided, linear, words, catboost:
        runs = in_parallel(measure, ((learner, *load_text(folder, name, 0)) for name in found))
        for row, run in zip(found.values(), runs, strict=True):
            row |= run
    table = pd.DataFrame(found).T
    table["ratio"] = table["guided"] / table[["linear", "words", "catboost"]].min(axis=1)
    print(table.assign(time=table["guided s"] / table["catboost s"]).round(4).to_string())


def peak_memory(*command: Any) -> float:
    """A process starts with its parent's peak, so a small one starts the command."""
    code = "import sys, benchmarks.harness as h; print(h.run_process(sys.argv[1:])[1])"
    return float(subprocess.check_output([sys.executable, "-c", code, *command]))


def memory(folder: Path) -> None:
    """the peak memory of `imrelm fit` on each table, and on ten times its rows"""
    rng = np.random.default_rng(0)
    for name, entry in catalogue(folder).iterrows():
        frame, peaks = pd.read_csv(folder / f"{name}.csv.gz"), []
        # Each further copy has its words shuffled, so that it brings new texts and new pairs.
        copies = [frame, *(frame.copy() for _ in range(9))]
        for copy in copies[1:]:
            for column in entry["text"].split(";"):
                copy[column] = copy[column].map(
                    lambda text: " ".join(rng.permutation(text.split())), na_action="ignore"
                )
        with TemporaryDirectory() as place:
            for count in 1, 10:
                pd.concat(copies[:count]).to_csv(data := Path(place, "data.csv"), index=False)
                flags = "--target", entry["target"], "--task", entry["task"], "--method", "guided"
                command = sys.executable, "-m", "imrelm", "fit", data, *flags
                peaks.append(peak_memory(*command, "--out", Path(place, "model.imrelm")))
        print(f"{name}: {peaks[0]:.0f} and {peaks[1]:.0f} MiB, ratio {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)  # Test rows hold unseen categories.
    main(accuracy, memory, needs_data=True)
