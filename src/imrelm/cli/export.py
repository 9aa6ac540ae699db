"""imrelm export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from imrelm.cli import options
from imrelm.cli.output import show
from imrelm.report.text import table


def export(
    model_file: options.ModelFile,
    out: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add the outputs low and high, of this coverage.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Add the outputs novelty and novelty_column.")
    ] = False,
) -> None:
    """Write a model as an ONNX graph, which runs without Python."""
    from imrelm.export.onnx import write_onnx
    from imrelm.storage.file import read_model

    options.check_output(out, ".onnx", model_file)
    graph = write_onnx(read_model(model_file), out, interval, check)
    show(f"Saved {out}.\n")
    show(table(["Role", "Name", "Type", "Shape"], graph.signature))
