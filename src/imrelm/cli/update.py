"""imrelm update"""

from pathlib import Path
from typing import Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note, show, show_json
from imrelm.reading.options import ReadOptions


@options.reads_tables
def update(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.Data,
    target: options.OtherTargets = None,
    lab: options.Lab = None,
    weight: options.Weight = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Save here, and leave MODEL as it is.")
    ] = None,
    accept_wild: Annotated[
        bool, Option("--accept-wild", help="Learn targets far outside the training range too.")
    ] = False,
    accept_unfamiliar: Annotated[
        bool, Option("--accept-unfamiliar", help="Learn rows that look like faults too.")
    ] = False,
    bias_only: Annotated[
        bool, Option("--bias-only", help="Only move all predictions by their mean error here.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Score a model on new rows, teach it those rows, and save it."""
    from imrelm.cli.scores import judged, show_scores
    from imrelm.cli.tables import labelled_rows
    from imrelm.storage.atomic import locked
    from imrelm.storage.file import check_model_file, read_model, write_model
    from imrelm.storage.previous import keep_previous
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
        source = labelled_rows(
            model, data, reading, targets=target, lab=lab, weight=weight, learning=True
        )
        before = judged(model, source, learning=True)
        accept = updating.Accept.of(accept_wild, accept_unfamiliar)
        updated = updating.update(
            model, source, ConsoleProgress(), accept, "offset" if bias_only else "update"
        )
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
