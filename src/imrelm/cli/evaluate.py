"""imrelm evaluate"""

from imrelm.cli import options
from imrelm.cli.output import show_json
from imrelm.reading.options import ReadOptions


@options.reads_tables
def evaluate(
    reading: ReadOptions,
    model_file: options.ModelFile,
    data: options.Data,
    target: options.OtherTargets = None,
    lab: options.Lab = None,
    weight: options.Weight = None,
    json: options.Json = False,
) -> None:
    """Score a model on a table that holds the targets."""
    from imrelm.cli.scores import judged, show_scores
    from imrelm.cli.tables import labelled_rows
    from imrelm.storage.file import read_model

    model = read_model(model_file)
    result = judged(
        model, labelled_rows(model, data, reading, targets=target, lab=lab, weight=weight)
    )
    (show_json if json else show_scores)(result)
