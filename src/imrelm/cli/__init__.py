"""The command line. Commands import what they need as they run, so that each starts quickly."""

import functools
import io
import signal
import sys
import warnings

import typer

from imrelm.cli.model_commands import evaluate, export, inspect, predict, replay, report, update
from imrelm.cli.model_commands import run as serve
from imrelm.cli.options import CommandWithTopics, expanded, switch
from imrelm.cli.output import note
from imrelm.cli.training_commands import compare, fit
from imrelm.errors import DataWarning, InputError, MissingExtraError, for_commands
from imrelm.version import __version__

# Under a limit, a thread's stack or a library may be the first thing that does not fit.
_SIGNS_OF_NO_MEMORY = "can't start new thread", "failed to map segment", "Out of Memory Error"

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in fit, predict, evaluate, update, replay, serve, inspect, compare, report, export:
    app.command(cls=CommandWithTopics)(expanded(command))


@app.callback(invoke_without_command=True)
def _root(context: typer.Context, version: bool = switch("--version", "Show the version.")) -> None:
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
        shows_lack = any(sign in str(error) for sign in _SIGNS_OF_NO_MEMORY)
        if not (shows_lack or isinstance(error, MemoryError)):
            raise
        note("Error: Out of memory. Lower --n-hidden, use fewer columns, or allow more memory.")
        sys.exit(2)


def main() -> None:
    # Exiting by an exception removes unfinished files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A legacy code page lacks most scripts.
        sys.stdout.reconfigure(errors="backslashreplace")
    run()
