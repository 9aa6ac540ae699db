"""imrelm compare"""

from typing import Annotated

from typer import Option

from imrelm.cli import options, series
from imrelm.cli.output import note, show, show_json, table
from imrelm.errors import InputError
from imrelm.reading.options import ReadOptions


@options.reads_tables
def compare(
    reading: ReadOptions,
    data: options.Data,
    target: options.Targets = None,
    folds: Annotated[int, Option(min=2, max=100, help="How many folds.")] = 5,
    rows: Annotated[int, Option(min=10, help="Sample about this many, if there are more.")] = 10000,
    seed: options.Seed = 0,
    task: options.TaskName = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    weight: options.Weight = None,
    group: options.Group = None,
    ordered: options.Ordered = False,
    time: series.Time = None,
    lags: series.Lags = None,
    lab: series.Lab = None,
    lab_delay: series.LabDelay = None,
    spectra: Annotated[
        str | None, Option(metavar="auto|FIRST:LAST", help="Treat these columns as a spectrum.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Cross-validate the three methods beside ridge, PLS and boosted trees, on the same folds."""
    from imrelm.cli.narrator import Narrator
    from imrelm.comparison.cross_validation import cross_validate, sampled
    from imrelm.model.prediction import METRIC_NAMES
    from imrelm.series.files import first_series
    from imrelm.series.lags import lagged
    from imrelm.settings import Settings
    from imrelm.sources.roles import Roles, training_source

    if ordered and group:
        raise InputError("Give either --group or --ordered, not both: each picks the folds.")
    timing = series.timing_of(time, lags, lab, lab_delay, group)
    settings = Settings(ordered=ordered or bool(timing), random_state=seed, spectra=spectra)
    roles = Roles(target, weight, group, drop, categorical, task)
    if timing:
        _, plant, why = first_series(data, reading, roles, timing, lab)
        plant = lagged(plant, seed)
        (narrator := Narrator(plant, why)).lagged(plant.plant.series)
        held = sampled(settings, plant, rows, narrator)
        results = cross_validate(settings, held, folds, note, plant)
    else:
        source, why = training_source(data, reading, roles)
        held = sampled(settings, source, rows, Narrator(source, why))
        results = cross_validate(settings, held, folds, note)
    metric = held.layout.task.metric
    if json:
        facts = {"task": held.layout.task.name, "rows": len(held.rows), "folds": folds}
        show_json(facts | {"metric": metric, "results": results})
        return
    results.sort(key=lambda result: result["score"], reverse=metric == "accuracy")
    more = {key: METRIC_NAMES[key] for key in METRIC_NAMES if key in results[0]}
    headings = {"method": "Method", "score": METRIC_NAMES[metric], "spread": "Spread", **more}
    lines = ([*(r[key] for key in headings), round(r["seconds"], 2)] for r in results)
    show(table([*headings.values(), "Seconds"], lines))
    if (positive := held.layout.task.positive_class) is not None:
        note(f"Positive class: {positive}.")
    note(f"Best first. The spread is the deviation over {folds} folds; seconds are for one fold.")
