"""imrelm fit"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note, show, show_json
from imrelm.cli.training import Training, number
from imrelm.errors import InputError
from imrelm.reading.options import Origin, ReadOptions


@options.reads_tables
@options.expands("training", Training)
def fit(
    reading: ReadOptions,
    training: Training,
    data: options.Data,
    out: Annotated[
        Path | None, Option(metavar="MODEL", help="The model file. [default: DATA's name.imrelm]")
    ] = None,
    method: Annotated[str, Option(help="imrelm, relm, or guided for the least error.")] = "imrelm",
    n_hidden: Annotated[
        str | None,
        Option(metavar="L", help="Nodes a layer, or auto. [default: 1000; guided: 500]"),
    ] = None,
    alpha: Annotated[str, Option(metavar="A", help="The ridge penalty, or auto.")] = "auto",
    n_layers: Annotated[str, Option(metavar="K", help="Hidden layers, or auto.")] = "auto",
    nodes: Annotated[
        Literal["auto", "uniform", "curved", "soft", "linear", "differences"],
        Option(metavar="KIND", help="auto, uniform, curved, soft, linear or differences."),
    ] = "auto",
    loss: Annotated[
        Literal["squared_error", "poisson", "gamma"],
        Option(help="For guided models: poisson for counts, gamma for positive amounts."),
    ] = "squared_error",
    text: Annotated[
        list[str] | None,
        options.columns_option("For guided models: read just this as free text."),
    ] = None,
    increasing: Annotated[
        list[str] | None,
        options.columns_option(
            "More of it never lowers the value, or the chance of the class that sorts last."
        ),
    ] = None,
    decreasing: Annotated[
        list[str] | None, options.columns_option("The reverse. Both are for guided models.")
    ] = None,
    class_weight: Annotated[
        Literal["balanced"] | None, Option(help="Make the classes count equally.")
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="FILE", help="Choose penalty and depth on these rows.")
    ] = None,
    standards: Annotated[
        tuple[str, str] | None,
        Option(metavar="FIRST SECOND", help="The same samples' spectra on two instruments."),
    ] = None,
    forgetting: Annotated[float, Option(help="The forgetting factor, for each row.")] = 1.0,
    window: Annotated[int | None, Option(help="The sliding window, in rows.")] = None,
    dtype: Annotated[Literal["float64", "float32"], Option(help="The precision.")] = "float64",
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Compute on this running Dask cluster.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a model on a table, and save it."""
    from imrelm.cli.narrator import Narrator
    from imrelm.cli.scores import ranking_line
    from imrelm.methods import settings_for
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
    options.check_output(out, ".imrelm", data, validation, lab, *(standards or ()))
    files, source, why = training.open(data, reading, loss)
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
    if result["accuracy"] is not None:
        show(ranking_line(result))


def _default_name(data: str) -> Path:
    if data.startswith("demo:"):
        return Path(f"{data.split(':')[1]}.imrelm")
    path = Path(data).resolve()
    name = path.name if path.is_dir() else Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", path.name)).stem
    return Path(f"{'model' if data == '-' else name}.imrelm")
