"""The accuracy of the paper's method."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import main, race
from benchmarks.peers import tuned_hpelm
from benchmarks.suite import Split, averaged, halves, ratio, suite_names, summarise
from imrelm import IMRELMClassifier, IMRELMRegressor, RELMClassifier, RELMRegressor

KINDS = {"relm": (RELMRegressor, RELMClassifier), "imrelm": (IMRELMRegressor, IMRELMClassifier)}


def depth(folder: Path) -> None:
    """error at the chosen depth over one layer's, at 100 nodes"""

    def measure(split: Split, seed: int) -> dict[str, float]:
        model = IMRELMClassifier(n_hidden=100, random_state=seed).fit(split.X, split.y)
        errors = [split.error(predicted) for predicted in model.staged_predict(split.X_test)]
        return {"one layer": errors[0], "grown": errors[-1], "depth": model.n_layers_}

    table = averaged(folder, ["vowel", "satimage", "pendigits", "segment"], measure)
    print(table.round(4))
    print(summarise(table["grown"] / table["one layer"]))


def accuracy(folder: Path) -> None:
    """defaults beside tuned hpelm, and beside the depth that is best on the test rows"""

    def measure(split: Split, seed: int) -> dict[str, float]:
        kind = IMRELMClassifier if split.classification else IMRELMRegressor
        chosen = kind(random_state=seed).fit(split.X, split.y).n_layers_
        deep = kind(n_layers=10, random_state=seed).fit(split.X, split.y)
        errors = [split.error(predicted) for predicted in deep.staged_predict(split.X_test)]
        ours = {"relm": errors[0], "imrelm": errors[chosen - 1], "best depth": min(errors)}
        return ours | {"depth": chosen, "hpelm": split.error(tuned_hpelm(split))}

    table = averaged(folder, suite_names(folder), measure)
    print(table.round(4))
    for peer in "hpelm", "relm", "best depth":
        print(f"imrelm over {peer}:", summarise(ratio(table, "imrelm", peer)))
    if (recorded := folder / "peers.csv").exists():
        table["recorded"] = pd.read_csv(recorded, index_col="name")["hpelm"]
        print("imrelm over the hpelm in peers.csv:", summarise(ratio(table, "imrelm", "recorded")))


def width(folder: Path) -> None:
    """n_hidden="auto" over 1000 nodes: error and prediction time"""

    def measure(split: Split, seed: int) -> dict[str, float]:
        found = {}
        for name, kinds in KINDS.items():
            auto, wide = (
                kinds[split.classification](n_hidden=nodes, random_state=seed).fit(split.X, split.y)
                for nodes in ("auto", 1000)
            )
            calls = [partial(model.predict, split.X_test) for model in (auto, wide)]
            found |= {f"{name} nodes": auto.coefs_[0].shape[1]}
            for key, call, seconds in zip((f"{name} auto", name), calls, race(*calls), strict=True):
                found |= {key: split.error(call()), f"{key} s": seconds}
        return found

    table = averaged(folder, suite_names(folder), measure)
    print(table.round(4).to_string())
    for name, (half, part) in itertools.product(KINDS, halves(table).items()):
        time = part[f"{name} auto s"].sum() / part[f"{name} s"].sum()
        print(f"{name}, {half}: {summarise(ratio(part, f'{name} auto', name))}, time {time:.2f}")


def noise(_: Path) -> None:
    """depth kept on 200 rows with random labels, for 10 seeds"""
    depths = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 10)), rng.integers(2, size=200)
        depths.append(IMRELMClassifier(random_state=seed).fit(X, y).n_layers_)
    print(depths)


if __name__ == "__main__":
    main(depth, accuracy, width, noise, needs_data=True)
