"""The commands that train on a table: fit and compare."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from imrelm.cli import options
from imrelm.cli.options import Training, columns, flag, number
from imrelm.cli.output import check_output, note, show, show_json
from imrelm.errors import InputError, require
from imrelm.report.text import table

if TYPE_CHECKING:
    from imrelm.comparison.results import Comparison
    from imrelm.reading.options import ReadOptions

_MODELS = (
    "As published: elm, textbook-relm, telm, melm, mrelm. Ours: relm, imrelm, guided. "
    "Peers: ridge, PLS, HistGradientBoosting. [default: the last six]"
)
_Loss = Literal["squared_error", "poisson", "gamma"]


def fit(
    reading: "ReadOptions",
    training: Training,
    data: str = options.DATA,
    out: Path | None = flag("The model file. [default: DATA's name.imrelm]", "MODEL"),
    method: str = flag("imrelm, relm, or guided for the least error.", default="imrelm"),
    n_hidden: str | None = flag("Nodes a layer, or auto. [default: 1000; guided: 500]", "L"),
    alpha: str = flag("The ridge penalty, or auto.", "A", default="auto"),
    n_layers: str = flag("Hidden layers, or auto.", "K", default="auto"),
    nodes: Literal["auto", "uniform", "curved", "soft", "linear", "differences"] = flag(
        "auto, uniform, curved, soft, linear or differences.", "KIND", default="auto"
    ),
    loss: _Loss = flag(
        "For guided models: poisson for counts, gamma for positive amounts.",
        default="squared_error",
    ),
    text: list[str] | None = columns("For guided models: read just this as free text."),
    increasing: list[str] | None = columns(
        "More of it never lowers the value, or the chance of the class that sorts last."
    ),
    decreasing: list[str] | None = columns("The reverse. Both are for guided models."),
    class_weight: Literal["balanced"] | None = flag("Make the classes count equally."),
    validation: str | None = flag("Choose penalty and depth on these rows.", "FILE"),
    standards: tuple[str, str] | None = flag(
        "The same samples' spectra on two instruments.", "FIRST SECOND"
    ),
    forgetting: float = flag("The forgetting factor, for each row.", default=1.0),
    window: int | None = flag("The sliding window, in rows."),
    dtype: Literal["float64", "float32"] = flag("The precision.", default="float64"),
    device: str = flag("cpu, cuda or cuda:N.", default="cpu"),
    scheduler: str | None = flag("Compute on this running Dask cluster.", "ADDRESS"),
    json: bool = options.JSON,
) -> None:
    """Train a model on a table, and save it."""
    from imrelm.cli.tables import Narrator, training_rows
    from imrelm.methods import settings_for
    from imrelm.model.prediction import METRIC_NAMES
    from imrelm.reading.options import Origin
    from imrelm.report.description import describe, nodes_in_words
    from imrelm.series.files import validation_series
    from imrelm.sources.files import open_standards, validation_source
    from imrelm.storage.file import write_model
    from imrelm.workflow import fitting

    if method == "guided" and nodes != "auto":
        raise InputError("--nodes is for the methods relm and imrelm. Leave it out for guided.")
    directions = dict.fromkeys(increasing or (), 1) | dict.fromkeys(decreasing or (), -1)
    if twice := [name for name in increasing or () if directions[name] < 0]:
        raise InputError(f"Give {twice[0]!r} to --increasing or to --decreasing, not to both.")
    settings = settings_for(
        method,
        alpha=number(alpha, float),
        n_layers=number(n_layers, int),
        nodes=nodes,
        loss=loss,
        monotonic_cst=directions or None,
        spectra=training.spectra,
        class_weight=class_weight,
        ordered=training.ordered,
        forgetting=forgetting,
        window=window,
        dtype=dtype,
        device=device,
        random_state=training.seed,
        **({} if n_hidden is None else {"n_hidden": number(n_hidden, int)}),
        **({"text": text} if text else {}),
    )
    out, lab = out or _default_name(data), training.lab
    check_output(out, ".imrelm", data, validation, lab, *(standards or ()))
    files, source, why = training_rows(training, data, reading, loss)
    origin = Origin.of(files.table.names, files.table.options, files.weight)
    opened: list[Any] = []

    def open_validation(schema: Any, lagged: Any) -> Any:
        layout, targets = replace(files.layout, schema=schema), () if lab else files.targets
        rows = validation_source(
            layout, str(validation), reading, origin, targets, files.references
        )
        opened.append(validation_series(lagged, rows, lab, origin) if lagged else rows)
        return opened[0]

    given = open_validation if validation else None
    both = partial(open_standards, standards, reading, origin) if standards else None
    model = fitting.fit(settings, source, Narrator(source, why), given, scheduler, standards=both)
    for rows in opened:
        note(*rows.notes)
    write_model(replace(model, origin=origin), out)
    result = describe(model)
    if json:
        show_json(result | {"model": str(out), "rows_without_target": files.unlabelled})
        return
    score = f"{model.rated_by} RMSE {result['error']:.5g}"
    if "deviance" in result:
        score += f", deviance {result['deviance']:.5g}"
    if result["accuracy"] is not None:
        score = f"{model.rated_by} accuracy {result['accuracy']:.1%}"
    if result["nodes"]:
        note(f"First layer: {nodes_in_words(result['nodes'])}.")
    show(f"Saved {out}: {method} of depth {model.n_layers}, {score}.")
    if result["accuracy"] is not None:  # It hides much when a class is rare.
        keys = "base_rate", "roc_auc", "average_precision", "log_loss"
        of = f" Positive class: {result['positive_class']}." if "positive_class" in result else ""
        show(" ".join(f"{METRIC_NAMES[key]}: {result[key]:.4f}." for key in keys) + of)


def _default_name(data: str) -> Path:
    if data.startswith("demo:"):
        return Path(f"{data.split(':')[1]}.imrelm")
    path = Path(data).resolve()
    name = path.name if path.is_dir() else Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name)).stem
    return Path(f"{'model' if data == '-' else name}.imrelm")


def compare(
    reading: "ReadOptions",
    training: Training,
    data: str = options.DATA,
    models: str | None = flag(_MODELS, "NAME,..."),
    n_hidden: str | None = flag("Try each network at these widths.", "L,..."),
    n_layers: str | None = flag("Try the deep ones at these depths, or auto.", "K,..."),
    alpha: str | None = flag("The networks' ridge penalty. [default: auto]", "A"),
    loss: _Loss | None = flag("What guided and the trees minimise, and all are scored by."),
    folds: int = flag("How many folds.", default=5, min=2, max=100),
    repeats: int | None = flag("Repeat with new folds and weights. [default: 1]", min=1),
    rows: int = flag("Sample about this many, if there are more.", default=10000, min=10),
    format: Literal["text", "csv", "json", "latex"] | None = flag("The form of the table."),
    plot: Path | None = flag("Plot error by width and depth: png, pdf or svg.", "FILE"),
    json: bool = options.JSON,
) -> None:
    """Cross-validate networks, published baselines and peers, on the same folds."""
    from imrelm.cli.tables import Narrator, training_rows
    from imrelm.comparison.models import Grid, default_models, entries_named
    from imrelm.comparison.results import INCHES
    from imrelm.comparison.study import cross_validate, sampled
    from imrelm.series.lags import lagged
    from imrelm.settings import Settings
    from imrelm.storage.atomic import replacing

    if json and format not in (None, "json"):
        raise InputError(f"Give either --json or --format {format}, not both.")
    if plot:
        figure = require("matplotlib.figure", extra="plot").Figure(INCHES)
        if plot.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise InputError(f"Cannot plot to {plot}. End its name in .png, .pdf or .svg.")
        check_output(plot, plot.suffix, data, training.lab)
    grid = Grid.of(_numbers(n_hidden), _numbers(n_layers), number(alpha or "auto", float))
    settings = Settings(
        ordered=training.ordered or training.is_series,
        random_state=training.seed,
        spectra=training.spectra,
        loss=loss or "squared_error",
    )
    _, source, why = training_rows(training, data, reading, settings.loss)
    series = lagged(source, training.seed) if training.is_series else None
    narrator = Narrator(series or source, why, series and series.plant.series)
    held = sampled(settings, series or source, rows, narrator)
    last = series.last_results() if series and held.layout.task.has_intervals else None
    names = default_models(last is not None) if models is None else models.split(",")
    entries = [entry for name in names for entry in entries_named(name, grid, last)]
    study = cross_validate(entries, settings, held, folds, repeats or 1, note, series)

    if {models, n_hidden, n_layers, alpha, loss, repeats, format} == {None}:
        _show_scores(study, json, held.layout.task.positive_class)
    else:
        forms = {"csv": study.to_csv, "json": study.to_json, "latex": study.to_latex}
        show(forms.get("json" if json else str(format), study.__str__)().rstrip("\n"))
    if plot:
        with replacing(plot) as file:
            study.plot(figure).savefig(file, format=plot.suffix[1:].lower(), dpi=200)
        note(f"Saved {plot}.")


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
