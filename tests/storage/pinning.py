"""Pins a release: writes small model files with what each gave before and after an update.

    PYTHONPATH=tests python -m storage.pinning tests/storage/formats/version-N.zip

It uses only public names. Add a model here for each new record.
"""

import contextlib
import io
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from plants import INPUTS, historian, sensor
from samples import plant
from sklearn.base import is_classifier

import imrelm
from imrelm.cli import app

TRUST = "--check --explain"


def command(words):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as out:
        app(words.split(), standalone_mode=False)
        out.seek(0)
        return out.read()


def answers(name, targets, data="new.csv", flags="", live=False):
    """Return what a model in this folder gives for `data`, before and after it learns that."""
    model = imrelm.load(name)
    extra = "--proba" if is_classifier(model) else "--interval 0.8"

    def predicted():
        text = command(f"predict {name} {data} {extra} {flags}")
        return pd.read_csv(io.StringIO(text), keep_default_na=False).to_dict("list")

    found = {"predictions": predicted()}
    if data == "new.csv":
        table = pd.read_csv(data)
        found["stages"] = [stage.tolist() for stage in model.staged_predict(table)]
        found["scores"] = getattr(model, "decision_function", model.predict)(table).tolist()
    if live:
        table = pd.read_csv(data, parse_dates=["stamp"])
        answer = model.step(table.drop(columns=targets), table[targets])
        found["steps"] = {key: values.tolist() for key, values in vars(answer).items()}
    if json.loads(command(f"inspect {name} --json"))["updatable"]:
        if data == "new.csv":
            model.partial_fit(table, table[targets])
            found["scores updated"] = getattr(model, "decision_function", model.predict)(
                table
            ).tolist()
        command(f"update {name} {data}")
        found["predictions updated"] = predicted()
    return found


def write_models():
    """Write the files here. Return each model's name, with the arguments of `answers`."""
    table = plant(330).drop(columns="batch")
    boxed = (table.temperature > 80) & (table.flow > 4000)
    remarks = table[["line", "grade"]].itertuples()
    table = table.assign(
        hot=table.temperature > 80,
        boxed=boxed,
        tonnes=1 + table.index % 3,
        tank=[f"T{i % 110}" for i in table.index],
        note=[f"crew {i} found the {line} pump {grade} again" for i, line, grade in remarks],
        shut=0.0,
        sharp=(3 * boxed + np.sin(table.temperature / 2) + 0.3 * table["yield"]).round(3),
    )
    old, new = table[:320], table[320:]
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    bare = ["temperature", "flow", "line", "day", "yield", "tonnes"]
    style = {"index": False, "header": False, "na_rep": "-999", "date_format": "%d/%m/%Y"}
    old[bare].to_csv("bare_old.csv", **style)
    new[bare].to_csv("bare_new.csv", **style)
    X, cases = old[["temperature", "flow", "line", "cleaned", "day"]], {}

    def pin(name, kind, targets, rows=320, young=False, updatable=True, X=X, flags="", **options):
        model = kind(**{"n_hidden": 8, "random_state": 0} | options)
        (model.partial_fit if young else model.fit)(X[:rows], old[targets][:rows])
        imrelm.save(model, name, updatable=updatable)
        cases[name] = [targets, "new.csv", flags]

    labels, both = ["hot", "boxed"], ["yield", "sharp"]
    guided = {"n_hidden": 16, "n_layers": 4}
    pin("guided quantity", imrelm.GuidedELMRegressor, "sharp", flags=TRUST, **guided)
    pin("guided window", imrelm.GuidedELMRegressor, both, window=200, **guided)
    pin("guided classes", imrelm.GuidedELMClassifier, "grade", class_weight="balanced", **guided)
    pin("guided labels", imrelm.GuidedELMClassifier, labels, dtype="float32", **guided)
    pin("guided few rows", imrelm.GuidedELMRegressor, "yield", rows=30, **guided)
    pin("guided served", imrelm.GuidedELMRegressor, "sharp", updatable=False, **guided)
    pin(
        "guided counts",
        imrelm.GuidedELMRegressor,
        "tonnes",
        X=old[["flow", "tank"]],
        loss="poisson",
        n_layers=2,
    )
    pin("guided amounts", imrelm.GuidedELMRegressor, "yield", rows=30, loss="gamma", n_layers=2)
    pin(
        "guided text",
        imrelm.GuidedELMRegressor,
        "yield",
        X=old[["temperature", "shut", "note"]],
        flags=TRUST,
        text=["note"],
        monotonic_cst={"temperature": 1},
        **guided,
    )
    pin("differences", imrelm.IMRELMClassifier, "grade", n_layers=2, nodes="differences")
    pin(
        "at its rank",
        imrelm.IMRELMRegressor,
        "sharp",
        n_hidden=100,
        n_layers=2,
        alpha=1.0,
        updatable=False,
    )
    pin("chosen width", imrelm.RELMRegressor, "yield", rows=60, n_hidden="auto")
    pin("deep quantities", imrelm.IMRELMRegressor, both, n_layers=3, forgetting=0.99)
    pin("deep served", imrelm.IMRELMClassifier, "grade", n_layers=2, updatable=False, flags=TRUST)
    pin("wide", imrelm.RELMRegressor, "yield", rows=20, n_hidden=40, activation="relu")
    pin("young", imrelm.RELMRegressor, "yield", young=True)
    pin("young and due", imrelm.RELMClassifier, "grade", rows=40, young=True)
    cases = {str(Path(name).rename(name.replace(" ", "-"))): case for name, case in cases.items()}
    flags = "--no-header --target 5 --weight 6 --na=-999 --dates dmy --n-hidden 8 --window 100"
    command(f"fit bare_old.csv {flags} --out command")
    return cases | {"command": ["5", "bare_new.csv"]} | write_plant_models()


def write_plant_models():
    series = historian(330, every=3)
    lines = pd.concat(historian(160, every=3, seed=i).assign(line=f"L{i}") for i in range(2))
    lines["aim"] = (lines.index // 40).where(lines.index % 40 == 0)
    flour = pd.read_csv(Path(__file__).parents[2] / "examples/flour.csv")
    flour = flour.drop(columns=flour.filter(regex=r"\d[1-9]$").columns)
    standards = flour.filter(regex=r"^\d")[:6]
    standards.to_csv("first.csv", index=False)
    (1.05 * standards + 0.02).to_csv("second.csv", index=False)
    cases, timing = {}, "--time stamp --lab-delay 6min"
    for name, table, target, flags in (
        ("sensor", series, "quality", f"{timing} --lags auto --method guided"),
        ("lines", lines.sort_values("stamp"), "quality", f"{timing} --group line --hold aim"),
        ("spectra", flour, "protein", "--spectra auto"),
        ("standards", flour, "protein", "--spectra auto --standards first.csv second.csv"),
    ):
        table[:-12].to_csv("old.csv", index=False)
        table[-12:].to_csv(f"{name}_new.csv", index=False)
        command(f"fit old.csv --target {target} {flags} --n-hidden 16 --out {name}")
        cases[name] = [target, f"{name}_new.csv", TRUST, "stamp" in table]
    return cases | write_running_sensor() | write_wide_model()


def write_running_sensor():
    """Save a sensor in the middle of a run, with a result that waits for its row."""
    table = historian(330, every=3)
    model = sensor(table[:280], lab_delay="6min")
    model.step(table[INPUTS][280:318], table[["stamp", "quality"]][280:319].dropna())
    imrelm.save(model, "running")
    table.loc[318, "quality"] = np.nan
    table[318:].to_csv("running_new.csv", index=False)
    return {"running": ["quality", "running_new.csv", TRUST, True]}


def write_wide_model():
    """With over a thousand inputs and few rows, a kernel's metric is stored in another form."""
    table = pd.DataFrame(np.random.default_rng(0).integers(9, size=(12, 1030))).add_prefix("x")
    model = imrelm.GuidedELMRegressor(n_hidden=24, n_layers=2, dtype="float32", random_state=0)
    model.fit(table, table.sum(axis=1).rename("total"))
    imrelm.save(model, "guided-wide", updatable=False)
    between = table.assign(total=table.sum(axis=1)).groupby(table.index % 2).mean().round(1)
    between.to_csv("wide_new.csv", index=False)
    return {"guided-wide": ["total", "wide_new.csv"]}


if __name__ == "__main__":
    with (
        zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        cases = write_models()
        for name in *cases, *map(str, Path().glob("*new.csv")):
            archive.write(name)
        found = {name: [case, answers(name, *case)] for name, case in cases.items()}
        archive.writestr("answers.json", json.dumps(found))
