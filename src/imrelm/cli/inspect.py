"""imrelm inspect"""

from imrelm.cli import options
from imrelm.cli.output import show, show_json
from imrelm.report.text import table


def inspect(model_file: options.ModelFile, json: options.Json = False) -> None:
    """Show what a model takes, what it predicts and how it grew."""
    from imrelm.cli.upkeep import describe_upkeep, show_upkeep
    from imrelm.report.description import channels_as_one, describe, headlines
    from imrelm.report.effects import describe_gains
    from imrelm.series.description import MOST_SHOWN
    from imrelm.storage.file import read_model

    model = read_model(model_file)
    result = describe(model) | describe_upkeep(model)
    result["gains"] = gains = describe_gains(model, model.background) if model.background else []
    if json:
        show_json(result)
        return
    for name, value in headlines(result).items():
        show(f"{name}: {value}")
    keys = "layer", "error", "alpha", "correction"
    layers = ([*map(row.get, keys), "yes" if row["kept"] else "no"] for row in result["history"])
    header = ["Layer", f"{result['rated_by'].capitalize()} error", "Alpha", "Correction", "Kept"]
    show("\n" + table(header, layers))
    if delays := result.get("series", {}).get("delays"):
        rows = ([delay[key] for key in ("column", "delay", "importance")] for delay in delays)
        show("\n" + table(["Column", "Delay", "Importance"], list(rows)[:MOST_SHOWN]))
    columns = channels_as_one(result["columns"])
    columns = sorted(columns, key=lambda column: -column.get("importance", 0))
    header = ["Column", *(key.capitalize() for key in list(columns[0])[1:])]
    show("\n" + table(header, (list(column.values()) for column in columns)))
    if gains:
        rows = ([*[*gain.values()][:3], f"{gain['other_sign']:.0%}"] for gain in gains)
        on = "On" if model.task.has_intervals else "On the probability of"
        show("\n" + table(["Column", on, "Median gain", "Other sign"], rows, left=2))
    show_upkeep(result)
