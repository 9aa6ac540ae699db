"""imrelm fit"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from imrelm.cli import options, series
from imrelm.cli.output import show, show_json
from imrelm.cli.series import number
from imrelm.errors import InputError
from imrelm.reading.options import ReadOptions


@options.reads_tables
def fit(
    reading: ReadOptions,
    data: options.Data,
    target: options.Targets = None,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="The model file. [default: DATA's name.imrelm]")
    ] = None,
    method: Annotated[
        Literal["imrelm", "relm", "guided"], Option(help="guided is the most accurate.")
    ] = "imrelm",
    seed: options.Seed = 0,
    n_hidden: Annotated[
        str | None,
        Option(metavar="L", help="Nodes a layer, or auto. [default: 1000; guided: 500]"),
    ] = None,
    alpha: Annotated[str, Option(metavar="A", help="The ridge penalty, or auto.")] = "auto",
    n_layers: Annotated[str, Option(metavar="K", help="Hidden layers, or auto.")] = "auto",
    loss: Annotated[
        Literal["squared_error", "poisson", "gamma"],
        Option(help="For guided layers: poisson for counts, gamma for positive amounts."),
    ] = "squared_error",
    class_weight: Annotated[
        Literal["balanced"] | None, Option(help="Make the classes count equally.")
    ] = None,
    spectra: Annotated[
        str | None, Option(metavar="auto|FIRST:LAST", help="Treat these columns as a spectrum.")
    ] = None,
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
    validation: Annotated[
        str | None, Option(metavar="FILE", help="Choose penalty and depth on these rows.")
    ] = None,
    forgetting: Annotated[float, Option(help="Each row fades older ones by this factor.")] = 1.0,
    window: Annotated[int | None, Option(help="Count only this many latest rows.")] = None,
    dtype: Annotated[Literal["float64", "float32"], Option(help="The precision.")] = "float64",
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Compute on this running Dask cluster.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a model on a table, and save it."""
    from dataclasses import replace

    from imrelm.cli.narrator import Narrator
    from imrelm.cli.notes import note_reading
    from imrelm.cli.scores import ranking_line
    from imrelm.features.channels import check_grid
    from imrelm.features.review import review
    from imrelm.model.description import describe
    from imrelm.model.model import Origin
    from imrelm.model.settings import Settings
    from imrelm.sources.cluster import on_cluster
    from imrelm.sources.plant_files import first_series, validation_series
    from imrelm.sources.roles import Roles, training_source, validation_source
    from imrelm.storage.file import write_model
    from imrelm.training.fit import fit_model
    from imrelm.training.series import fit_series, lagged

    settings = Settings.of(
        method=method,
        alpha=number(alpha, float),
        n_layers=number(n_layers, int),
        loss=loss,
        spectra=spectra,
        class_weight=class_weight,
        ordered=ordered,
        forgetting=forgetting,
        window=window,
        dtype=dtype,
        device=device,
        random_state=seed,
        **({} if n_hidden is None else {"n_hidden": number(n_hidden, int)}),
    )
    if method == "relm" and settings.n_layers not in ("auto", 1):
        raise InputError(f"--method relm has one layer. For {n_layers}, use --method imrelm.")
    out = out or _default_name(data)
    options.check_output(out, ".imrelm", data, validation, lab)
    task = task or (None if loss == Settings.loss else "regression")  # Counts look like classes.
    roles = Roles(target, weight, group, drop, categorical, task)
    if timing := series.timing_of(time, lags, lab, lab_delay, group):
        source, plant, why = first_series(data, reading, roles, timing, lab)
    else:
        source, why = training_source(data, reading, roles)
    names, gaps = source.table.names, tuple(reading.na)
    origin = Origin(names, reading.header, gaps, reading.dates, source.weight, reading.encoding)
    files = validation_source(source, validation, reading, origin, not lab) if validation else None
    if timing:
        plant = lagged(plant, seed)
        held: Any = files and validation_series(plant, files, lab)
        with on_cluster(plant, scheduler) as rows:
            model = fit_series(settings, plant, rows, held, Narrator(plant, why))
        source.unlabelled = max(len(plant.plant.timeline) - plant.count(), 0)
    else:
        with on_cluster(source, scheduler) as rows:
            model = fit_model(settings, rows, held := files, Narrator(source, why))
    review(model.encoder)
    if held and files:  # Only now are the channels known.
        dropped = set(names) - set(model.schema.names)
        check_grid(model.schema, files.table.names, files.name, dropped)
        note_reading(held)
    write_model(
        replace(model, encoder=model.encoder.knowing(source.match.seen), origin=origin), out
    )

    result = describe(model)
    if json:
        show_json(result | {"model": str(out), "rows_without_target": source.unlabelled})
        return
    score = f"{model.rated_by} RMSE {result['error']:.5g}"
    if result["accuracy"] is not None:
        score = f"{model.rated_by} accuracy {result['accuracy']:.1%}"
    show(f"Saved {out}: {method} of depth {model.n_layers}, {score}.")
    if result["accuracy"] is not None:
        show(ranking_line(result))


def _default_name(data: str) -> Path:
    if data.startswith("demo:"):
        return Path(f"{data.split(':')[1]}.imrelm")
    path = Path(data).resolve()
    name = path.name if path.is_dir() else Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name)).stem
    return Path(f"{'model' if data == '-' else name}.imrelm")
