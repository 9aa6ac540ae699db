"""imrelm replay"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note, show, show_json
from imrelm.errors import InputError, collecting, require
from imrelm.reading.options import ReadOptions
from imrelm.report.text import table

if TYPE_CHECKING:
    from imrelm.model.model import Model

_DELAY_HELP = "How late results arrive, for a model that was fitted without it: 2h, or N steps."


@options.reads_tables
def replay(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.Data,
    target: options.OtherTargets = None,
    lab: options.Lab = None,
    lab_delay: Annotated[str | None, Option(metavar="TIME", help=_DELAY_HELP)] = None,
    out: Annotated[
        Path | None, Option(metavar="PAGE.html", help="Also write a page with charts.")
    ] = None,
    json: options.Json = False,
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
        source = labelled_rows(model, data, reading, targets=target, lab=lab, learning=True)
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
    header, rows = period_table(result)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    header, *rows = ([row[0], *map(str.rjust, row[1:], widths[1:])] for row in (header, *rows))
    show(table(header, rows))
    if reasons := result["reasons"]:
        show("\n" + table(["Status", "Reason", "Rows"], (list(own.values()) for own in reasons)))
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
    delay: float | str = asked
    with suppress(ValueError):
        delay = float(asked)
    delayed = replace(series, timing=replace(series.timing, lab_delay=delay))
    if series.timing.lab_delay is not None and delayed.delay != series.delay:
        raise InputError(
            f"This model was fitted for a delay of {series.timing.lab_delay}. Leave out "
            "--lab-delay, or fit it again with the new one."
        )
    return replace(model, series=delayed)
