"""The arguments and flags that several commands share, and their help."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

if TYPE_CHECKING:
    from imrelm.reading.options import ReadOptions

_DATA_HELP = (
    "A CSV, Parquet, xlsx, ARFF or LIBSVM file, a scan, a folder, - for stdin, or demo:digits."
)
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


class CommandWithTopics(TyperCommand):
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


def flag(text: str, metavar: str | None = None, default: Any = None, **limits: Any) -> Any:
    return Option(default, help=text, metavar=metavar, **limits)


def switch(name: str, text: str) -> Any:
    """Make a flag without a value. Were it not named, Typer would add its opposite too."""
    return Option(False, name, help=text)


def columns(text: str) -> Any:
    return flag(f"{text} Repeat it for more.", "COL")


DATA = Argument(metavar="DATA", help=_DATA_HELP)
OPTIONAL_DATA = Argument(None, metavar="[DATA]", help=_DATA_HELP)
MODEL = Argument(metavar="MODEL", help="A model file.")
JSON = switch("--json", "Print the result as one JSON object.")
WEIGHT = flag("The column of row weights.", "COL")
LAB = flag("The targets, joined by time or name.", "FILE")
TARGET = columns("The target, if its name differs here.")


@dataclass(frozen=True)
class Training:
    """The flags that say what to learn from a table, and how its rows depend on each other."""

    target: list[str] | None = columns("The column to predict.")
    task: Literal["classification", "regression"] | None = flag(
        "Overrides what the target suggests."
    )
    drop: list[str] | None = columns("Leave this column out.")
    categorical: list[str] | None = columns("Read this as categories.")
    weight: str | None = WEIGHT
    spectra: str | None = flag("Treat these columns as a spectrum.", "auto|FIRST:LAST")
    group: str | None = flag("Keep folds and lags to whole groups.", "COL")
    ordered: bool = switch("--ordered", "The rows are in time order.")
    time: list[str] | None = flag(
        "Sort and validate by this. Give it twice for date and clock.", "COL"
    )
    long: tuple[str, str] | None = flag(
        "There is a row for each tag, in these columns.", "TAG VALUE"
    )
    hold: list[str] | None = columns("Fill gaps with its last value.")
    lags: str | None = flag("Add each input's past, back to N steps.", "auto|N")
    lab: str | None = LAB
    lab_delay: str | None = flag("Use earlier results, which arrive this late.", "2h|N")
    seed: int = flag("Controls the random weights and the subsample.", default=0)

    @property
    def is_series(self) -> bool:
        return bool(self.time or self.hold) or (self.lags, self.lab_delay) != (None, None)


def _read_options(
    sep: str | None = flag("The separator: a character, tab or whitespace."),
    decimal: str | None = flag("The decimal mark: . or ,"),
    no_header: bool = switch("--no-header", "There is no header. Columns are 1, 2 and so on."),
    sheet: str | None = flag("The workbook's sheet, by name or number."),
    na: list[str] | None = flag("Another text that marks a gap."),
    encoding: str | None = flag("The text encoding. [default: utf-8]"),
    dates: str | None = flag("The order in dates: dmy, mdy or ymd."),
    transposed: bool = switch("--transposed", "Each sample is a column."),
    on: str | None = flag("The samples' names, by which --lab is joined.", "COL"),
) -> "ReadOptions":
    from imrelm.reading.options import ReadOptions, TableLayout

    gaps, layout = tuple(na or ()), TableLayout(on=on, transposed=transposed)
    return ReadOptions(sep, decimal, not no_header, sheet, gaps, encoding, dates, layout=layout)


_BUNDLES: dict[str, Callable[..., Any]] = {"training": Training, "reading": _read_options}


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameters `training` and `reading` with the flags that make them."""
    own = inspect.signature(command).parameters
    bundles = {name: inspect.signature(make) for name, make in _BUNDLES.items() if name in own}
    flags = [parameter for name, parameter in own.items() if name not in bundles]
    flags += [parameter for each in bundles.values() for parameter in each.parameters.values()]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        for name, bundle in bundles.items():
            given[name] = _BUNDLES[name](**{key: given.pop(key) for key in bundle.parameters})
        command(**given)

    wrapper.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
    return wrapper


def number(text: Any, kind: type) -> Any:
    """Convert the text if it is a number. Whoever takes it says what is wrong with any other."""
    try:
        return kind(text) if isinstance(text, str) else text
    except ValueError:
        return text
