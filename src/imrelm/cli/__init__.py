"""The command line. Commands import what they need as they run, so that each starts quickly."""

import functools
import io
import signal
import sys
import warnings
from typing import Annotated

import typer

from imrelm.cli import running
from imrelm.cli.compare import compare
from imrelm.cli.evaluate import evaluate
from imrelm.cli.export import export
from imrelm.cli.fit import fit
from imrelm.cli.help import CommandWithTopics
from imrelm.cli.inspect import inspect
from imrelm.cli.output import note
from imrelm.cli.predict import predict
from imrelm.cli.replay import replay
from imrelm.cli.report import report
from imrelm.cli.update import update
from imrelm.errors import DataWarning, InputError, MissingExtraError, for_commands
from imrelm.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    fit,
    predict,
    evaluate,
    update,
    replay,
    running.run,
    inspect,
    compare,
    report,
    export,
):
    app.command(cls=CommandWithTopics)(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Neural networks that train in closed form and choose their own depth.

    Try: imrelm fit demo:digits
    """
    if version:
        print(f"imrelm {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Missing command.")


def run(arguments: list[str] | None = None) -> None:
    """Run a command. Whatever the user can mend ends it with one message and status 2."""
    note_once = functools.cache(note)  # Each fold of a comparison would repeat its warnings.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = lambda message, *_, **__: note_once(
                f"Warning: {for_commands(message)}"
            )
            # On Windows, Typer would take run[1].csv or *** for a pattern of file names.
            app(arguments, prog_name="imrelm", windows_expand_args=False)
    except (InputError, MissingExtraError, OSError) as error:
        note(f"Error: {for_commands(error)}")
        sys.exit(2)
    except Exception as error:
        if not _lacks_memory(error):
            raise
        note("Error: Out of memory. Lower --n-hidden, use fewer columns, or allow more memory.")
        sys.exit(2)


def _lacks_memory(error: Exception) -> bool:
    """Under a limit, a thread's stack or a library may be the first thing that does not fit."""
    signs = "can't start new thread", "failed to map segment", "Out of Memory Error"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def main() -> None:
    # Exiting by an exception removes unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A legacy code page lacks most scripts.
        sys.stdout.reconfigure(errors="backslashreplace")
    run()
