"""The flags that `fit` and `compare` share, and the rows that they open."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from typer import Option

from imrelm.cli.options import Lab, Weight, columns_option
from imrelm.errors import InputError, Remedy, warn
from imrelm.reading.options import ReadOptions


@dataclass(frozen=True)
class Training:
    """The flags that say what to learn from a table, and how its rows depend on each other."""

    target: Annotated[list[str] | None, columns_option("The column to predict.")] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="Overrides what the target suggests."),
    ] = None
    drop: Annotated[list[str] | None, columns_option("Leave this column out.")] = None
    categorical: Annotated[list[str] | None, columns_option("Read this as categories.")] = None
    weight: Weight = None
    spectra: Annotated[
        str | None, Option(metavar="auto|FIRST:LAST", help="Treat these columns as a spectrum.")
    ] = None
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep folds and lags to whole groups.")
    ] = None
    ordered: Annotated[bool, Option("--ordered", help="The rows are in time order.")] = False
    time: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Sort and validate by this. Give it twice for date and clock."),
    ] = None
    long: Annotated[
        tuple[str, str] | None,
        Option(metavar="TAG VALUE", help="There is a row for each tag, in these columns."),
    ] = None
    hold: Annotated[list[str] | None, columns_option("Fill gaps with its last value.")] = None
    lags: Annotated[
        str | None, Option(metavar="auto|N", help="Add each input's past, back to N steps.")
    ] = None
    lab: Lab = None
    lab_delay: Annotated[
        str | None, Option(metavar="2h|N", help="Use earlier results, which arrive this late.")
    ] = None
    seed: Annotated[int, Option(help="Controls the random weights and the subsample.")] = 0

    @property
    def is_series(self) -> bool:
        return bool(self.time or self.hold) or (self.lags, self.lab_delay) != (None, None)

    def open(
        self, data: str, reading: ReadOptions, loss: str = "squared_error"
    ) -> tuple[Any, Any, str]:
        """Return the table's source, the source to learn from, and the reason for the task."""
        from imrelm.cli.tables import open_references
        from imrelm.reading.scans import ScanTable
        from imrelm.series.files import first_series
        from imrelm.series.timing import Timing
        from imrelm.sources.files import Roles, training_source

        roles = Roles(self.target, self.weight, self.group, self.drop, self.categorical, self.task)
        if loss != "squared_error" and not self.task:  # Counts look like classes.
            roles = replace(roles, task="regression", why=f"the {loss} loss is for quantities")
        layout = replace(
            reading.layout, time=tuple(self.time or ()), long=self.long, group=self.group
        )
        if len(layout.time) > len(set(layout.time[:2])):
            raise InputError("Give --time once, or twice: for the date, and for the time of day.")
        if self.long and not self.time:
            raise InputError("--long joins by time. Name the column that holds it with --time.")
        if self.lab and not (self.time or layout.on):
            raise InputError("--lab joins by time or by name. Give its column to --time or --on.")
        if layout.on and (self.is_series or not self.lab):
            raise InputError("--on joins the table given with --lab, and is not for a series.")
        reading = replace(reading, layout=layout)
        if not self.is_series:
            lab = self.lab and open_references(
                self.lab, data, reading, self.target or (), layout.on
            )
            files, why = training_source(data, reading, roles, lab or None)
            if isinstance(files.table, ScanTable) and not self.spectra:
                remedy = Remedy(command="To treat them as a spectrum, pass --spectra auto.")
                warn("The scans' channels are taken as separate inputs.", "scans", remedy=remedy)
            return files, files, why
        delay = self.lab_delay and number(number(self.lab_delay, int), float)
        lags, hold = number(self.lags or "0", int), tuple(self.hold or ())
        timing = Timing(layout.stamp, lags, delay, group=self.group, hold=hold)
        roles = replace(roles, group=None)  # A series keeps its groups itself.
        files, series, why = first_series(data, reading, roles, timing, self.lab)
        files.unlabelled = max(len(series.plant.timeline) - series.count(), 0)
        return files, series, why


def number(text: Any, kind: type) -> Any:
    """Convert the text if it is a number. Whoever takes it says what is wrong with any other."""
    try:
        return kind(text) if isinstance(text, str) else text
    except ValueError:
        return text
