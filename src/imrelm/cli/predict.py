"""imrelm predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note
from imrelm.reading.options import ReadOptions


@options.reads_tables
def predict(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.Data,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to stdout.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add intervals of this coverage.")
    ] = None,
    quantile: Annotated[
        list[float] | None, Option(metavar="Q", help="Add this quantile. Repeat it for more.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Add each row's novelty, and its likeliest cause.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add what each column contributes to each prediction.")
    ] = False,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class from this probability.")
    ] = None,
    keep: Annotated[list[str] | None, options.columns_option("Copy this column through.")] = None,
    lab: options.Lab = None,
) -> None:
    """Predict for each row of a table, as comma-separated text."""
    import numpy as np

    from imrelm.cli.predictions import Predictor, csv_output, parts
    from imrelm.cli.scores import note_short
    from imrelm.cli.tables import joined_on
    from imrelm.model.prediction import Asked
    from imrelm.reading.matching import open_like
    from imrelm.report.description import unfamiliar, unfamiliar_line
    from imrelm.series.files import later_plant
    from imrelm.sources.files import sample_column
    from imrelm.storage.file import read_model
    from imrelm.training.progress import ConsoleProgress
    from imrelm.workflow import predicting

    if out == Path("/dev/stdout"):  # Replacing the file behind it would undo a `>>`.
        out = None
    if out:
        options.check_output(out, ".csv", data, model_file, lab)
    model, keep = read_model(model_file), keep or []
    on = joined_on(model, reading, lab)
    table, match, targets = open_like(
        data, reading, model.schema, model.task.names, model.origin, model.spare, keep, model.labels
    )
    keep = keep or [*filter(None, [sample_column(table, on)])]
    asked = Asked(proba, interval, threshold, tuple(dict.fromkeys(quantile or ())), check, explain)
    predictor = Predictor(model, list(dict.fromkeys(map(table.find, keep))), asked)
    plant = None
    if model.series:
        uses_lab = bool(model.series.targets)
        if lab and not uses_lab:
            note(f"Did not read {lab}: the model was fitted without --lab-delay.")
        plant = later_plant(
            model.series, model.task, table, match, lab if uses_lab else None, targets * uses_lab
        )
    elif lab:
        note(f"Did not read {lab}: predictions need no references.")
    total, short, counted = 0, 0, np.zeros(len(model.names), dtype=int)
    with csv_output(out) as write, ConsoleProgress().task("Predicting") as watch:
        write(predictor.header())
        for rows, text, counts, lacking in predicting.predict(
            model, parts(table, match, predictor.keep, plant), predictor
        ):
            write(text)
            total, short, counted = total + rows, short + lacking, counted + counts
            if watch:
                watch(rows)
    if threshold is not None and model.task.positive_class is not None:
        note(f"The threshold is on the chance of {model.task.positive_class!r}.")
    note(*(plant.notes if plant else table.notes))
    note_short(model, short, " Those have short_history 1.")
    if counted.any():
        line = unfamiliar_line(unfamiliar(model, total, counted))
        note(f"{line}{'' if check else ' Pass --check to see which.'}")
