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
    json: options.Json = False,
) -> None:
    """Score a model on a table that holds the targets."""
    from imrelm.cli.scores import score, show_scores
    from imrelm.sources.roles import labelled_source
    from imrelm.storage.file import read_model

    model = read_model(model_file)
    result = score(model, labelled_source(model, data, reading, target))
    (show_json if json else show_scores)(result)
