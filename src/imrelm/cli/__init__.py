"""The command line. Commands import what they need as they run, so that each starts quickly."""

import functools
import io
import signal
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperCommand

from imrelm.cli import using
from imrelm.cli.options import expanded, switch
from imrelm.cli.output import note
from imrelm.cli.training import compare, fit
from imrelm.cli.using import evaluate, export, inspect, predict, replay, report, update
from imrelm.errors import DataWarning, InputError, MissingExtraError, for_commands
from imrelm.version import __version__

_TOPICS = {
    "Columns": "target task drop categorical weight spectra standards text",
    "Model": "method models nodes n_hidden n_layers alpha loss class_weight seed",
    "Monotonic constraints": "increasing decreasing",
    "Validation": "folds repeats rows group ordered validation",
    "Soft sensors": "time lags lab lab_delay long hold",
    "Online learning": "forgetting window accept_wild accept_unfamiliar bias_only",
    "Answers": "proba threshold interval coverage quantile check explain keep",
    "Reading files": "sep decimal no_header sheet na encoding dates transposed on",
    "Computing": "dtype device scheduler",
    "Output": "out format plot json",
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names.split()}
# Under a limit, a thread's stack or a library may be the first thing that does not fit.
_SIGNS_OF_NO_MEMORY = "can't start new thread", "failed to map segment", "Out of Memory Error"


class _Command(TyperCommand):
    """Has its `--help` by topic. Typer's own panels need Rich, which is slow to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list] = {topic: [] for topic in ("Arguments", *_TOPICS, "Other")}
        for parameter in self.get_params(ctx):
            is_flag = parameter.param_type_name == "option"
            topic = _TOPIC_OF.get(str(parameter.name), "Other") if is_flag else "Arguments"
            sections[topic].append(parameter.get_help_record(ctx))
        for topic in filter(sections.get, sections):
            with formatter.section(topic):
                formatter.write_dl(sections[topic])


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in fit, predict, evaluate, update, replay, using.run, inspect, compare, report, export:
    app.command(cls=_Command)(expanded(command))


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
