"""The commands that take a fitted model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from typer import Argument

from imrelm.cli import options
from imrelm.cli.options import columns, flag, switch
from imrelm.cli.output import check_output, note, show, show_json, show_table
from imrelm.errors import Finding, InputError, collecting, require
from imrelm.report.text import table

if TYPE_CHECKING:
    from imrelm.model.model import Model
    from imrelm.reading.options import ReadOptions

_DELAY_HELP = "How late results arrive, for a model that was fitted without it: 2h, or N steps."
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
        check_output(out, ".csv", data, model_file, lab)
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


def update(
    reading: "ReadOptions",
    model_file: Path = options.MODEL,
    data: str = options.DATA,
    target: list[str] | None = options.TARGET,
    lab: str | None = options.LAB,
    weight: str | None = options.WEIGHT,
    out: Path | None = flag("Save here, and leave MODEL as it is.", "FILE"),
    accept_wild: bool = switch(
        "--accept-wild", "Learn targets far outside the training range too."
    ),
    accept_unfamiliar: bool = switch(
        "--accept-unfamiliar", "Learn rows that look like faults too."
    ),
    bias_only: bool = switch("--bias-only", "Only move all predictions by their mean error here."),
    json: bool = options.JSON,
) -> None:
    """Score a model on new rows, teach it those rows, and save it."""
    from imrelm.cli.scores import judged, show_scores
    from imrelm.cli.tables import labelled_rows
    from imrelm.storage.atomic import keep_previous, locked
    from imrelm.storage.file import check_model_file, read_model, write_model
    from imrelm.training.progress import ConsoleProgress
    from imrelm.workflow import updating

    check_model_file(model_file)  # Or a mistyped name would leave a lock file.
    if out:
        check_output(out, ".imrelm", data, lab)
    out = out or model_file
    with locked(out, lambda: note(f"Waiting for another command to finish with {out}.")):
        model = read_model(model_file)
        # Rows of weight 1 could count for nothing, or for everything, beside the weighted ones.
        weight = weight or (model.origin.weight if model.origin else None)
        source = labelled_rows(model, data, reading, target, lab, weight, learning=True)
        before = judged(model, source, learning=True)
        accept = updating.Accept.of(accept_wild, accept_unfamiliar)
        kind: Literal["offset", "update"] = "offset" if bias_only else "update"
        updated = updating.update(model, source, ConsoleProgress(), accept, kind)
        learnt = updated.task is not model.task or updated.network is not model.network
        in_place = out.resolve() == model_file.resolve()
        previous = keep_previous(model_file) if learnt and in_place else None
        write_model(updated, out)
    if previous:
        note(f"Kept the model as it was in {previous}.")
    if json:
        show_json(before | {"total_rows": updated.rows})
        return
    if before["rows"]:
        show("Before learning these rows:")
        show_scores(before, confusion=False)
    if not learnt and model.series:
        show(f"No row was learnt. {out} keeps any later readings as its history.")
    elif not learnt:
        show(f"No row was learnt, so {out} holds the model as it was.")
    elif bias_only:
        show(f"Corrected the offset of {out}.")
    else:
        show(f"Updated {out}, which has now learnt {updated.rows:,} rows.")


def replay(
    reading: "ReadOptions",
    model_file: Path = options.MODEL,
    data: str = options.DATA,
    target: list[str] | None = options.TARGET,
    lab: str | None = options.LAB,
    lab_delay: str | None = flag(_DELAY_HELP, "TIME"),
    out: Path | None = flag("Also write a page with charts.", "PAGE.html"),
    json: bool = options.JSON,
) -> None:
    """Live through a history as run would, and score it. MODEL is left as it is."""
    from imrelm.cli.tables import labelled_rows
    from imrelm.report.replay import describe_replay, period_table
    from imrelm.series.source import SeriesSource
    from imrelm.storage.atomic import replacing
    from imrelm.storage.file import read_model
    from imrelm.training.progress import ConsoleProgress
    from imrelm.workflow import replaying

    if out:
        require("matplotlib", extra="plot")
        check_output(out, ".html", model_file, data, lab)
    model = _delayed(read_model(model_file), lab_delay)
    with collecting() as findings:
        source = labelled_rows(model, data, reading, target, lab, learning=True)
        assert isinstance(source, SeriesSource)
        # The replay itself says what it does with results that were learnt.
        note(*(text for text in source.notes if "has already learnt" not in text))
        lived = replaying.replay(model, source, ConsoleProgress())
    result = describe_replay(model, lived)
    if out:
        from imrelm.report.page import render_replay

        title = f"{model_file.name} on {Path(source.name).name}"
        page = render_replay(model, title, lived.scored, result, findings)
        with replacing(out) as file:
            file.write(page.encode(errors="replace"))
    if json:
        show_json(result)
        return
    show(table(*period_table(result), left=1))
    if reasons := result["reasons"]:
        show_table(["Status", "Reason", "Rows"], (list(own.values()) for own in reasons))
    show("\n" + result["verdict"]["text"])
    if out:
        show(f"Saved {out}.")


def _delayed(model: "Model", asked: str | None) -> "Model":
    """Return a soft sensor whose results are known only after the delay."""
    if (series := model.series) is None:
        raise InputError(
            "This model is no soft sensor, so it has no history to live through. Score it with "
            "imrelm evaluate, or fit it with --time or --lags."
        )
    if asked is None:
        if series.timing.lab_delay is None:
            note("Each result is taken as known by the next row. If it is later, give --lab-delay.")
        return model
    delayed = replace(series, timing=replace(series.timing, lab_delay=options.number(asked, float)))
    if series.timing.lab_delay is not None and delayed.delay != series.delay:
        raise InputError(
            f"This model was fitted for a delay of {series.timing.lab_delay}. Leave out "
            "--lab-delay, or fit it again with the new one."
        )
    return replace(model, series=delayed)


def run(
    model_file: Path = options.MODEL,
    coverage: float = flag("The share of results that intervals should hold.", "0.9", default=0.9),
    accept_unfamiliar: bool = switch(
        "--accept-unfamiliar", "Learn results that look like faults too."
    ),
) -> None:
    """Answer JSON lines as they come, learn from results, and keep the model saved.

    Each line of standard input is an object of column names and values, and gets one line back.
    One with the target is a result, which is acknowledged once the model has been saved.
    """
    from imrelm.cli.run_server import serve

    serve(model_file, coverage, accept_unfamiliar)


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
    check_output(out, ".html", model_file, data, lab)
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

    check_output(out, ".onnx", model_file)
    graph = write_onnx(read_model(model_file), out, interval, check)
    show(f"Saved {out}.")
    show_table(["Role", "Name", "Type", "Shape"], graph.signature)
