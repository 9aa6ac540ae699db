"""imrelm compare"""

from typing import Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note, show, show_json, table
from imrelm.cli.training import Training
from imrelm.errors import InputError
from imrelm.reading.options import ReadOptions


@options.reads_tables
@options.expands("training", Training)
def compare(
    reading: ReadOptions,
    training: Training,
    data: options.Data,
    folds: Annotated[int, Option(min=2, max=100, help="How many folds.")] = 5,
    rows: Annotated[int, Option(min=10, help="Sample about this many, if there are more.")] = 10000,
    json: options.Json = False,
) -> None:
    """Cross-validate the three methods beside ridge, PLS and boosted trees, on the same folds."""
    from imrelm.cli.narrator import Narrator
    from imrelm.comparison.cross_validation import cross_validate, sampled
    from imrelm.model.prediction import METRIC_NAMES
    from imrelm.series.lags import lagged
    from imrelm.settings import Settings

    if training.ordered and training.group:
        raise InputError("Give either --group or --ordered, not both: each picks the folds.")
    ordered = training.ordered or training.is_series
    settings = Settings(ordered=ordered, random_state=training.seed, spectra=training.spectra)
    _, source, why = training.open(data, reading)
    series = lagged(source, training.seed) if training.is_series else None
    narrator = Narrator(series or source, why, series and series.plant.series)
    held = sampled(settings, series or source, rows, narrator)
    results = cross_validate(settings, held, folds, note, series)
    metric = held.layout.task.scorer.metric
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
    note(f"Best first. Spread is the standard deviation over {folds} folds. Seconds are per fold.")
