"""imrelm report"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import show
from imrelm.errors import Finding, collecting, require
from imrelm.reading.options import ReadOptions

_ROWS_DRAWN = 10_000  # More points would slow the page and hide each other.


@options.reads_tables
def report(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.OptionalData = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="The page. [default: MODEL's name.html]")
    ] = None,
    target: options.OtherTargets = None,
    lab: options.Lab = None,
    weight: options.Weight = None,
) -> None:
    """Write one HTML page on a model, scored on DATA if that is given."""
    require("matplotlib", extra="plot")

    from imrelm.cli.scores import judged, learnt_results, score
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
            source = labelled_rows(model, data, reading, targets=target, lab=lab, weight=weight)
            metrics = (judged if model.series else score)(model, source)
        sample = source.sample(lambda rows: _ROWS_DRAWN / metrics["rows"], seed=0)
        trial = Trial(Path(source.name).name, metrics, sample, source.places)
        if isinstance(source, SeriesSource):
            times = source.plant.stamps(source.results[sample.index])
            trial = replace(trial, times=times, learnt=learnt_results(source)[sample.index])
    page = render_report(model, model_file.name, trial, findings)
    with replacing(out) as file:
        file.write(page.encode(errors="replace"))
    show(f"Saved {out}.")
