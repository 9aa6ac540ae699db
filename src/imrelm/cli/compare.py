"""imrelm compare"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note, show, show_json
from imrelm.cli.training import Training, number
from imrelm.errors import InputError, require
from imrelm.reading.options import ReadOptions
from imrelm.report.text import table

if TYPE_CHECKING:
    from imrelm.comparison.results import Comparison

_MODELS = (
    "As published: elm, textbook-relm, telm, melm, mrelm. Ours: relm, imrelm, guided. "
    "Peers: ridge, PLS, HistGradientBoosting. [default: the last six]"
)
_PICTURES = ".png", ".pdf", ".svg"


@options.reads_tables
@options.expands("training", Training)
def compare(
    reading: ReadOptions,
    training: Training,
    data: options.Data,
    models: Annotated[str | None, Option(metavar="NAME,...", help=_MODELS)] = None,
    n_hidden: Annotated[
        str | None, Option(metavar="L,...", help="Try each network at these widths.")
    ] = None,
    n_layers: Annotated[
        str | None, Option(metavar="K,...", help="Try the deep ones at these depths, or auto.")
    ] = None,
    alpha: Annotated[
        str | None, Option(metavar="A", help="The networks' ridge penalty. [default: auto]")
    ] = None,
    loss: Annotated[
        Literal["squared_error", "poisson", "gamma"] | None,
        Option(help="What guided and the trees minimise, and all are scored by."),
    ] = None,
    folds: Annotated[int, Option(min=2, max=100, help="How many folds.")] = 5,
    repeats: Annotated[
        int | None, Option(min=1, help="Repeat with new folds and weights. [default: 1]")
    ] = None,
    rows: Annotated[int, Option(min=10, help="Sample about this many, if there are more.")] = 10000,
    format: Annotated[
        Literal["text", "csv", "json", "latex"] | None, Option(help="The form of the table.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot error by width and depth: png, pdf or svg.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Cross-validate networks, published baselines and peers, on the same folds."""
    from imrelm.cli.narrator import Narrator
    from imrelm.comparison.cross_validation import cross_validate, sampled
    from imrelm.comparison.models import default_models, entries_named
    from imrelm.series.lags import lagged
    from imrelm.settings import Settings

    if json and format not in (None, "json"):
        raise InputError(f"Give either --json or --format {format}, not both.")
    if plot:
        _check_plot(plot, data, training.lab)
    grid = _numbers(n_hidden), _numbers(n_layers), number(alpha or "auto", float)
    settings = Settings(
        ordered=training.ordered or training.is_series,
        random_state=training.seed,
        spectra=training.spectra,
        loss=loss or "squared_error",
    )
    _, source, why = training.open(data, reading, settings.loss)
    series = lagged(source, training.seed) if training.is_series else None
    narrator = Narrator(series or source, why, series and series.plant.series)
    held = sampled(settings, series or source, rows, narrator)
    last = series.last_results() if series and held.layout.task.has_intervals else None
    names = default_models(last is not None) if models is None else models.split(",")
    entries = [entry for name in names for entry in entries_named(name, *grid, last)]
    study = cross_validate(entries, settings, held, folds, repeats or 1, note, series)

    if {models, n_hidden, n_layers, alpha, loss, repeats, format} == {None}:
        _show_scores(study, json, held.layout.task.positive_class)
    else:
        forms = {"csv": study.to_csv, "json": study.to_json, "latex": study.to_latex}
        show(forms.get("json" if json else str(format), study.__str__)().rstrip("\n"))
    if plot:
        _save_plot(study, plot)


def _numbers(text: str | None) -> list[Any] | None:
    return None if text is None else [number(part.strip(), int) for part in text.split(",")]


def _show_scores(study: "Comparison", json: bool, positive: Any) -> None:
    """Show the short table for choosing a method, which programs may rely on."""
    from imrelm.model.prediction import METRIC_NAMES

    more = {key: name for key, name in METRIC_NAMES.items() if key in study.results[0]}
    if json:
        keys = "method", "score", "spread", *more, "seconds", "folds"
        results = [{key: result[key] for key in keys} for result in study.results]
        facts = {"task": study.task, "rows": study.rows, "folds": study.folds}
        show_json(facts | {"metric": study.metric, "results": results})
        return
    results = sorted(study.results, key=lambda result: result["error"])
    headings = {"method": "Method", "score": METRIC_NAMES[study.metric], "spread": "Spread", **more}
    lines = ([*(r[key] for key in headings), round(r["seconds"], 2)] for r in results)
    show(table([*headings.values(), "Seconds"], lines))
    if positive is not None:
        note(f"Positive class: {positive}.")
    spread = f"Spread is the standard deviation over {study.folds} folds."
    note(f"Best first. {spread} Seconds are per fold.")


def _check_plot(path: Path, *inputs: str | None) -> None:
    require("matplotlib", extra="plot")
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"Cannot plot to {path}. End its name in .png, .pdf or .svg.")
    options.check_output(path, path.suffix, *inputs)


def _save_plot(study: "Comparison", path: Path) -> None:
    from matplotlib.figure import Figure

    from imrelm.comparison.results import INCHES
    from imrelm.storage.atomic import replacing

    with replacing(path) as file:
        study.plot(Figure(INCHES)).savefig(file, format=path.suffix[1:].lower(), dpi=200)
    note(f"Saved {path}.")
