"""imrelm update"""

from imrelm.cli import options
from imrelm.cli.output import show, show_json
from imrelm.reading.options import ReadOptions


@options.reads_tables
def update(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.Data,
    target: options.OtherTargets = None,
    weight: options.Weight = None,
    json: options.Json = False,
) -> None:
    """Score a model on new rows, teach it those rows, and save it in place."""
    from imrelm.cli.scores import score, show_scores
    from imrelm.sources.roles import labelled_source
    from imrelm.storage.atomic import locked
    from imrelm.storage.file import check_model_file, read_model, write_model
    from imrelm.training.progress import ConsoleProgress
    from imrelm.training.updates import update_model

    check_model_file(model_file)  # Or a mistyped name would leave a lock file.
    with locked(model_file):
        model = read_model(model_file)
        # Rows of weight 1 could count for nothing, or for everything, beside the weighted ones.
        weight = weight or (model.origin.weight if model.origin else None)
        source = labelled_source(model, data, reading, target, weight, model.spare_in_updates)
        before = score(model, source)
        model = update_model(model, source, ConsoleProgress())
        write_model(model, model_file)
    if json:
        show_json(before | {"total_rows": model.rows})
        return
    show("Before learning these rows:")
    show_scores(before, confusion=False)
    show(f"Updated {model_file}, which has now learnt {model.rows:,} rows.")
