"""The commands that keep a model right as new results come: update, replay and run."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from imrelm.cli import options
from imrelm.cli.options import flag, switch
from imrelm.cli.output import note, show, show_json, show_table
from imrelm.errors import InputError, collecting, require
from imrelm.report.text import table

if TYPE_CHECKING:
    from imrelm.model.model import Model
    from imrelm.reading.options import ReadOptions

_DELAY_HELP = "How late results arrive, for a model that was fitted without it: 2h, or N steps."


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
        options.check_output(out, ".imrelm", data, lab)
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
        options.check_output(out, ".html", model_file, data, lab)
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
    from imrelm.cli.server import serve

    serve(model_file, coverage, accept_unfamiliar)
