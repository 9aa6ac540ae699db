"""The commands that use a fitted model: predict, evaluate, inspect, report and export."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Argument

from imrelm.cli import options
from imrelm.cli.options import columns, flag, switch
from imrelm.cli.output import show, show_json, show_table
from imrelm.errors import Finding, collecting, require

if TYPE_CHECKING:
    from imrelm.reading.options import ReadOptions

_ROWS_DRAWN = 10_000  # More points would slow the page and hide each other.
_LOG_KEYS = "kind", "when", "first", "last", "learnt", "refused", "error", "bias"
_MOST_ENTRIES = 15  # More of the log would push the rest of a description off the screen.


def predict(
    reading: "ReadOptions",
    model_file: Path = options.MODEL,
    data: str = options.DATA,
    out: Path | None = flag("Write here, not to stdout.", "FILE"),
    proba: bool = switch("--proba", "Add each class's probability."),
    interval: float | None = flag("Add intervals of this coverage.", "0.9"),
    quantile: list[float] | None = flag("Add this quantile. Repeat it for more.", "Q"),
    check: bool = switch("--check", "Add each row's novelty, and its likeliest cause."),
    explain: bool = switch("--explain", "Add what each column contributes to each prediction."),
    threshold: float | None = flag("Predict the positive class from this probability.", "P"),
    keep: list[str] | None = columns("Copy this column through."),
    lab: str | None = options.LAB,
) -> None:
    """Predict for each row of a table, as comma-separated text."""
    from imrelm.cli.predictions import write_predictions
    from imrelm.storage.file import read_model
    from imrelm.workflow.predicting import Asked

    if out == Path("/dev/stdout"):  # Replacing the file behind it would undo a `>>`.
        out = None
    if out:
        options.check_output(out, ".csv", data, model_file, lab)
    asked = Asked(proba, interval, threshold, tuple(dict.fromkeys(quantile or ())), check, explain)
    write_predictions(read_model(model_file), data, reading, lab, asked, keep or [], out)


def evaluate(
    reading: "ReadOptions",
    model_file: Path = options.MODEL,
    data: str = options.DATA,
    target: list[str] | None = options.TARGET,
    lab: str | None = options.LAB,
    weight: str | None = options.WEIGHT,
    json: bool = options.JSON,
) -> None:
    """Score a model on a table that holds the targets."""
    from imrelm.cli.scores import judged, show_scores
    from imrelm.cli.tables import labelled_rows
    from imrelm.storage.file import read_model

    model = read_model(model_file)
    result = judged(model, labelled_rows(model, data, reading, target, lab, weight))
    (show_json if json else show_scores)(result)


def inspect(model_file: Path = options.MODEL, json: bool = options.JSON) -> None:
    """Show what a model takes, what it predicts and how it grew."""
    from imrelm.report.description import channels_as_one, describe, headlines
    from imrelm.report.effects import describe_gains
    from imrelm.series.description import MOST_SHOWN
    from imrelm.series.pool import MEMBERS
    from imrelm.storage.file import read_model

    model = read_model(model_file)
    result = describe(model)
    result["log"] = [{key: own[key] for key in _LOG_KEYS} for own in model.log]
    if model.pool:
        each = zip(model.task.names, model.pool.states[-1].weights.T.tolist(), strict=True)
        result["pool"] = {name: dict(zip(MEMBERS, own, strict=True)) for name, own in each}
    result["gains"] = describe_gains(model, model.background) if model.background else []
    if json:
        show_json(result)
        return
    for name, value in headlines(result).items():
        show(f"{name}: {value}")
    keys = ["layer", "error", "alpha", "correction"]
    layers = ([*map(row.get, keys), "yes" if row["kept"] else "no"] for row in result["history"])
    header = ["Layer", f"{result['rated_by'].capitalize()} error", "Alpha", "Correction", "Kept"]
    show_table(header, layers)
    if delays := result.get("series", {}).get("delays"):
        rows = ([delay[key] for key in ("column", "delay", "importance")] for delay in delays)
        show_table(["Column", "Delay", "Importance"], list(rows)[:MOST_SHOWN])
    inputs = sorted(channels_as_one(result["columns"]), key=lambda own: -own.get("importance", 0))
    header = ["Column", *(key.capitalize() for key in list(inputs[0])[1:])]
    show_table(header, (list(column.values()) for column in inputs))
    if gains := result["gains"]:
        rows = ([*[*gain.values()][:3], f"{gain['other_sign']:.0%}"] for gain in gains)
        on = "On" if model.task.has_intervals else "On the probability of"
        show_table(["Column", on, "Median gain", "Other sign"], rows, left=2)
    if pool := result.get("pool"):
        rows = ([name, *(round(own[name], 3) for own in pool.values())] for name in MEMBERS)
        show_table(["Pool member", *(f"Weight for {name}" for name in pool)], rows)
    if log := result["log"]:
        shown = [log[0], *log[1:][1 - _MOST_ENTRIES :]]
        keys = [key for key in _LOG_KEYS if any(own[key] is not None for own in shown)]
        rows = (["-" if own[key] is None else own[key] for key in keys] for own in shown)
        show_table(["Log", *(key.capitalize() for key in keys[1:])], rows)
        if len(shown) < len(log):
            show(f"Add --json for all {len(log)} entries.")


def report(
    reading: "ReadOptions",
    model_file: Path = options.MODEL,
    data: str | None = options.OPTIONAL_DATA,
    out: Path | None = flag("The page. [default: MODEL's name.html]", "FILE.html"),
    target: list[str] | None = options.TARGET,
    lab: str | None = options.LAB,
    weight: str | None = options.WEIGHT,
) -> None:
    """Write one HTML page on a model, scored on DATA if that is given."""
    require("matplotlib", extra="plot")

    from imrelm.cli.scores import judged, learnt_results, scored
    from imrelm.cli.tables import labelled_rows
    from imrelm.report.page import Trial, render_report
    from imrelm.series.source import SeriesSource
    from imrelm.storage.atomic import replacing
    from imrelm.storage.file import read_model

    out = out or Path(f"{model_file.stem}.html")
    options.check_output(out, ".html", model_file, data, lab)
    model, trial = read_model(model_file), None
    findings: list[Finding] = []
    if data:
        with collecting() as findings:
            source = labelled_rows(model, data, reading, target, lab, weight)
            metrics = judged(model, source) if model.series else scored(model, source)[0]
        sample = source.sample(lambda rows: _ROWS_DRAWN / metrics["rows"], seed=0)
        trial = Trial(Path(source.name).name, metrics, sample, source.places)
        if isinstance(source, SeriesSource):
            times = source.plant.stamps(source.results[sample.index])
            trial = replace(trial, times=times, learnt=learnt_results(source)[sample.index])
    page = render_report(model, model_file.name, trial, findings)
    with replacing(out) as file:
        file.write(page.encode(errors="replace"))
    show(f"Saved {out}.")


def export(
    model_file: Path = options.MODEL,
    out: Path = Argument(metavar="FILE.onnx", help="The file to write."),
    interval: float | None = flag("Add the outputs low and high, of this coverage.", "0.9"),
    check: bool = switch("--check", "Add the outputs novelty and novelty_column."),
) -> None:
    """Write a model as an ONNX graph, which runs without Python."""
    from imrelm.export.onnx import write_onnx
    from imrelm.storage.file import read_model

    options.check_output(out, ".onnx", model_file)
    graph = write_onnx(read_model(model_file), out, interval, check)
    show(f"Saved {out}.")
    show_table(["Role", "Name", "Type", "Shape"], graph.signature)
