"""The flags of soft sensors."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from imrelm.errors import InputError

if TYPE_CHECKING:
    from imrelm.series.timing import Timing

Time = Annotated[
    str | None, Option(metavar="COL", help="Sort the rows by this, and validate on later ones.")
]
Lags = Annotated[
    str | None, Option(metavar="auto|N", help="Add each input's past, back to N steps.")
]
Lab = Annotated[str | None, Option(metavar="FILE", help="The targets, to be joined by time.")]
LabDelay = Annotated[
    str | None, Option(metavar="2h|N", help="Use earlier results, which arrive this late.")
]


def timing_of(
    time: str | None, lags: str | None, lab: str | None, delay: str | None, group: str | None
) -> "Timing | None":
    from imrelm.series.timing import Timing

    if lab and time is None:
        raise InputError("--lab joins by time. Name the column that holds it with --time.")
    if (time, lags, delay) == (None, None, None):
        return None
    if group:
        raise InputError("A series is validated on later rows, not on groups. Leave --group out.")
    return Timing(time, number(lags or "0", int), delay and number(number(delay, int), float))


def number(text: Any, kind: type) -> Any:
    """Convert the text if it is a number. Whoever takes it says what is wrong with any other."""
    try:
        return kind(text) if isinstance(text, str) else text
    except ValueError:
        return text
